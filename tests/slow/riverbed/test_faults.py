"""The server, the attestation daemon and the client proxy: killed, full, stalled and crowded."""

import http.client
import os
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest
import requests

from hushkit import PeerError
from hushkit.common.host.children import Child, hushkit_command
from hushkit.common.net.address import Address
from hushkit.common.net.relay import Relay
from hushkit.riverbed import attest, load_violations
from hushkit.riverbed.link.dialer import Dialer
from hushkit.riverbed.protocol.target import Target
from tests.riverbed.harness import (
    SECRET,
    STORED,
    Proxy,
    Server,
    Service,
    files_holding,
    run_async,
    session,
)
from tests.support.faults import (
    crowd,
    filled,
    kill_and_expect_no_orphans,
    small_disk,
    stalled_peer,
)
from tests.support.waiting import wait_until

UPGRADE = b"GET /.well-known/riverbed HTTP/1.1\r\nHost: a\r\nUpgrade: riverbed/1\r\n\r\n"


def pid(service):
    return service.child.process.pid


@pytest.fixture
def pair(tmp_path):
    with Server(tmp_path / "state") as server, Proxy(tmp_path / "policies") as proxy:
        yield server, proxy


@pytest.mark.parametrize("victim", [0, 1], ids=["server", "proxy"])
def test_nothing_acknowledged_is_lost_to_a_kill(pair, victim):
    """New users keep coming, so that keys, records and files are all being written."""
    server, proxy = pair
    written, killed = [], threading.Event()
    assert server.trust

    def keep_joining():
        while not killed.is_set():
            user = proxy.user(server, STORED)
            with suppress(requests.RequestException, AssertionError):
                for number in range(5):
                    assert user.call("write", path=f"n{number}", text=user.name) is None
                    written.append((user, f"n{number}"))

    for enough in (7, 18, 31):
        killed.clear()
        with ThreadPoolExecutor(3) as pool:
            joining = [pool.submit(keep_joining) for _ in range(3)]
            try:
                wait_until(lambda enough=enough: len(written) >= enough, timeout=200)
            finally:
                killed.set()
            kill_and_expect_no_orphans(pid(pair[victim]))
        assert not any(each.result() for each in joining)
        pair[victim].stop()
        pair[victim].start()
    for user, path in written:
        assert user.call("read", path=path) == user.name
    user = written[0][0]
    assert "has erased" in user.order("forget")
    server.kill()
    server.start()
    assert not files_holding(server.state / "universes", user.name)


def test_a_daemon_killed_while_it_makes_its_tpm_starts_again(tmp_path):
    for moment in ("tpm", "tpm/tpm2-00.permall", "tpm/chain.pem"):
        words = ("riverbed", "daemon", "--state", tmp_path, "--listen", "127.0.0.1:0")
        with Child(hushkit_command(*words), name="the daemon") as daemon:
            wait_until((tmp_path / moment).exists, timeout=200)
            kill_and_expect_no_orphans(daemon.process.pid)
    proofs = set()
    for _ in range(4):  # more often than a TPM forgives a disorderly end
        with Service("daemon", "--state", tmp_path) as daemon:
            proofs.add(attest(daemon.url).policy_lines())
            kill_and_expect_no_orphans(pid(daemon))
    assert len(proofs) == 1


def test_a_server_on_a_full_disk(tmp_path):
    with (
        small_disk(tmp_path / "disk", 8) as disk,
        Server(disk / "state") as server,
        Proxy(tmp_path / "policies") as proxy,
    ):
        old, new = proxy.user(server, STORED), proxy.user(server, STORED)
        old.call("write", path="note", text=SECRET)
        with filled(disk):
            assert old.call("read", path="note") == SECRET
            assert old.call("write", path="more", text="x") == {"failed": "OSError"}
            assert old.call("resolve", name="away.localhost") == {"failed": "gaierror"}
            assert "cannot keep its records" in new.refusal()
            assert "cannot keep its records" in old.order("forget", status=1)
            assert attest(server.url).measurements
        assert len(server.universes()) == 1
        assert new.call("resolve", name="away.localhost") == {"failed": "gaierror"}
        assert len(load_violations(server.state)) == 1
        server.stop()
        server.start()
        assert old.call("read", path="note") == SECRET
        assert "has erased" in old.order("forget")


def test_a_daemon_on_a_full_disk(tmp_path):
    with small_disk(tmp_path / "disk", 1) as disk, Service("daemon", "--state", disk / "s") as it:
        before = attest(it.url).policy_lines()
        with filled(disk):
            assert attest(it.url).policy_lines() == before
            it.kill()
            assert attest(it.start().url).policy_lines() == before


