"""What the first release stored still opens: a server's state, keys, and a visitor's records."""

import json
import shutil
from pathlib import Path

from hushkit import veil
from tests.support.commands import hushkit_service
from tests.veil.browsing import browser_for, until, visit, write_site

SAMPLES = Path(__file__).parent / "fixtures" / "1"
NAME = "sample.example"


def test_version_1(tmp_path):
    state = shutil.copytree(SAMPLES / "state", tmp_path / "state")
    flags = ["--state", state, "--listen", "127.0.0.1:0"]
    flags += ["--publisher", f"{NAME}={SAMPLES / 'sample.key.pub'}"]
    with hushkit_service("veil", "serve", *flags) as (_, url):
        account = {"key": SAMPLES / "sample.key", "server": url}
        assert veil.usage(NAME, **account).responses == 1
        with browser_for("chromium", tmp_path, url) as page:
            page.open(f"{url}/healthz")
            records = json.loads((SAMPLES / "shell-storage.json").read_text())
            page.run("Object.assign(localStorage, arguments[0])", records)
            visit(page, url, NAME, "sample password")
            until(page, "document.title === '/ from a module'")
            assert page.run("return getComputedStyle(document.body).color") == "rgb(1, 2, 3)"
            assert page.run("return [localStorage.note, document.cookie]") == ["kept", "c=kept"]
        folder = write_site(tmp_path / "site", {"index.html": "<p>", "late.txt": "late"})
        site = veil.compile_site(folder, name=NAME, feedback=SAMPLES / "feedback.json")
        assert site._root.entries["/index.html"].needs == [f"https://{NAME}/late.txt"]
        assert veil.publish(site, **account).files == 2
