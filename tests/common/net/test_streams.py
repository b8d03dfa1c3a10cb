import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hushkit import PeerError
from hushkit.common.net.address import Address, bound_address, open_listener
from hushkit.common.net.framing import frame, receive_frame
from hushkit.common.net.identity import Identity
from hushkit.common.net.relay import Relay
from hushkit.common.net.tls import mutual_context


@pytest.fixture
def pair():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        yield ours, theirs


@pytest.mark.parametrize(
    ("sent", "message"), [(frame(b"too long"), "limit is 4"), (frame(b"cut")[:-1], "closed")]
)
def test_bad_frames_blame_the_peer(pair, sent, message):
    pair[1].sendall(frame(b"fine") + sent)
    pair[1].close()
    assert receive_frame(pair[0], limit=4) == b"fine"
    with pytest.raises(PeerError, match=message):
        receive_frame(pair[0], limit=4)


def test_the_relay_delays_records_and_passes_the_end_of_a_stream():
    request = bytes(range(256)) * 20_000
    with (
        open_listener(Address("127.0.0.1", 0), encrypted=False) as listener,
        Relay(bound_address(listener), round_trip=0.1, record=True) as relay,
    ):
        started = time.monotonic()
        with socket.create_connection(relay.address) as client, listener.accept()[0] as server:
            client.sendall(request)
            client.shutdown(socket.SHUT_WR)
            assert server.makefile("rb").read() == request
            server.sendall(b"reply")
            assert client.recv(5) == b"reply"
        assert time.monotonic() - started >= 0.2, "one round trip to connect, and one to ask"
        assert relay.recorded(to_target=True) == request
        assert relay.recorded(to_target=False) == b"reply"


@pytest.mark.parametrize("caller", ["partner", "stranger"])
def test_mutual_tls_admits_only_the_pinned_peer(pair, tmp_path, caller):
    for name in ("host", "partner", "stranger"):
        Identity.self_signed(name).save(tmp_path / f"{name}.pem", tmp_path / f"{name}.key")

    def connect(end, name, peer, server):
        files = tmp_path / f"{name}.pem", tmp_path / f"{name}.key", tmp_path / f"{peer}.pem"
        return mutual_context(*files, server=server).wrap_socket(end, server_side=server)

    with ThreadPoolExecutor() as pool:
        accepted = pool.submit(connect, pair[0], "host", "partner", True)
        with connect(pair[1], caller, "host", False) as client:
            if caller == "stranger":
                with pytest.raises(ssl.SSLCertVerificationError):
                    accepted.result()
            else:
                with accepted.result() as server:
                    server.sendall(b"hello")
                    assert client.recv(5) == b"hello"