def test_a_proxy_on_a_full_disk_sends_nothing_that_it_could_not_recall(tmp_path):
    with (
        small_disk(tmp_path / "disk", 1) as disk,
        Server(tmp_path / "state") as server,
        Proxy(disk / "policies") as proxy,
    ):
        old, new = proxy.user(server), proxy.user(server)
        old.call("remember", value=SECRET)
        old.url = old.url.replace("http:", "https:")
        old.session.verify = str(authority := proxy.policies / ".riverbed/ca.pem")
        wait_until(lambda: old.host.encode() in ssl.PEM_cert_to_DER_cert(authority.read_text()))
        with filled(disk):
            assert old.call("recall") == SECRET
            assert "No space left" in new.refusal()
            assert len(server.universes()) == 1
        assert new.call("recall") is None


def descriptors(service):
    return psutil.Process(pid(service)).num_fds()


def half_a_message(stack, url, size):
    """A link that announces a message, sends little of it, and falls silent."""
    connection = stack.enter_context(stalled_peer(url, UPGRADE))
    assert connection.recv(4096).startswith(b"HTTP/1.1 101")
    inner = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    inner.check_hostname, inner.verify_mode = False, ssl.CERT_NONE
    link = stack.enter_context(inner.wrap_socket(connection))
    link.sendall(b"\1" + size.to_bytes(4) + b"\x81")
    return link


@pytest.mark.parametrize("kind", ["server", "daemon"])
def test_stalled_peers_hold_up_no_attestation(tmp_path, kind):
    with Server(tmp_path) if kind == "server" else Service("daemon", "--state", tmp_path) as it:
        attest(it.url)
        before = descriptors(it)
        with ExitStack() as stack:
            for opening in (b"", b"GET / HT", b"\x16\x03", UPGRADE, UPGRADE + b"\x16\x03"):
                stack.enter_context(stalled_peer(it.url, opening))
            for size in (100, *[16 << 20] * 6):
                half_a_message(stack, it.url, size)
            assert half_a_message(stack, it.url, (16 << 20) + 1).recv(1) == b""
            assert attest(it.url).measurements
        wait_until(lambda: descriptors(it) <= before)


def test_stalled_browsers_hold_up_nobody(pair):
    server, proxy = pair
    user = proxy.user(server)
    user.call("remember", value=SECRET)
    post = f"POST {user.url}/remember HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n{{"
    tunnel = f"CONNECT {user.host}:{server.port} HTTP/1.1\r\nHost: a\r\n\r\n\x16\x03"
    with ExitStack() as stack:
        for opening in ("", "GET http://", post, post, tunnel):
            stack.enter_context(stalled_peer(proxy.url, opening.encode()))
        assert user.call("recall") == SECRET

    def browsers():
        connections = psutil.Process(pid(proxy)).net_connections()
        return [each for each in connections if each.laddr.port == proxy.port and each.raddr]

    user.session.close()
    wait_until(lambda: not browsers())
    assert user.call("recall") == SECRET


def test_an_answer_cut_short_does_not_pass_for_whole(pair):
    server, proxy = pair
    user = proxy.user(server)
    with Relay(Address("127.0.0.1", server.port)) as relay:
        browser = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=120)
        url = f"http://{user.host}:{relay.address.port}/"
        browser.request("PUT", url, b"4\r\nhalf\r\n", {"Transfer-Encoding": "chunked"})
        response = browser.getresponse()
        assert response.read(4) == b"half"
    with pytest.raises(http.client.IncompleteRead):
        response.read()
    assert "cannot reach" in user.session.get(url).text
    assert user.call("recall") is None


def test_a_server_that_stalls_is_given_up(monkeypatch):
    monkeypatch.setattr("hushkit.riverbed.link.dialer.ATTESTATION_TIMEOUT", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(PeerError, match="time"):
        attest(f"127.0.0.1:{silent.getsockname()[1]}")


@pytest.mark.parametrize("watched", [0, 1], ids=["server", "proxy"])
def test_a_crowd_gets_its_own_answers(pair, watched):
    server, proxy = pair
    users = [proxy.user(server, *lines) for lines in ([STORED], [])]
    for user in users:
        user.call("remember", value=user.name)
    sessions = [session(proxy.url) for _ in range(200)]

    def visit(client, turn):
        user, word = users[client % 2], os.urandom(8).hex()
        if turn % 3:
            assert sessions[client].get(f"{user.url}/?body={word}", timeout=120).text == word
        else:
            answer = sessions[client].post(f"{user.url}/recall", "{}", timeout=120)
            assert answer.text == f'"{user.name}"'

    # The proxy keeps a channel to the app for a second.
    assert crowd(pid(pair[watched]), visit, settle=5) > 400


def test_a_crowd_is_attested_in_turn(tmp_path):
    with Service("daemon", "--state", tmp_path) as daemon:
        target = Target.at("127.0.0.1", daemon.port)
        expected = run_async(Dialer().inspect(target))

        def visit(_client, _turn):
            assert run_async(Dialer().inspect(target)) == expected

        assert crowd(pid(daemon), visit) >= 400
