"""What a publisher does after the first publish: read forms, roll back, preview and crawl."""

import base64
import json
import os

import pytest
import requests
from flask import Flask, request

import hushkit
from hushkit import veil
from hushkit.veil.audit.visitor import VeilVisitor
from hushkit.veil.formats import orders
from hushkit.veil.publisher.crawl import compile_whole
from hushkit.veil.publisher.static_host import plain_host
from hushkit.veil.server import mailboxes
from hushkit.veil.server.storage import versions
from tests.support.commands import hushkit_service, run_hushkit
from tests.support.waiting import wait_until
from tests.veil.browsing import (
    Server,
    browser_for,
    choose,
    dialog,
    numbered_site,
    shell_says,
    shown_number,
    until,
    visit,
    write_site,
)
from tests.veil.buckets import MemoryBucket, contents, publish, shared
from tests.veil.dynamic.serving import running
from tests.veil.visiting import Visitor

NAME, OTHER = "harbour.example", "other.example"
CONTACT = {
    "index.html": """<!doctype html><form method=post action=thanks.html>
        <textarea name=text></textarea><input type=file name=proof>
        <button id=send>Send</button></form>
        <form onsubmit="fetch('https://forms.invalid/', {method: 'POST', body: new FormData(this)})
          .then((reply) => document.title = reply.status); return false">
        <input name=by value=script><button id=scripted>Send</button></form>""",
    "thanks.html": "<!doctype html><title>Thanks</title>",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), NAME, OTHER).running() as server:
        server.account = {"key": server.keys[NAME], "server": server.url}
        server.as_flags = ["--name", NAME, "--key", server.keys[NAME], "--server", server.url]
        yield server


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with browser_for("chromium", tmp_path_factory.mktemp("home"), "//127.0.0.1") as browser:
        yield browser


def test_a_form_reaches_the_publisher_alone(server, page, tmp_path):
    server.publish(NAME, write_site(tmp_path / "site", CONTACT), inbox=True)
    visitor = visit(page, server.url, NAME)
    page.click(page.find("#scripted"))
    assert "was sent" in dialog(visitor)
    choose(visitor, "Close")
    visitor.enter_page()
    until(page, "document.title === '200'")
    page.type(page.find("textarea"), "=quillwort, é")
    page.run("""const chosen = new DataTransfer();
        chosen.items.add(new File(["evidence"], "../../a.txt"));
        document.forms[0].proof.files = chosen.files""")
    visitor.navigate(lambda: page.click(page.find("#send")))
    assert page.run("return document.title") == "Thanks"
    stored = [path.read_bytes() for path in (server.state / "inbox" / NAME).iterdir()]
    assert len(stored) == 2 and not any(b"quillwort" in each for each in stored)

    first, second = veil.inbox(NAME, **server.account)
    assert (first.fields, second.fields) == ([("by", "script")], [("text", "=quillwort, é")])
    assert veil.inbox(OTHER, key=server.keys[OTHER], server=server.url) == []
    run_hushkit("veil", "inbox", *server.as_flags, "--delete")
    assert veil.inbox(NAME, **server.account) == [second], "its attachment was not saved"
    flags = ["--delete", "--files", tmp_path / "files", "--format", "json"]
    rows = json.loads(run_hushkit("veil", "inbox", *server.as_flags, *flags).stdout)
    assert (tmp_path / "files" / rows[1]["value"]).read_text() == "evidence"
    assert veil.inbox(NAME, **server.account) == []


def test_a_mailbox_takes_no_flood_and_none_is_open_unasked(server, tmp_path):
    def post():
        junk = base64.b64encode(os.urandom(99)).decode()
        return visitor.ask(type="post", site=OTHER, message=junk)[0].get("delivered", False)

    visitor = Visitor(server.url)
    server.publish(OTHER, write_site(tmp_path, CONTACT))
    assert not post()
    server.publish(OTHER, tmp_path, inbox=True)
    assert sum(post() for _ in range(30)) == mailboxes.MESSAGES_A_MINUTE
    assert {m.page for m in veil.inbox(OTHER, key=server.keys[OTHER], server=server.url)} == {None}
    flags = ["--name", OTHER, "--key", server.keys[OTHER], "--server", server.url]
    kept = run_hushkit("veil", "inbox", *flags, "--delete", "--old-key", server.keys[NAME])
    assert "deleted 0 messages" in kept.stderr
    assert "deleted 20" in run_hushkit("veil", "inbox", *flags, "--delete-unreadable").stderr


async def test_one_address_cannot_use_up_a_mailbox(monkeypatch):
    monkeypatch.setattr(mailboxes, "MAX_MESSAGES", 11)
    boxes = mailboxes.Mailboxes(shared(MemoryBucket()))
    senders = ["192.0.2.1"] * 12 + ["192.0.2.2"] * 2
    taken = [await boxes.deliver(NAME, b"sealed", sender) for sender in senders]
    assert taken == [True] * 10 + [False, False, True, False]


