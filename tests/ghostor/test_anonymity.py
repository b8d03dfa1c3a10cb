"""All that the server sees of two users, byte for byte. The control is the store with accounts."""

import os
import re
import socket
import socketserver
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress

import pytest

from hushkit import PeerError, UsageError
from hushkit.common.crypto.identity import PublicId
from hushkit.common.net.address import Address
from hushkit.common.net.identity import Identity
from hushkit.common.net.relay import Relay
from hushkit.common.net.tls import ServerTls, client_context
from tests.ghostor.harness import Served, hosted
from tests.ghostor.unprotected import Account, unprotected_app

RUN = 12


def tapped(served):
    return Relay(Address("127.0.0.1", served.port), record=True)


def seen_during(relay, action):
    """What was sent on each connection."""
    start, sent = len(relay.segments), defaultdict(bytes)
    action()
    for segment in relay.segments[start:]:
        if segment.to_target:
            sent[segment.connection] += segment.data
    return sent


def record(relay, users):
    """Each user's turns. In each, they read and write two files that both may use."""
    turns = [[], []]
    for _ in range(3):
        for name in ("one", "two"):
            for user, theirs in zip(users, turns, strict=True):
                theirs.append(seen_during(relay, lambda: user.get(name)))  # noqa: B023
                theirs.append(seen_during(relay, lambda: user.put(name, os.urandom(100))))  # noqa: B023
    return turns


def marks(own, other):
    """Runs of bytes that recur in one user's operations, and never show in the other's."""

    def runs(turn):
        return {data[n : n + RUN] for data in turn.values() for n in range(len(data) - RUN)}

    counts, theirs = (
        Counter(run for turn in own for run in runs(turn)),
        set().union(*map(runs, other)),
    )
    # Fixed fields beside a random byte or two recur by chance, so a mark must be mostly new.
    quarters = {run[n : n + 4] for run in theirs for n in range(RUN - 3)}
    return {
        run
        for run, count in counts.items()
        if count > 1 and not any(run[n : n + 4] in quarters for n in range(RUN - 3))
    }


def shape(turn):
    return [(len(data), re.findall(rb"POST /.*?\r\n\r\n", data, re.S)) for data in turn.values()]


def exposed(secrets, relay, folder):
    """Those on the wire, and those on the server's disk."""
    wire = b"".join(segment.data for segment in relay.segments)
    disk = b"".join(f.read_bytes() for f in folder.rglob("*") if f.is_file())
    return [[secret for secret in secrets if secret in seen] for seen in (wire, disk)]


def secrets_of(user):
    return [*vars(PublicId.parse(user.id)).values(), user.id.encode(), b"the text", b"the-name"]


def test_nothing_but_timing_tells_an_owner_from_a_guest(host):
    with tapped(host) as relay:
        alice, bob = (
            host.user(name, server=f"http://{relay.address}") for name in ("alice", "bob")
        )
        for name in ("one", "two"):
            alice.put(name, b"the text")
            bob.accept(alice.share(name, bob.id, write=True), name)
        hers, his = record(relay, (alice, bob))
        assert list(map(shape, hers)) == list(map(shape, his))
        assert marks(hers, his) == marks(his, hers) == set()
        connections = [number for turn in hers + his for number in turn]
        assert len(connections) == len(set(connections)) == len(hers + his)

        host.end_epoch()
        alice.remove("two"), bob.remove("two")
        host.end_epoch()
        name, asked = alice._entry("one").locator.name, []
        for user in (alice, bob):
            sent = seen_during(relay, user.verify).values()
            asked.append(Counter(data for data in sent if name in data))
        assert asked[0] == asked[1] and set(asked[0].values()) == {1}

        alice.put("the-name", b"the text")
    assert exposed(secrets_of(alice) + secrets_of(bob), relay, host.folder) == [[], []]


def test_the_control_with_accounts_shows_content_names_and_keys(alice, tmp_path):
    plain, folder = Served(), tmp_path / "plain"
    plain.app = lambda: unprotected_app(folder)
    with plain, tapped(plain) as relay:
        account = Account(f"http://{relay.address}", alice.id, reconnect=True)
        account.put("the-name", b"the text")
        account.put("keys", b"".join(vars(PublicId.parse(alice.id)).values()))
    assert exposed(secrets_of(alice), relay, folder) == [secrets_of(alice)] * 2


