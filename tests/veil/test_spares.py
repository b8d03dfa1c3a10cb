"""A page's padding carries what may be wanted next, and the shell asks for nothing twice."""

import os

import pytest

from tests.support.waiting import wait_until
from tests.veil.browsing import Server, until, visit, write_site
from tests.veil.visiting import Visitor

NAME = "spares.example"
SITE = {
    "index.html": """<!doctype html><title>Home</title><script src=lost.js></script>
        <script nomodule src=old.js></script><a id=near href=café.html>near</a>
        <a href=large.html>large</a><a href=https://outside.invalid/>out</a>""",
    "café.html": "<!doctype html><title>One</title><link rel=stylesheet href=own.css>",
    "own.css": "body { color: rgb(1, 2, 3) }",
    "large.html": f"<!doctype html><p>{os.urandom(100_000).hex()}",
    "unlinked.html": "<!doctype html><title>Unlinked</title>",
    "lazy.js": "export const word = 'lazy'",
    "old.js": os.urandom(100_000).hex(),
    "data.json": "1",
}
REQUESTS = "return performance.getEntries().filter((e) => /v1.b/.test(e.name)).length"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with Server(folder, NAME).running() as server:
        server.folder = write_site(folder / "site", SITE)
        yield server


def spares(server):
    visitor = Visitor(server.url)
    visitor.page(NAME, "/")
    lists = visitor.spares.get("spares", [])
    paths = [[file["asked"].removeprefix(f"https://{NAME}/") for file in files] for files in lists]
    return paths, len(visitor.response.content)


def wait_for_spares(server):
    wait_until(lambda: len(spares(server)[0]) == 2)


def test_spares_change_no_size(server):
    server.publish(NAME, server.folder)
    none, size = spares(server)
    wait_for_spares(server)
    assert (none, spares(server)) == ([], ([["café.html", "own.css"], ["lazy.js"]], size))
    stranger = Visitor(server.url)
    stranger.page("unknown.example", "/")
    assert len(stranger.response.content) == size


def test_visits_that_outrun_the_pools_share_a_variant_only_until_they_refill(server):
    server.publish(NAME, server.folder)
    visitor = Visitor(server.url)

    def variant():
        return visitor.page(NAME, "/unlinked.html")[0]["parts"][0]["hash"]

    shared = wait_until(lambda: (seen := variant()) == variant() and seen)
    wait_until(lambda: variant() != shared)


def test_the_shell_uses_what_it_holds_until_the_site_changes(loopback_browser, server):
    page = loopback_browser
    server.publish(NAME, server.folder)
    wait_for_spares(server)
    visitor = visit(page, server.url, NAME)
    assert [item["url"] for item in visitor.blocked()] == [f"https://{NAME}/lost.js"]
    wait_until(lambda: visitor.in_shell(REQUESTS))
    visitor.enter_page()
    visitor.navigate(lambda: page.click(page.find("#near")))
    assert page.run("return getComputedStyle(document.body).color") == "rgb(1, 2, 3)"
    assert page.run("return __veil.importer(null)('./lazy.js').then((m) => m.word)") == "lazy"
    assert visitor.in_shell(REQUESTS) == 1

    read = "return fetch('data.json').then((reply) => reply.text())"
    visitor.enter_page()
    assert page.run(read) == "1"
    changed = {"data.json": "2", "café.html": "<!doctype html><title>Two</title>"}
    server.publish(NAME, write_site(server.folder, changed))
    page.run("setTimeout(() => __veil.value(location).reload())")
    page.enter(None)
    until(page, "document.body.dataset.loads === '3'")
    visitor.enter_page()
    assert [page.run("return document.title"), page.run(read)] == ["Two", "2"]
    write_site(server.folder, SITE)
