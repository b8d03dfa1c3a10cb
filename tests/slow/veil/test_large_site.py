"""A site ten times the size of Python's manual, which has about 500 pages."""

import os

from hushkit import veil
from tests.veil.browsing import Server, browser_for, visit, write_site
from tests.veil.visiting import Visitor

NAME, PAGES = "large.example", 5000


def page(number, words="Advice"):
    near = "".join(f"<a href=/p/{(number + step) % PAGES}.html>on</a>" for step in range(1, 21))
    head = f"<!doctype html><title>{words} {number}</title><link rel=stylesheet href=/a.css>"
    return f"{head}{near}<script src=/s/{number // 10}.js></script><p>{os.urandom(5000).hex(' ')}"


def test_it_is_published_read_changed_and_rolled_back(tmp_path):
    files = {f"p/{number}.html": page(number) for number in range(PAGES)}
    files |= {f"s/{number}.js": f"var part = {number}" for number in range(PAGES // 10)}
    folder = write_site(tmp_path / "site", files | {"index.html": page(0), "a.css": "p {}"})
    site = veil.compile_site(folder, name=NAME)
    assert site.findings == []
    with Server(tmp_path, NAME).running() as server:
        account = {"key": server.keys[NAME], "server": server.url}
        assert veil.publish(site, **account).files == len(files) + 2
        visitor = Visitor(server.url)

        def shown(path):
            return visitor.load(NAME, f"/{path}")[f"/{path}"].decode()

        assert all(shown(path) == files[path] for path in list(files)[::50])
        with browser_for("chromium", tmp_path / "home", server.url) as browser:
            reader = visit(browser, server.url, f"{NAME}/p/{PAGES - 1}.html")
            for number in range(12):
                reader.navigate(lambda: browser.click(browser.find("a")))
                assert browser.run("return [document.title, part]") == [
                    f"Advice {number}",
                    number // 10,
                ]
        write_site(folder, {"p/7.html": page(7, "Changed")})
        assert server.publish(NAME, folder).uploaded_objects == 2, "the page, and its source"
        assert "Changed 7" in shown("p/7.html")
        veil.rollback(NAME, **account)
        assert shown("p/7.html") == files["p/7.html"]