def test_watchers_ask_as_often_as_there_are_slots(host, alice, bob, shared):
    host.end_epoch()
    alice.verify(), bob.verify()
    host.calls.clear()
    for user in (alice, bob):
        pauses, stop = [], threading.Event()
        stop.wait = pauses.append
        user.watch(report=lambda _, stop=stop: stop.set(), stop=stop)
        # A pause of its own before each request, and one after the round.
        assert len(set(pauses)) == {alice: 8, bob: 2}[user] and max(pauses) > 10
    assert host.calls.count("history") == 8


def test_the_control_with_accounts_is_told_apart(tmp_path):
    plain = Served()
    plain.app = lambda: unprotected_app(tmp_path)
    with plain, tapped(plain) as relay:
        alice, bob = (Account(f"http://{relay.address}", reconnect=True) for _ in "ab")
        for name in ("one", "two"):
            alice.put(name, b"the text")
            alice.share(name, bob.id)
        hers, his = record(relay, (alice, bob))
    assert list(map(shape, hers)) != list(map(shape, his))
    assert marks(hers, his) and marks(his, hers)


@contextmanager
def socks_proxy(ports):
    """It notes each circuit, and reaches only `ports` of this machine, whatever the name."""
    circuits = []

    def pour(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            read, write = self.rfile.read, self.wfile.write
            assert 2 in read(read(2)[1])
            write(b"\5\2")
            login = read(read(2)[1]), read(read(1)[0])
            write(b"\1\0")
            host = read(read(1)[0]) if read(4)[3] == 3 else socket.inet_ntoa(read(4)).encode()
            circuits.append((login, host))
            with socket.create_connection(("127.0.0.1", ports[int.from_bytes(read(2))])) as onward:
                write(b"\5\0\0\1" + bytes(6))
                threading.Thread(target=pour, args=(self.request, onward), daemon=True).start()
                pour(onward, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"socks5://127.0.0.1:{server.server_address[1]}", circuits
        server.shutdown()


def test_everything_goes_through_the_proxy_each_on_a_new_circuit(host, monkeypatch):
    resolve = socket.getaddrinfo

    def only_loopback(name, *rest, **options):
        assert name == "127.0.0.1", "a name was resolved outside the proxy"
        return resolve(name, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    onions = {"server": "http://host.onion", "witnesses": ["http://witness.onion:81"]}
    with pytest.raises(UsageError, match="needs Tor"):
        host.user("alice", **onions)
    with socks_proxy({80: host.port, 81: host.notaries[0].port}) as (proxy, circuits):
        host.user("alice", proxy=proxy, **onions)
        alice = host.user("alice", server=None, witnesses=None)
        alice.put("notes", b"x")
        before = len(circuits)
        assert [alice.get("notes") for _ in range(3)] == [b"x"] * 3
        assert len(circuits) == before + 3
        host.end_epoch()
        alice.verify()
    assert len({login for login, _ in circuits}) == len(circuits)
    assert {name for _, name in circuits} == {b"host.onion", b"witness.onion"}
    with pytest.raises(PeerError, match="through the proxy"):
        alice.get("notes")


def test_tls_is_verified_and_no_session_is_resumed(tmp_path):
    authority, files = Identity.authority("test"), (tmp_path / "tls.pem", tmp_path / "tls.key")
    authority.issue().save(*files)
    (tmp_path / "ca.pem").write_bytes(authority.certificate_pem)
    with hosted(tmp_path, tls=(tls := ServerTls(*files))) as host:
        with pytest.raises(PeerError, match="--tls-ca"):
            host.user("alice")
        alice = host.user("alice", tls_ca=tmp_path / "ca.pem")
        alice.put("notes", b"x")
        assert alice.get("notes") == alice.get("notes") == b"x"
        statistics = tls.context.session_stats()
        assert statistics["accept_good"] >= 4 and statistics["hits"] == 0

        # The control: a client that keeps its session.
        context, session = client_context(tmp_path / "ca.pem"), None
        for _ in range(2):
            link = socket.create_connection(("127.0.0.1", host.port))
            with context.wrap_socket(link, server_hostname="127.0.0.1", session=session) as secure:
                secure.sendall(b"GET / HTTP/1.0\r\n\r\n")
                secure.recv(1)  # the session's ticket comes before the answer
                session = secure.session
    assert tls.context.session_stats()["hits"] == 1
