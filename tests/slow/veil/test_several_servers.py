"""Several blinding servers on one real S3-compatible store."""

import copy
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import urljoin

import pytest
import requests

import hushkit
from hushkit import veil
from hushkit.common.crypto.keys import load_private_key
from hushkit.common.net.address import Address
from hushkit.common.net.relay import Relay
from hushkit.veil.formats import orders
from hushkit.veil.server.storage.state import open_store
from tests.support.commands import run_hushkit
from tests.support.manual import Page
from tests.support.waiting import wait_until
from tests.veil.browsing import Server, numbered_site, shown_number, write_site
from tests.veil.visiting import Visitor

NAME, OTHER = "harbour.example", "other.example"
RELEASED = Path(__file__).parents[2] / "compatibility/veil/fixtures/1"


def sharing(s3, folder, port=None):
    first = Server(folder, NAME, OTHER, state=s3.url(folder.name, port), store_key=s3.key)
    return first, copy.copy(first)


@pytest.fixture
def pair(s3, tmp_path):
    a, b = sharing(s3, tmp_path)
    with a.running(), b.running():
        yield a, b


def test_what_one_server_takes_the_others_serve(pair, s3, tmp_path):
    a, b = pair
    a.publish(NAME, numbered_site(tmp_path / "site", 1), description="A harbour")
    # Keys that were wrapped for one server open on the other, so a balancer needs no stickiness.
    visitor = Visitor(a.url)
    visitor.url = b.url
    wait_until(lambda: shown_number(visitor, NAME) == 1)
    assert visitor.ask(type="directory")[0]["directory"][0]["description"] == "A harbour"
    assert b.publish(NAME, tmp_path / "site").uploaded_objects == 0

    # The other server has not read this object, and its view is stale when it is deleted.
    for number in range(2, 6):
        a.publish(NAME, numbered_site(tmp_path / "site", number))
        assert visitor.load(NAME, "/1.js")["/1.js"].startswith(b"var version")

    store = open_store(a.state, s3.key)
    action = orders.Publish(store.usage(NAME).sequence + 1, store.root(NAME))
    order = orders.Order(1, store.key.public_key().public_bytes_raw(), NAME, action)
    signed = orders.sign_order(order, load_private_key(a.keys[NAME]))
    assert requests.post(a.url + orders.ROUTE, signed).status_code == 200
    veil.unpublish(NAME, key=a.keys[NAME], server=a.url)
    assert "has changed" in requests.post(b.url + orders.ROUTE, signed).json()["refusal"]
    wait_until(lambda: visitor.load(NAME) == {})
    assert store._bucket.sizes("sites/") == {}
    wait_until(lambda: veil.usage(NAME, key=a.keys[NAME], server=a.url).responses > 4)


