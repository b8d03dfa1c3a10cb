"""The proxy against RFC 9110 and 9112, between a raw client and a scripted origin."""

import socket

import pytest

from tests.riverbed.harness import Listener, session

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"


def exchange(proxy, start, rest, reply=OK, *, after=b"\r\n\r\n"):
    """Return what the origin got and what came back. The origin replies once it has `after`."""
    with (
        Listener(replies=lambda _: reply if origin.received.endswith(after) else b"") as origin,
        socket.create_connection(("127.0.0.1", proxy.port), 60) as browser,
    ):
        line = start.replace(b"URL", b"http://plain.localhost:%d" % origin.port)
        browser.sendall(line + b"\r\nHost: other\r\nConnection: close\r\n" + rest)
        answer = browser.makefile("rb").read()
        return origin.received.replace(b":%d" % origin.port, b""), answer


def test_hop_by_hop_fields_stop_here(proxy):
    hop = b"Connection: X-Hop\r\nx-hop: 1\r\nKeep-Alive: 5\r\nUpgrade: h2c\r\nX-Kept: 1\r\n"
    reply = b"HTTP/1.1 200 OK\r\nProxy-Authenticate: Basic\r\n" + hop + b"Content-Length: 0\r\n\r\n"
    rest = hop + b"TE: trailers\r\nProxy-Authorization: secret\r\n\r\n"
    got, answer = exchange(proxy, b"PURGE-ALL URL?a#b HTTP/1.1", rest, reply)
    assert got == b"PURGE-ALL /?a HTTP/1.1\r\nHost: plain.localhost\r\nX-Kept: 1\r\n\r\n"
    assert (
        answer == b"HTTP/1.1 200 OK\r\nX-Kept: 1\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
    )


def test_connection_cannot_take_the_length_away(proxy):
    rest = b"Connection: content-length, host\r\nContent-Length: 2, 2\r\n\r\nhi"
    got, _ = exchange(proxy, b"POST URL HTTP/1.1", rest, after=b"hi")
    assert got == b"POST / HTTP/1.1\r\nHost: plain.localhost\r\nContent-Length: 2\r\n\r\nhi"


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 5\r\n" + CHUNKED,
        b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
        b"Content-Length: +1\r\n\r\n",
        b"Content-Length : 1\r\n\r\n",
        b"Transfer-Encoding: gzip, chunked\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n" + CHUNKED,
        b"X: a\rContent-Length: 9\r\n\r\n",
        b"X: a\0\r\n\r\n",
        b"Host: second\r\n\r\n",
        b"X: " + b"a" * (256 << 10) + b"\r\n\r\n",
        CHUNKED + b"0x3\r\nabc\r\n0\r\n\r\n",
        CHUNKED + b"3\nabc\r\n0\r\n\r\n",
        CHUNKED + b"3\r\nabcd\r\n0\r\n\r\n",
    ],
    ids=lambda rest: repr(rest[:50]),
)
def test_an_ambiguous_request_is_refused(proxy, rest):
    got, answer = exchange(proxy, b"POST URL HTTP/1.1", rest, after=b"never")
    assert answer.startswith(b"HTTP/1.1 400")
    assert not got or (rest.startswith(CHUNKED) and not got.endswith(b"0\r\n\r\n"))


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        b"HTTP/1.1 101 Unasked\r\nUpgrade: websocket\r\n\r\n",
        b"HTTP/1.1 102 Wait\r\n\r\n" * 101,
        b"ICY 200 OK\r\n\r\n",
    ],
    ids=["lengths", "switch", "interim", "not HTTP"],
)
def test_an_ambiguous_response_is_refused(proxy, reply):
    assert b"HTTP/1.1 502" in exchange(proxy, b"GET URL HTTP/1.1", b"\r\n", reply)[1]


def test_interim_responses_and_trailers_pass_except_to_an_old_client(proxy):
    body = b"2;a=b\r\nhi\r\n0\r\nSum: 1\r\nContent-Length: 7\r\n\r\n"
    tidy, hints = b"2\r\nhi\r\n0\r\nSum: 1\r\n\r\n", b"HTTP/1.1 103 Early\r\n\r\n"
    reply = hints + b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n" + CHUNKED + body
    got, answer = exchange(proxy, b"PUT URL HTTP/1.1", CHUNKED + body, reply, after=tidy)
    assert got.endswith(CHUNKED + tidy)
    assert answer == hints + b"HTTP/1.1 200 OK\r\nConnection: close\r\n" + CHUNKED + tidy
    _, answer = exchange(proxy, b"GET URL HTTP/1.0", b"\r\n", reply)
    assert answer == b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhi"


@pytest.mark.parametrize(("method", "status"), [(b"HEAD", 200), (b"GET", 304)])
def test_a_length_without_a_body_is_not_waited_for(proxy, method, status):
    reply = b"HTTP/1.1 %d X\r\nContent-Length: 9\r\n\r\n" % status
    _, answer = exchange(proxy, method + b" URL HTTP/1.1", b"\r\n", reply)
    assert answer.endswith(b"Content-Length: 9\r\n\r\n")


def test_pipelined_requests_and_an_expected_continue(server, proxy):
    url = proxy.user(server).url.encode()
    with socket.create_connection(("127.0.0.1", proxy.port), 120) as browser:
        browser.sendall(
            b"POST %s/remember HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\n" % url
            + b"Content-Length: 12\r\n\r\n"
        )
        assert browser.recv(4096).startswith(b"HTTP/1.1 100")
        page = b"GET %s/?body=%s HTTP/1.1\r\nHost: a\r\n%s\r\n"
        later = page % (url, b"one", b"") + page % (url, b"two", b"Connection: close\r\n")
        browser.sendall(b'{"value": 1}' + later)
        answers = browser.makefile("rb").read().split(b"HTTP/1.1 200")[1:]
    assert [each.partition(b"\r\n\r\n")[2] for each in answers] == [b"null", b"one", b"two"]


def test_under_a_policy_healthz_is_the_apps(server, proxy):
    assert proxy.user(server).request("GET", "/healthz").text == "probe"
    assert session().get(f"{server.url}/healthz").text == "ok\n"
