from bs4 import BeautifulSoup

from tests.support.notebooks import execute_notebook, shown


def test_the_notebook_shows_findings_and_a_clean_audit(tmp_path):
    outputs = execute_notebook("veil", tmp_path)
    page = BeautifulSoup(shown(outputs, "text/html"), "html.parser")
    findings, traces = ([[c.text for c in row("td")] for row in t("tr")] for t in page("table"))
    assert findings[1][:4] == ["index.html", "4", "third-party", "https://tracker.example/count.js"]
    label, plain, veiled = traces[-1]
    assert label == "all places" and int(plain) > 0 and veiled == "0"
    assert "Veil left none" in page.text
    printed = shown(outputs, "text/plain")
    assert "'title'" in printed and "the shell is at http://127.0.0.1:" in printed
