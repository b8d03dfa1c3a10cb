import gzip
import html
import json
import os
import signal
import threading
from contextlib import ExitStack, suppress

import psutil
import pytest
import requests
from bs4 import BeautifulSoup
from cryptography.exceptions import InvalidTag

import hushkit
from hushkit import veil
from hushkit.common.console.messages import printable
from hushkit.common.crypto.keys import load_private_key
from hushkit.common.net.address import Address
from hushkit.common.net.identity import Identity
from hushkit.common.net.relay import Relay
from hushkit.veil.cli.output import findings_text
from hushkit.veil.formats import orders
from hushkit.veil.formats.layouts import padded_size
from hushkit.veil.formats.root import object_hash
from hushkit.veil.publisher.client import naming_warnings
from hushkit.veil.server.storage import store
from hushkit.veil.server.storage.state import open_store
from tests.support.commands import run_hushkit
from tests.support.faults import stalled_peer
from tests.support.waiting import has_ended, wait_until
from tests.veil.browsing import FIXTURES, Server, numbered_site, shown_number, write_site
from tests.veil.visiting import Visitor, base64url

NAME, OTHER = "harbour.example", "other.example"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), NAME, OTHER).running() as server:
        yield server


def signed(server, action, name=NAME, key=None, audience=None):
    audience = audience or open_store(str(server.state)).key.public_key().public_bytes_raw()
    order = orders.Order(1, audience, name, action)
    return orders.sign_order(order, load_private_key(server.keys[key or name]))


def send(server, order):
    return requests.post(server.url + orders.ROUTE, order).json()


def stored(server, name=NAME):
    return {path.name for path in (server.state / "objects" / name).iterdir()}


def test_publishing_again_uploads_only_what_changed_and_collects_the_rest(server, tmp_path):
    server.publish(NAME, numbered_site(tmp_path, 1))
    assert server.publish(NAME, tmp_path).uploaded_objects == 0
    (tmp_path / "0.js").write_text("var changed")
    assert server.publish(NAME, tmp_path).uploaded_objects == 1
    assert Visitor(server.url).load(NAME, "/0.js") == {"/0.js": b"var changed"}
    assert stored(server) == veil.compile_site(tmp_path, name=NAME)._objects.keys()


def test_publishing_mends_a_damaged_object(server, tmp_path):
    server.publish(NAME, numbered_site(tmp_path, 2))
    (server.state / "objects" / NAME / object_hash(b"same")).write_text("evil")
    assert server.publish(NAME, tmp_path).uploaded_objects == 1


def test_only_the_names_own_key_and_a_new_root_change_a_site(server, tmp_path):
    server.publish(NAME, numbered_site(tmp_path, 3))
    site = veil.compile_site(tmp_path, name=NAME)
    account = {"key": server.keys[NAME], "server": server.url}
    publish = orders.Publish(veil.usage(NAME, **account).sequence + 1, site._root)
    assert "does not know" in send(server, signed(server, publish, key=OTHER))["refusal"]
    assert "another name" in send(server, signed(server, publish, name=OTHER))["refusal"]
    assert "another server" in send(server, signed(server, publish, audience=bytes(32)))["refusal"]
    old = signed(server, publish)
    assert "does not know" in send(server, old[:-1] + bytes([old[-1] ^ 1]))["refusal"]
    assert send(server, old).keys() == {"ticket"}
    assert "not part of" in send(server, signed(server, orders.Upload([b"stray"])))["refusal"]

    veil.unpublish(NAME, **account)
    assert "has changed" in send(server, old)["refusal"]
    assert Visitor(server.url).load(NAME) == {} and stored(server) == set()


