from tests.support.notebooks import execute_notebook, shown


def test_the_riverbed_notebook(tmp_path):
    outputs = execute_notebook("riverbed", tmp_path)
    text, html = shown(outputs, "text/plain"), shown(outputs, "text/html")
    assert text.count("analytics has: ['Nice weather today']") == 2
    assert "the diary says: I am looking for another job" in text
    assert "It may be sent to *.backup.example" in html
    assert "a fresh quote from a software TPM" in html
    assert ">hushkit.riverbed</td>" in html
    assert ">ALLOW-TO-NETWORK</td>" in html
    assert "another job" not in html