def test_a_publish_is_rolled_back_and_forth(server, tmp_path):
    veil.unpublish(NAME, **server.account)
    server.publish(NAME, numbered_site(tmp_path, 1))
    with pytest.raises(hushkit.UsageError, match="no earlier version"):
        veil.rollback(NAME, **server.account)
    for number in (2, 3, 3):
        server.publish(NAME, numbered_site(tmp_path, number))
    run_hushkit("veil", "rollback", *server.as_flags)
    assert shown_number(Visitor(server.url), NAME) == 2
    veil.rollback(NAME, **server.account)
    assert shown_number(Visitor(server.url), NAME) == 3
    kept = [path.read_bytes() for path in (server.state / "previous" / NAME).iterdir()]
    assert b"<p>version 2" in kept and b"<p>version 1" not in kept
    veil.unpublish(NAME, **server.account)
    assert not list((server.state / "previous" / NAME).iterdir())


def test_a_shared_store_rolls_back_and_learns_nothing():
    class Keeping:
        def publish(self, action, signed):
            return versions.publish_keeping_previous(store, action, signed)

    bucket = MemoryBucket()
    store, keeping = shared(bucket), Keeping()
    store.register(NAME, b"key", insist=False)
    keeping.upload = store.upload
    for sequence, content in enumerate((b"first", b"second"), 1):
        publish(keeping, sequence, content)
    root = orders.read_order(versions.previous_order(store, NAME)).action.root
    assert not any(word in key for key in bucket.blobs for word in (NAME, *root.objects))
    keeping.upload = None
    assert publish(keeping, 3, b"first") and contents(store) == [b"first"]


def test_metrics_name_no_site_and_are_not_for_visitors(server, tmp_path):
    server.publish(NAME, numbered_site(tmp_path, 1))
    Visitor(server.url).load(NAME)
    url = f"{server.url}/metrics"
    wait_until(lambda: "veil_responses_total 0.0" not in requests.get(url).text)
    assert "veil_store_up 1.0" in requests.get(url).text and NAME not in requests.get(url).text
    assert requests.get(url, headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 404


def test_strong_padding_makes_two_pages_alike_in_sizes_and_number(page, tmp_path):
    files = {"index.html": "<p>", "long.html": "<script>fetch('a.bin')</script>"}
    files["a.bin"] = os.urandom(100_000)
    sizes = (
        """return performance.getEntriesByName(location + "v1/b").map((e) => e.encodedBodySize)"""
    )
    with Server(tmp_path, NAME).running("--padding", "strong") as server:
        server.publish(NAME, write_site(tmp_path / "site", files))
        for path in ("", "long.html"):
            visitor = visit(page, server.url, f"{NAME}/{path}")
            wait_until(lambda v=visitor: len(v.in_shell(sizes)) >= 4)
            assert set(visitor.in_shell(sizes)) == {(256 << 10) + 88}


def test_a_preview_reloads_when_a_file_changes(page, tmp_path):
    write_site(tmp_path, {"index.html": "<title>Before</title>"})
    with hushkit_service("veil", "preview", tmp_path, "--listen", "127.0.0.1:0") as (_, url):
        visitor = VeilVisitor(page, url)
        visitor.go("example.org")
        asked = "performance.getEntriesByName(location + 'v1/revision').length"
        wait_until(lambda: shell_says(visitor, asked))
        write_site(tmp_path, {"index.html": "<title>After</title>"})
        wait_until(lambda: shell_says(visitor, "document.body.dataset.loads") == "2")
        visitor.enter_page()
        assert page.run("return document.title") == "After"


def test_a_crawl_runs_pages_posts_nothing_and_asks_once_about_libraries(tmp_path):
    app, methods, questions = Flask("computing"), set(), []
    with plain_host(write_site(tmp_path, {"lib.js": ""})) as cdn:
        pages = {
            "": f"""<body><script src="http://{cdn}/lib.js"></script><script>
                fetch("/da" + "ta"); fetch("/data", {{method: "POST"}});
                document.body.innerHTML = `<a href="/${{"next"}}">next</a>`</script>""",
            "next": "<script>fetch('/mo' + 're')</script>",
            "data": {},
            "more": {},
        }

        @app.route("/", methods=["GET", "POST"])
        @app.route("/<name>", methods=["GET", "POST"])
        def answer(name=""):
            methods.add(request.method)
            return pages.get(name, ("none", 404))

        def crawl(run_scripts):
            options = {"name": NAME, "include": [], "feedback": None, "run_scripts": run_scripts}
            take_in = lambda hosts: questions.append(hosts) or run_scripts  # noqa: E731
            return compile_whole(url, take_in=take_in, **options)._root.entries.keys()

        with running(app) as url:
            assert crawl(False) == {"/"}
            assert crawl(True) == {"/", "/data", "/next", "/more", f"http://{cdn}/lib.js"}
    assert methods == {"GET"} and questions == [[str(cdn)]] * 2