def test_publishes_at_once_leave_the_latest_site_whole(pair, tmp_path):
    def publish(job):
        server, name, number = job
        with suppress(hushkit.PeerError):
            server.publish(name, numbered_site(tmp_path / str(number), number, files=6))
            return number

    for start in range(0, 32, 8):
        jobs = [(pair[n % 2], (NAME, OTHER)[n // 2 % 2], start + n) for n in range(8)]
        with ThreadPoolExecutor(8) as threads:
            done = list(threads.map(publish, jobs))
        for name in (NAME, OTHER):
            won = {n for job, n in zip(jobs, done, strict=True) if job[1] == name} - {None}
            shown = set()
            for server in pair:
                veil.usage(name, key=server.keys[name], server=server.url)
                shown.add(shown_number(Visitor(server.url), name, files=6))
            assert len(shown) == 1 and shown <= won


def test_no_conditional_write_is_lost(pair, s3):
    def count(store):
        for _ in range(15):
            store.account({NAME: [1, 2]})

    stores = [open_store(pair[0].state, s3.key) for _ in range(6)]
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(count, stores))
    assert stores[0].usage(NAME).responses == 90


def test_a_key_that_is_replaced_on_one_server_is_refused_by_all(s3, tmp_path):
    a, b = sharing(s3, tmp_path)
    old, new = a.keys[NAME], tmp_path / "new.key"
    stale = shutil.copy(f"{old}.pub", tmp_path / "stale.pub")
    b.flags = [str(flag).replace(f"{old}.pub", str(stale)) for flag in b.flags]

    def accepted(key, server):
        with suppress(hushkit.PeerError):
            return veil.usage(NAME, key=key, server=server.url)

    with a.running(), b.running():
        assert accepted(old, b)
        veil.generate_key(new).replace(f"{old}.pub")
        a.child.process.send_signal(signal.SIGHUP)
        wait_until(lambda: accepted(new, b))
        assert not accepted(old, a) and not accepted(old, b)
    with b.running():
        assert "was replaced" in b.child.log and accepted(new, b) and not accepted(old, b)


def test_the_store_sees_no_name_content_key_or_repeated_visit(s3, tmp_path):
    site = veil.compile_site(
        write_site(tmp_path / "site", {"refuge.html": "<p>A quillwort"}), name=NAME
    )
    with Relay(Address("127.0.0.1", s3.port), record=True) as relay:
        server, _ = sharing(s3, tmp_path, relay.address.port)
        with server.running():
            veil.publish(site, key=server.keys[NAME], server=server.url)
            visitor, seen = Visitor(server.url), set()
            wait_until(
                lambda: (
                    seen.update(visitor.load(NAME, "/refuge.html", False).values()) or len(seen) > 4
                )
            )
        wire = relay.recorded(to_target=True)
    (digest,) = (entry.hash for entry in site._root.entries.values())
    reads = [line for line in wire.split(b"\r\n") if b"GET " in line and b"/sites/" in line]
    assert len([line for line in reads if b"root-" not in line]) == 1

    run_hushkit("veil", "copy", s3.url(tmp_path.name), tmp_path / "plain", "--store-key", s3.key)
    plain = b"".join(p.read_bytes() for p in (tmp_path / "plain").rglob("*") if p.is_file())
    server_key = open_store(str(tmp_path / "plain")).key.private_bytes_raw()
    for secret in (b"refuge", b"quillwort", NAME.encode(), digest.encode(), server_key):
        assert secret in plain and secret not in wire


def test_a_released_folder_moves_to_the_store_and_back(s3, tmp_path):
    folder = shutil.copytree(RELEASED / "state", tmp_path / "state")
    url, key = s3.url(tmp_path.name), ["--store-key", s3.key]
    for source, target in ((folder, url), (folder, url), (url, tmp_path / "back")):
        run_hushkit("veil", "copy", source, target, *key)
    states = [open_store(str(state), s3.key) for state in (folder, url, tmp_path / "back")]
    name = "sample.example"

    def everything(store):
        objects = [store.read(name, digest) for digest in store.root(name).objects]
        return store.key.private_bytes_raw(), store.usage(name), store.root(name), objects

    assert everything(states[0]) == everything(states[1]) == everything(states[2])
    printed = run_hushkit("veil", "usage", "--state", url, *key, "--format", "json").stdout
    assert json.loads(printed)["sites"][0]["responses"] == 1
    assert "freed 0" in run_hushkit("veil", "gc", "--state", url, *key).stderr


def test_mistakes_are_explained(pair, s3, tmp_path):
    def error(state, key=s3.key, **variables):
        command = ["veil", "usage", "--state", state, "--store-key", key]
        result = run_hushkit(*command, env=os.environ | variables, status=None)
        assert result.returncode
        return result.stderr

    url = pair[0].state
    (tmp_path / "other.key").write_text("0" * 64)
    assert "another store key" in error(url, tmp_path / "other.key")
    assert "Check the credentials" in error(url, AWS_SECRET_ACCESS_KEY="wrong")
    assert "Make the bucket" in error(urljoin(url, "/absent/state"))
    assert "is not the state" in error(f"{url}-unused")
    assert "https://HOST/BUCKET" in error(urljoin(url, "/"))


def test_the_guides_commands_for_several_servers(s3, tmp_path):
    with Server(tmp_path, "example.org").running() as server:
        server.publish("example.org", numbered_site(tmp_path / "site", 1))
    replace = {
        "/var/lib/veil": server.state,
        "https://s3.example/bucket/veil": s3.url(tmp_path.name),
    }
    replace |= {":7300": ":0", "publisher.key": "example.org.key", "/backup/": "backup/"}
    page = Page("docs/veil/server.md", tmp_path, replace=replace)
    page.run("openssl rand")
    page.run("copy /var/lib/veil https")
    with page.start("serve --state https", replace={"--listen": "--workers 2 --listen"}) as child:
        assert shown_number(Visitor(child.wait_until_listening()), "example.org") == 1
        assert "sites: 1" in page.run("/backup/shared").stderr
