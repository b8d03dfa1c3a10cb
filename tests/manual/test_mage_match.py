from tests.support.manual import Page

TABLES = {
    "customers.csv": "email\na@x.org\nb@x.org\n",
    "members.csv": "E-Mail\nB@x.org\nc@x.org\n",
    "accounts.csv": "user,password_hash\nann,0a1b\nbob,77ff\ncy,9c9c\n",
    "logins.csv": "name,hash\nann,0a1b\nbob,1234\ndee,9c9c\n",
}


def test_the_page_on_matching(tmp_path):
    for name, text in TABLES.items():
        (tmp_path / name).write_text(text)

    def match(ours, theirs):
        listening = page.start(ours, replace={"0.0.0.0:7001": "127.0.0.1:0"})
        printed = page.run(theirs, replace={"acme.example:7001": listening.wait_until_listening()})
        assert listening.wait(100) == 0
        return listening.log, printed.stdout

    with Page("docs/mage/match.md", tmp_path) as page:
        page.run("identity acme")
        page.run("identity globex")
        assert "20,000 assumed there" in page.run("--dry-run").stdout
        ours, theirs = match("customers.csv", "members.csv")
        assert "\nb@x.org" in ours and "a@x.org" not in ours
        assert theirs == "E-Mail\nB@x.org\n"
        assert match("accounts.csv", "logins.csv")[1] == "name,hash\nann,0a1b\n"
        assert (tmp_path / "reused.csv").read_text() == "user,password_hash\nann,0a1b\n"