def test_an_abandoned_upload_is_collected_after_a_day(server, tmp_path, monkeypatch):
    server.publish(NAME, numbered_site(tmp_path, 4))
    before = stored(server)
    draft = veil.compile_site(numbered_site(tmp_path, 5), name=NAME)
    missing = send(server, signed(server, orders.Publish(1 << 61, draft._root)))["missing"]
    send(server, signed(server, orders.Upload([draft._objects[missing[0]]])))
    assert open_store(str(server.state)).collect(NAME) == 0
    assert Visitor(server.url).load(NAME) == {"/": b"<p>version 4"}
    monkeypatch.setattr(store, "DRAFT_SECONDS", 0)
    assert open_store(str(server.state)).collect(NAME) > 0 and stored(server) == before


def test_two_visits_get_different_bytes_in_one_padded_response(server):
    server.publish(OTHER, FIXTURES / "features", no_mutate=["lib/classic.js"])
    visitor = Visitor(server.url)
    first, second = (visitor.load(OTHER, exact=False) for _ in "12")
    same = {path for path in first if first[path] == second[path]}
    assert len(first) > 15 and same == {"/lib/classic.js", "/sample.ttf", "/data.json"}
    assert b"Quillworts &amp; marsh ferns" not in first["/"]
    size = len(visitor.response.content) - 28
    assert size == padded_size(size) and visitor.response.headers["Cache-Control"] == "no-store"


def test_an_unknown_site_looks_like_a_small_page(server, tmp_path):
    server.publish(NAME, numbered_site(tmp_path, 6))
    visitor, seen = Visitor(server.url), set()
    for site in (NAME, "unknown.example"):
        visitor.load(site)
        seen.add((visitor.response.status_code, len(visitor.response.content)))
    assert seen == {(200, 4096 + 28)}


def test_a_response_answers_only_its_own_name_and_key(server, tmp_path):
    server.publish(NAME, numbered_site(tmp_path, 7), cache=True)
    visitor = Visitor(server.url)
    name = visitor.blind(type="fetch", site=NAME, id=object_hash(b"same"), exact=False)
    address = f"{server.url}/v1/b/{base64url(name)}"
    response = requests.get(address, headers=visitor.headers)
    assert list(visitor.open(name, response.content)[1].values()) == [b"same"]
    assert "immutable" in response.headers["Cache-Control"]
    with pytest.raises(InvalidTag):
        visitor.open(visitor.blind(type="directory"), response.content)
    for headers in (Visitor(server.url).headers, {}, {"Veil-Key": "é"}):
        assert requests.get(address, headers=headers).status_code == 400


def test_no_log_url_or_header_names_a_page_or_a_hash(server, tmp_path):
    site = veil.compile_site(write_site(tmp_path, {"refuge.html": "<p>Hello"}), name=NAME)
    secrets = [b"refuge", NAME.encode(), *(digest.encode() for digest in site._objects)]
    with Relay(Address.parse(server.url.removeprefix("http://")), record=True) as relay:
        veil.publish(site, key=server.keys[NAME], server=f"http://{relay.address}")
        heads = [s.data.partition(b"\r\n\r\n")[0] for s in relay.segments if b"HTTP/1" in s.data]
        # The control: the bodies of a publisher's orders do hold them.
        assert all(secret in relay.recorded(to_target=True) for secret in secrets)
        relay.segments.clear()
        assert Visitor(f"http://{relay.address}").load(NAME, "/refuge.html", exact=False)
        public = b"".join([*heads, *(s.data for s in relay.segments), server.child.log.encode()])
    assert not any(secret in public for secret in secrets)


