"""Apps and visitors that stall, vanish or send too much, `kill -9`, and crowds."""

import json
import socketserver
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from hushkit.veil.forwarding.origins import SECONDS_FOR_A_CALL
from tests.support.commands import run_hushkit
from tests.support.faults import Footprint, crowd, family, kill_and_expect_no_orphans, stalled_peer
from tests.support.waiting import wait_until
from tests.veil.browsing import Server
from tests.veil.dynamic.playground import GREEN, LAMP, Playground, is_near
from tests.veil.dynamic.serving import Session, Stub, free_origin, registration, running, service

FORWARDED, GATED, HIDDEN = "forwarded.example", "gated.example", "hidden.example"
BOTH = pytest.mark.parametrize("name", [FORWARDED, GATED])


@cache
def bomb():
    """A gibibyte of zeros in a mebibyte."""
    packer = zlib.compressobj(wbits=31)
    head = packer.compress(b"") + packer.flush(zlib.Z_FULL_FLUSH)
    return head + (packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)) * 1024


def answer_to(path, cookie):
    """The app's bytes for a path, and whether it then stalls."""
    ok = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: text/html\r\n"
    stalling = b"".join(b"<img src=/silent?%d>" % number for number in range(30))
    if path == "/bomb":
        return ok + b"Content-Encoding: gzip\r\n\r\n" + bomb(), False
    return {
        "/silent": (b"", True),
        "/slow-parts": (ok + b"\r\n" + stalling, False),
        "/half": (ok + b"Content-Length: 100\r\n\r\nhalf", True),
        "/cut": (ok + b"Content-Length: 100\r\n\r\nhalf", False),
        "/cut-chunk": (ok + b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", False),
        "/two-lengths": (ok + b"Content-Length: 1\r\nContent-Length: 4\r\n\r\nhalf", False),
        "/two-framings": (
            ok + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
            False,
        ),
        "/many-headers": (ok + b"A: b\r\n" * 100_000 + b"\r\n", False),
        "/deep": (ok + b"\r\n" + b"<div>" * 200_000, False),
    }.get(path, (ok + b"\r\n" + cookie, False))


@contextmanager
def faulty_app():
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError, IndexError):
                path = self.rfile.readline().split()[1].decode().partition("?")[0]
                lines = list(iter(lambda: self.rfile.readline().strip(), b""))
                cookie = b"".join(line[8:] for line in lines if line.lower().startswith(b"cookie"))
                answer, stalls = answer_to(path, cookie)
                self.wfile.write(answer)
                if stalls:
                    self.rfile.read()

    class App(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 1024

    with App(("127.0.0.1", 0), Handler) as app:
        threading.Thread(target=app.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{app.server_address[1]}"
        app.shutdown()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("faults"), FORWARDED, GATED, HIDDEN)
    with faulty_app() as app:
        origins = {FORWARDED: app, GATED: free_origin(), HIDDEN: free_origin()}
        with server.running(*(f"--allow-origin={name}={url}" for name, url in origins.items())):
            run_hushkit("veil", "forward", app, *registration(server, FORWARDED))
            yield SimpleNamespace(app=app, server=server, origins=origins)
        assert "request failed" not in server.child.log, server.child.log


@pytest.fixture
def gateway(world):
    with service("gateway", world.app, world.server, GATED, world.origins[GATED]) as (child, _):
        yield child
    assert "request failed" not in child.log, child.log


def compiler_of(name, world, gateway):
    return (gateway if name == GATED else world.server.child).process.pid


def peak_mebibytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def greeted(session, who):
    reply = session.call("/", "fetch", cookies=[{"name": "who", "value": who, "path": "/"}])
    return reply and reply["files"]["/"]


@BOTH
def test_a_broken_answer_is_never_passed_off_as_whole(world, gateway, name):
    session = Session(world.server.url, name)
    for path in ("/cut", "/cut-chunk", "/two-lengths", "/two-framings", "/many-headers"):
        assert session.call(path)["failure"] == "unreachable", path
    started = time.monotonic()
    assert session.call("/deep")["failure"] in (None, "too large")
    assert time.monotonic() - started < 30
    assert greeted(session, "ada") == b"who=ada"


@BOTH
def test_compression_bombs_are_refused_in_bounded_memory(world, gateway, name):
    assert Session(world.server.url, name).call("/bomb")["failure"] == "too large"
    with ThreadPoolExecutor(24) as pool:
        sessions = [Session(world.server.url, name) for _ in range(24)]
        replies = list(pool.map(lambda session: session.call("/bomb"), sessions))
    assert all(reply is None or reply["failure"] for reply in replies)
    assert peak_mebibytes(compiler_of(name, world, gateway)) < 800
    assert greeted(sessions[0], "ada") == b"who=ada"


def test_a_stalling_app_costs_one_calls_time_and_holds_up_nobody(world, gateway):
    paths = ("/silent", "/half", "/slow-parts")
    started = time.monotonic()
    with ThreadPoolExecutor(6) as pool:
        calls = {
            (name, path): pool.submit(Session(world.server.url, name).call, path)
            for name in (FORWARDED, GATED)
            for path in paths
        }
        time.sleep(2)
        for name in (FORWARDED, GATED):
            assert greeted(Session(world.server.url, name), "ada") == b"who=ada"
        assert not any(call.done() for call in calls.values())
    assert time.monotonic() - started < SECONDS_FOR_A_CALL + 30
    for (_, path), call in calls.items():
        assert call.result()["failure"] == (None if path == "/slow-parts" else "unreachable")


@BOTH
def test_visitors_who_stall_and_vanish_give_their_places_back(world, gateway, name):
    session = Session(world.server.url, name)
    headers = "".join(f"Veil-{key}: {value}\r\n" for key, value in session.greeting.items())
    opening = f"POST /v1/forward HTTP/1.1\r\nHost: a\r\n{headers}Content-Length: 99\r\n\r\nhalf"
    for _ in range(200):
        with stalled_peer(world.server.url, opening.encode()):
            assert greeted(session, "ada") == b"who=ada"


def test_a_gateway_is_killed_during_a_call(world, gateway):
    session = Session(world.server.url, GATED)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(session.call, "/silent")
        time.sleep(2)
        kill_and_expect_no_orphans(gateway.process.pid)
    assert waiting.result() is None and session.response.status_code == 502
    with service("gateway", world.app, world.server, GATED, world.origins[GATED]):
        assert greeted(session, "ada") is None and session.response.status_code == 409
        assert greeted(Session(world.server.url, GATED), "ada") == b"who=ada"


@BOTH
def test_a_crowd_is_forwarded(world, gateway, name):
    sessions, served = [Session(world.server.url, name) for _ in range(200)], set()

    def visit(client, turn):
        if answer := greeted(sessions[client], f"{client}.{turn}"):
            assert answer == f"who={client}.{turn}".encode()
            served.add(client)
        else:
            assert sessions[client].response.status_code == 503
        time.sleep(0.5)

    crowd(compiler_of(name, world, gateway), visit)
    assert len(served) == 200


@pytest.fixture
def remote(world):
    flags = ["--max-visitors", 2, "--warm", 1, "--idle", 20]
    with (
        running(Playground()) as app,
        service("remote", app, world.server, HIDDEN, world.origins[HIDDEN], *flags) as (child, _),
    ):
        yield child
    assert "request failed" not in child.log, child.log


def test_a_killed_remote_service_leaves_no_browser_and_no_folder(world, remote):
    with Stub(world.server.url, HIDDEN) as stub:
        stub.loaded()
        words = " ".join(" ".join(p.cmdline()) for p in family(remote.process.pid)).split()
        profile = next(Path(w.partition("=")[2]) for w in words if w.startswith("--user-data-dir"))
        assert profile.exists()
        # Its crash reporter leaves the family, and is known by its folder.
        kill_and_expect_no_orphans(remote.process.pid)
        with pytest.raises(AssertionError, match="closed"):
            stub.until("end")
    wait_until(lambda: not profile.parent.exists())
    commands = lambda: (" ".join(p.info["cmdline"] or []) for p in psutil.process_iter(["cmdline"]))  # noqa: E731
    wait_until(lambda: not any(str(profile.parent) in command for command in commands()))


def test_silent_visitors_lose_their_seats(world, remote):
    with Stub(world.server.url, HIDDEN) as first, Stub(world.server.url, HIDDEN) as second:
        second.loaded()
        # Half of a message, and then nothing.
        first.socket.sock.sendall(b"\x82\xfe\x10\x00half")
        assert second.until("end")["reason"] == "idle"
        time.sleep(2)
        with Stub(world.server.url, HIDDEN, "/second") as third, Stub(third.url, HIDDEN) as fourth:
            assert is_near(third.loaded().colour(*LAMP), GREEN) and fourth.loaded()


def test_a_crowd_is_seated_or_refused_and_leaves_nothing(world, remote):
    def visit():
        with Stub(world.server.url, HIDDEN, "/second") as stub:
            last = stub.until(None, lambda m: m["type"] == "end" or m.get("loaded"))
            if last["type"] == "end":
                assert last["reason"] == "busy"
            # On a busy machine, the picture at the load event may be of a part of the page.
            elif not is_near(stub.colour(*LAMP), GREEN):
                stub.until("frame", lambda _: is_near(stub.colour(*LAMP), GREEN))
            return last["type"]

    def keep_visiting(deadline):
        outcomes = []
        while time.monotonic() < deadline:
            outcomes.append(visit())
            time.sleep(2)
        return outcomes

    def half():
        with ThreadPoolExecutor(200) as pool:
            visits = pool.map(keep_visiting, [time.monotonic() + 30] * 200)
            outcomes = [outcome for some in visits for outcome in some]
        # The pool fills again, and the last contexts' processes end.
        time.sleep(10)
        footprint = Footprint.of(remote.process.pid, with_files=False)
        print(json.dumps({kind: outcomes.count(kind) for kind in ("frame", "end")}), footprint)
        assert "frame" in outcomes and "end" in outcomes
        return footprint

    warm, after = half(), half()
    assert after.mebibytes <= warm.mebibytes + 64 and after.processes <= warm.processes + 1
    assert after.descriptors <= warm.descriptors + 64
