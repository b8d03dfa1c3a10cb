"""HTTP/1.1 messages (RFC 9112), as a proxy passes them on.

Nothing is passed on as it came. Parsing takes the framing and the hop-by-hop fields out of a
head, and encoding writes ours, so the next reader cannot see a message end elsewhere than we did.
"""

from dataclasses import dataclass
from typing import Self

from hushkit.riverbed.protocol import parsers
from hushkit.riverbed.protocol.parsers import ChunkedBody, CountedBody, Header, HttpError

HEAD_ENDS = (b"\n\r\n", b"\n\n")
# A `length` is a number of bytes, this, or None if the head gives none.
CHUNKED = -1

_OF_THIS_HOP = {
    *(b"connection", b"keep-alive", b"proxy-connection", b"te", b"upgrade", b"http2-settings"),
    *(b"proxy-authenticate", b"proxy-authentication-info", b"proxy-authorization"),
    *(b"content-length", b"transfer-encoding", b"host"),
}
# What servers and frameworks take for a reverse proxy's word.
_FORWARDED = (
    *(b"x-forwarded", b"forwarded", b"x-real-ip", b"x-client-ip", b"x-cluster-client-ip"),
    *(b"client-ip", b"true-client-ip", b"cf-connecting-ip", b"fastly-client-ip", b"x-scheme"),
    *(b"x-url-scheme", b"front-end-https", b"x-original-url", b"x-original-forwarded"),
    *(b"x-rewrite-url", b"script-name", b"x-script-name", b"remote-user", b"x-remote-user"),
)


class _Fields:
    """`kept` goes on to the next hop; `values` has every field, by its lower-case name."""

    def __init__(self, headers: list[Header], version: bytes = b"1.1") -> None:
        if not version.startswith(b"1."):
            raise HttpError("it is not HTTP/1")
        self.is_old = version == b"1.0"
        self.kept: list[Header] = []
        self.values: dict[bytes, bytes] = {}
        values = self.values
        for header in headers:
            if (name := header[0].lower()) not in _OF_THIS_HOP:
                self.kept.append(header)
            if name not in values:
                values[name] = header[1]
            else:
                values[name] += b", " + header[1]
        options: set[bytes] = set()
        if (named := values.get(b"connection", b"keep-alive").lower()) != b"keep-alive":
            options = {each.strip() for each in named.split(b",")}
            self.kept = [header for header in self.kept if header[0].lower() not in options]
            # What is not passed on must not be judged as if it were.
            for name in options - _OF_THIS_HOP:
                values.pop(name, None)
        self.keeps_alive = not (self.is_old or b"close" in options)
        self.has_two_lengths = (
            b"transfer-encoding" in self.values and b"content-length" in self.values
        )
        # After a switch to any other protocol, such as HTTP/2, we could confine no response.
        self.is_websocket = self.values.get(b"upgrade", b"").lower() == b"websocket"

    def length(self) -> int | None:
        if (coding := self.values.get(b"transfer-encoding")) is not None:
            if self.is_old or coding.lower() != b"chunked":
                raise HttpError("its transfer coding is not HTTP/1.1's chunked")
            return CHUNKED
        return int(self.values[b"content-length"]) if b"content-length" in self.values else None


def _body(length: int | None) -> ChunkedBody | CountedBody:
    return ChunkedBody() if length == CHUNKED else CountedBody(length)


@dataclass(slots=True)
class Request:
    method: bytes
    target: bytes
    host: bytes
    headers: list[Header]
    length: int | None
    is_websocket: bool
    # HTTP/1.0, which knows neither chunks nor interim responses.
    is_old: bool
    keeps_alive: bool
    received: dict[bytes, bytes]
    body: ChunkedBody | CountedBody

    @classmethod
    def parse(cls, data: bytes) -> Self:
        head = parsers.request_head(data.lstrip(b"\r\n"))
        fields = _Fields(head.headers.raw_items(), head.http_version)
        if fields.has_two_lengths:
            raise HttpError("it has both Content-Length and Transfer-Encoding")
        length = fields.length()
        return cls(
            method=head.method,
            target=head.target,
            host=fields.values.get(b"host", b"localhost"),
            headers=fields.kept,
            length=length,
            is_websocket=fields.is_websocket and not fields.is_old,
            is_old=fields.is_old,
            keeps_alive=fields.keeps_alive,
            received=fields.values,
            body=_body(length),
        )

    def header(self, name: bytes) -> bytes:
        """All values of the field with this lower-case name, as the request came."""
        return self.received.get(name, b"")

    def set_forwarded(self, *, secure: bool) -> None:
        self.headers = without_forwarded(self.headers) + [(b"X-Forwarded-Proto", b"https")] * secure

    def encode(self, *, to_app: bool = False) -> bytes:
        """With `to_app` the response goes back unread, so the client's version and wishes stay."""
        version = b"1.0" if to_app and self.is_old else b"1.1"
        start = b"%s %s HTTP/%s\r\nHost: %s\r\n" % (self.method, self.target, version, self.host)
        ours = _CLOSE if to_app and not self.keeps_alive else b""
        return _encoded(start, self.headers, self.length, _WEBSOCKET if self.is_websocket else ours)


@dataclass(slots=True)
class Response:
    status: int
    reason: bytes
    headers: list[Header]
    length: int | None
    keeps_alive: bool
    received: dict[bytes, bytes]
    body: ChunkedBody | CountedBody

    @classmethod
    def parse(cls, data: bytes, request: Request) -> Self:
        head = parsers.response_head(data)
        fields, status = _Fields(head.headers.raw_items(), head.http_version), head.status_code
        if status == 101 and not (fields.is_websocket and request.is_websocket):
            raise HttpError("it switches to a protocol that was not asked for")
        length = None if status < 200 or status == 204 else fields.length()
        keeps_alive = fields.keeps_alive and not fields.has_two_lengths
        return cls(
            status, head.reason, fields.kept, length, keeps_alive, fields.values, _body(length)
        )

    def header(self, name: bytes) -> bytes:
        return self.received.get(name, b"")

    def has_body(self, request: Request) -> bool:
        return self.status >= 200 and self.status not in (204, 304) and request.method != b"HEAD"

    def encode(self) -> bytes:
        start = b"HTTP/1.1 %d %s\r\n" % (self.status, self.reason)
        closing = b"" if self.keeps_alive or self.status < 200 else _CLOSE
        return _encoded(
            start, self.headers, self.length, _WEBSOCKET if self.status == 101 else closing
        )


_CLOSE = b"Connection: close\r\n"
_WEBSOCKET = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"


def _encoded(start: bytes, headers: list[Header], length: int | None, ours: bytes) -> bytes:
    if length == CHUNKED:
        ours += b"Transfer-Encoding: chunked\r\n"
    elif length is not None:
        ours += b"Content-Length: %d\r\n" % length
    return b"".join([start, *[b"%s: %s\r\n" % header for header in headers], ours, b"\r\n"])


def without_forwarded(headers: list[Header]) -> list[Header]:
    # WSGI reads an underscore as a dash.
    return [h for h in headers if not h[0].lower().replace(b"_", b"-").startswith(_FORWARDED)]


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data) if data else b""


def last_chunk(trailers: list[Header]) -> bytes:
    return _encoded(b"0\r\n", _Fields(trailers).kept, None, b"")