def test_commands_and_accounting_with_several_workers(tmp_path):
    with Server(tmp_path, NAME, OTHER).running("--workers", 2) as server:
        flags = ["--name", NAME, "--key", server.keys[NAME], "--server", server.url]
        folder = write_site(tmp_path / "site", {"index.html": "<p>\n<img src=lost.png>"})
        assert (
            "index.html:2: missing: lost.png"
            in run_hushkit("veil", "publish", folder, *flags).stdout
        )
        visitor = Visitor(server.url)
        for _ in range(10):
            assert visitor.load(NAME)
        account = {"key": server.keys[NAME], "server": server.url}
        wait_until(lambda: veil.usage(NAME, **account).responses == 10)
        printed = run_hushkit("veil", "usage", "--state", server.state, "--format", "json").stdout
        assert [site["sent_bytes"] for site in json.loads(printed)["sites"]] == [10 * 4124]

        family = psutil.Process(server.child.process.pid).children(recursive=True)
        workers = [p for p in family if "hushkit.veil.server.workers" in p.cmdline()]
        assert len(workers) == 2
        for worker in workers:
            worker.kill()
        assert visitor.load(NAME)
        run_hushkit("veil", "unpublish", *flags)
        assert all(visitor.load(NAME) == {} for _ in range(6))
        family += psutil.Process(server.child.process.pid).children(recursive=True)
    assert server.child.process.returncode == 0
    wait_until(lambda: all(map(has_ended, family)))


def test_a_server_killed_while_publishing_keeps_a_whole_site(tmp_path):
    server = Server(tmp_path, NAME)

    def publish_next():
        with suppress(hushkit.Error):
            server.publish(NAME, numbered_site(tmp_path / "site", 2, files=400))

    with server.running():
        server.publish(NAME, numbered_site(tmp_path / "site", 1))
        before = len(stored(server))
        publishing = threading.Thread(target=publish_next)
        publishing.start()
        wait_until(lambda: len(stored(server)) > before + 5)
        server.child.process.kill()
        publishing.join()
    with server.running():
        visitor = Visitor(server.url)
        shown = visitor.load(NAME) | visitor.load(NAME, "/1.js")
        number = shown["/"][-1:]
        assert shown["/1.js"] == b"var version = %b, file = 1" % number
        assert server.publish(NAME, tmp_path / "site").uploaded_objects < 400
        assert visitor.load(NAME) == {"/": b"<p>version 2"}


def test_bad_commands_are_explained(server, tmp_path):
    site = veil.compile_site(numbered_site(tmp_path, 8), name=NAME)
    with pytest.raises(hushkit.Error, match=f"--publisher {NAME}="):
        veil.publish(site, key=server.keys[OTHER], server=server.url)
    with pytest.raises(hushkit.Error, match="not a private key"):
        veil.publish(site, key=f"{server.keys[NAME]}.pub", server=server.url)
    with pytest.raises(hushkit.Error, match="exists already"):
        veil.generate_key(server.keys[NAME])
    assert server.keys[NAME].stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("host", "warned"),
    [
        ("veil.help-line.org", True),
        ("helpline-reader.net", True),
        ("veil.example.org", False),
        ("127.0.0.1", False),
    ],
)
def test_a_telling_server_name_is_warned_of(host, warned):
    assert bool(naming_warnings(f"https://{host}", "www.help-line.org")) == warned


@pytest.mark.parametrize("host", ["harbour.invalid", "Veil.Harbour.invalid.:8443"])
def test_a_server_under_the_sites_own_name_is_refused_before_it_is_asked(tmp_path, host):
    site = veil.compile_site(numbered_site(tmp_path, 1), name="www.harbour.invalid")
    account = {"key": tmp_path / "absent.key", "server": f"https://{host}"}
    with pytest.raises(hushkit.UsageError, match="each visitor's history"):
        veil.publish(site, **account)
    with pytest.raises(hushkit.Error, match=r"absent\.key"):
        veil.publish(site, **account, allow_telling_server=True)


def test_tls_and_replacing_a_publishers_key(tmp_path):
    certificate, secret = tmp_path / "tls.pem", tmp_path / "tls.key"
    Identity.self_signed("veil").save(certificate, secret)
    with Server(tmp_path, NAME).running("--tls-cert", certificate, "--tls-key", secret) as server:
        with pytest.raises(hushkit.Error, match="certificate"):
            veil.usage(NAME, key=server.keys[NAME], server=server.url)

        def accepted(key):
            with suppress(hushkit.Error):
                return veil.usage(NAME, key=key, server=server.url, tls_ca=certificate)

        assert accepted(server.keys[NAME])
        veil.generate_key(tmp_path / "new.key").replace(f"{server.keys[NAME]}.pub")
        server.child.process.send_signal(signal.SIGHUP)
        wait_until(lambda: accepted(tmp_path / "new.key"))
        assert not accepted(server.keys[NAME])


