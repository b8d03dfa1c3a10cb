"""The blinding server under faults, on a folder and on a shared store."""

import os
import signal
import threading
from contextlib import ExitStack, suppress

import pytest
import requests

import hushkit
from hushkit import veil
from tests.support import faults
from tests.support.waiting import wait_until
from tests.veil.browsing import Server, numbered_site, shown_number, write_site
from tests.veil.visiting import Visitor

NAME = "harbour.example"


@pytest.fixture(params=["folder", "bucket"])
def server(request, tmp_path):
    if request.param == "folder":
        return Server(tmp_path, NAME)
    s3 = request.getfixturevalue("s3")
    return Server(tmp_path, NAME, state=s3.url(tmp_path.name), store_key=s3.key)


def test_kill_9_while_publishing_loses_nothing_acknowledged(server, tmp_path):
    acknowledged = 0

    def keep_publishing():
        nonlocal acknowledged
        with suppress(hushkit.PeerError):
            while True:
                server.publish(NAME, numbered_site(tmp_path / "site", acknowledged + 1, files=30))
                acknowledged += 1

    for delay in (0.0, 0.05, 0.2, None):
        with server.running():
            if acknowledged:
                shown = shown_number(Visitor(server.url), NAME, files=30)
                assert shown in (acknowledged, acknowledged + 1)
            if delay is not None:
                before, publisher = acknowledged, threading.Thread(target=keep_publishing)
                publisher.start()
                wait_until(lambda before=before: acknowledged > before)
                publisher.join(delay)
                faults.kill_and_expect_no_orphans(server.child.process.pid)
                publisher.join()


def test_a_full_disk_refuses_a_publish_and_goes_on_serving(tmp_path):
    with faults.small_disk(tmp_path / "disk", 8) as disk:
        server = Server(tmp_path, NAME, state=disk / "state")
        with server.running():
            server.publish(NAME, numbered_site(tmp_path / "site", 1))
            visitor = Visitor(server.url)
            write_site(numbered_site(tmp_path / "site", 2), {"large.bin": os.urandom(1 << 20)})
            for spare in (0, 300_000):
                with faults.filled(disk, spare=spare):
                    with pytest.raises(hushkit.PeerError, match=r"could not store|No space"):
                        server.publish(NAME, tmp_path / "site")
                    assert shown_number(visitor, NAME) == 1
        for workers in (1, 2):
            with faults.filled(disk), server.running("--workers", workers):
                assert shown_number(Visitor(server.url), NAME) == 1
                with pytest.raises(hushkit.PeerError, match=r"disk is full|No space"):
                    server.publish(NAME, tmp_path / "site")
        with ExitStack() as full, ExitStack() as serving:
            full.enter_context(faults.filled(disk))
            serving.enter_context(server.running())
            full.close()
            assert shown_number(Visitor(server.url), NAME) == 1
            server.publish(NAME, tmp_path / "site")
            assert shown_number(Visitor(server.url), NAME) == 2


@pytest.mark.parametrize("fault", ["vanishes", "stalls"])
def test_a_store_that_is_down_is_explained_and_loses_nothing(s3, tmp_path, fault):
    server = Server(tmp_path, NAME, state=s3.url(tmp_path.name), store_key=s3.key)
    with server.running(), ExitStack() as outage:
        site = write_site(numbered_site(tmp_path / "site", 1), {"unread.txt": "unread"})
        server.publish(NAME, site)
        visitor = Visitor(server.url)
        assert shown_number(visitor, NAME) == 1
        if fault == "vanishes":
            s3.kill()
            outage.callback(s3.start)
        else:
            s3.child.process.send_signal(signal.SIGSTOP)
            outage.callback(s3.child.process.send_signal, signal.SIGCONT)
        with pytest.raises(hushkit.PeerError, match="the store cannot be reached"):
            server.publish(NAME, numbered_site(site, 2))
        wait_until(lambda: "serving only what is in memory" in server.child.log)
        assert shown_number(visitor, NAME) == 1
        name = visitor.blind(type="load", site=NAME, urls=[f"https://{NAME}/unread.txt"])
        assert requests.post(f"{server.url}/v1/b", name, headers=visitor.headers).status_code == 503

        outage.close()
        wait_until(lambda: "answers again" in server.child.log)
        assert visitor.load(NAME, "/unread.txt") == {"/unread.txt": b"unread"}
        server.publish(NAME, site)
        assert shown_number(visitor, NAME) == 2
        account = {"key": server.keys[NAME], "server": server.url}
        wait_until(lambda: veil.usage(NAME, **account).responses >= 10)


def test_peers_that_stall_are_dropped_and_hold_up_nobody_for_long(tmp_path):
    large = os.urandom(17 << 20)
    with Server(tmp_path, NAME).running() as server, ExitStack() as stack:
        server.publish(NAME, write_site(numbered_site(tmp_path / "site", 1), {"a.bin": large}))
        visitor = Visitor(server.url)
        header, _ = visitor.ask(type="load", site=NAME, urls=[f"https://{NAME}/a.bin"])
        fetch = {"type": "fetch", "site": NAME, "id": header["resources"][0]["id"], "exact": True}
        request = visitor.post(visitor.blind(**fetch))
        readers = [stack.enter_context(faults.stalled_peer(server.url, request)) for _ in range(4)]
        writer = stack.enter_context(faults.stalled_peer(server.url, request[:-10]))
        for reader in readers:
            assert reader.recv(12) == b"HTTP/1.1 200"
        assert shown_number(visitor, NAME) == 1
        assert list(visitor.ask(**fetch)[1].values()) == [large]
        assert writer.recv(12) == b"HTTP/1.1 400"


def test_200_visitors_for_a_minute_while_the_site_changes(server, tmp_path):
    with server.running():
        server.publish(NAME, numbered_site(tmp_path / "site", 0))
        visitors = [Visitor(server.url) for _ in range(200)]

        def visit(client, turn):
            if client == 0:
                server.publish(NAME, numbered_site(tmp_path / "site", turn + 1))
            # One response, in which a page and its scripts must be of one version.
            files = visitors[client].load(NAME, "/all.html", exact=False)
            numbers = {text.split(b" = ")[1].split(b",")[0] for text in files.values()}
            assert len(files) == 3 and len(numbers) == 1

        assert faults.crowd(server.child.process.pid, visit)
        assert "failed" not in server.child.log