def test_slow_uploads_without_a_key_do_not_stall_publishing(server, tmp_path):
    opening = f"POST {orders.ROUTE} HTTP/1.1\r\nHost: a\r\nContent-Length: 100000000\r\n"
    forged = f"{orders.TICKET_HEADER}: 9999999999.{'0' * 64}\r\n\r\n."
    with ExitStack() as stack:
        stalled = [
            stack.enter_context(stalled_peer(server.url, (opening + forged).encode()))
            for _ in range(12)
        ]
        site = write_site(numbered_site(tmp_path, 9), {"large.bin": os.urandom(1 << 20)})
        assert server.publish(OTHER, site).uploaded_bytes > 1 << 20
        assert all(peer.recv(12) == b"HTTP/1.1 403" for peer in stalled)


def test_of_two_publishes_at_once_the_later_goes_through(server, tmp_path):
    sites = [veil.compile_site(numbered_site(tmp_path, n), name=OTHER) for n in (10, 11)]
    last = veil.usage(OTHER, key=server.keys[OTHER], server=server.url).sequence
    earlier, later = (
        signed(server, orders.Publish(last + n, site._root), OTHER)
        for n, site in enumerate(sites, 1)
    )
    send(server, earlier)
    objects = [sites[1]._objects[digest] for digest in send(server, later)["missing"]]
    assert "under way" in send(server, earlier)["refusal"]
    send(server, signed(server, orders.Upload(objects), OTHER))
    send(server, later)
    assert shown_number(Visitor(server.url), OTHER) == 11


def test_messages_past_a_limit_are_refused(server):
    visitor = Visitor(server.url)
    bomb = gzip.compress(bytes(50 << 20), 9)
    for route in (orders.ROUTE, "/v1/b"):
        headers = visitor.headers | {"Content-Encoding": "gzip"}
        assert (
            "may not be compressed" in requests.post(server.url + route, bomb, headers=headers).text
        )
        head = f"POST {route} HTTP/1.1\r\nHost: a\r\nVeil-Key: {headers['Veil-Key']}\r\n"
        with stalled_peer(server.url, f"{head}Content-Length: {1 << 30}\r\n\r\n".encode()) as peer:
            assert peer.recv(11) == b"HTTP/1.1 40"
    assert "does not know" in send(server, bytes(64) + b"\x81\xa1a" * 20_000)["refusal"]
    assert "needs a valid ticket" in send(server, bytes(64 << 10))["refusal"]
    for urls in (["https://a/"] * 65, ["a" * 8193]):
        name = visitor.blind(type="load", site=NAME, urls=urls)
        assert requests.post(f"{server.url}/v1/b", name, headers=visitor.headers).status_code == 400


def test_a_sites_text_stays_text_in_reports(server, tmp_path):
    references = ["=1+1", "<img src=x onerror=alert(1)>", "a\x1b[2Jb", "a\nindex.html:1: forged"]
    page = "".join(f'<img src="{html.escape(text)}">' for text in references)
    site = veil.compile_site(write_site(tmp_path, {"index.html": page}), name=OTHER)
    cells = [cell.text for cell in BeautifulSoup(site._repr_html_(), "html.parser")("td")]
    assert set(map(printable, references)) <= set(cells)
    assert findings_text(site.findings).count("\n") == 4 and "\x1b" not in findings_text(
        site.findings
    )
    flags = ["--name", OTHER, "--key", server.keys[OTHER], "--server", server.url]
    assert "'=1+1" in run_hushkit("veil", "publish", tmp_path, *flags, "--format", "csv").stdout
