"""HTTP/1.1 heads and chunk lines (RFC 9112), without I/O.

Nothing is passed on as it came. Parsing takes the framing and the hop-by-hop fields out of a
head, and encoding writes ours, so the next reader cannot see a message end elsewhere than we did.
h11 would do as much, for a third of all the time that Riverbed may add to a request.
"""

import re
from dataclasses import dataclass
from typing import Self

Header = tuple[bytes, bytes]

MAX_HEAD_BYTES = 256 * 1024
HEAD_ENDS = (b"\n\r\n", b"\n\n")
# A `length` is a number of bytes, this, or None if the head gives none.
CHUNKED = -1

_TOKEN = rb"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
_TEXT = rb"[^\0\n-\r]*"
_REQUEST_LINE = re.compile(rb"[\r\n]*(%s) ([!-~]+) HTTP/1\.(\d)\r?\n" % _TOKEN)
_STATUS_LINE = re.compile(rb"HTTP/1\.(\d) ([1-9]\d\d)(?: (%s))?\r?\n" % _TEXT)
_FIELD = re.compile(rb"(%s):(%s)\r?" % (_TOKEN, _TEXT))
_FOLD = re.compile(rb"(?<=[^\r\n])\r?\n[ \t]+")
_CHUNK_LINE = re.compile(rb"([0-9A-Fa-f]{1,20})[ \t]*(?:;%s)?\r\n" % _TEXT)
_OF_THIS_HOP = {
    *(b"connection", b"keep-alive", b"proxy-connection", b"te", b"upgrade", b"http2-settings"),
    *(b"proxy-authenticate", b"proxy-authentication-info", b"proxy-authorization"),
    *(b"content-length", b"transfer-encoding", b"host"),
}


class HttpError(Exception):
    """A message is malformed, ambiguous or cut short."""


class _Fields:
    """`kept` goes on to the next hop; `own` is the rest, by lower-case name."""

    def __init__(self, block: bytes) -> None:
        if b"\n " in block or b"\n\t" in block:
            block = _FOLD.sub(b" ", block)
        self.kept: list[Header] = []
        self.own: dict[bytes, list[bytes]] = {}
        for line in block.split(b"\n")[:-2]:
            if not (field := _FIELD.fullmatch(line)):
                raise HttpError("a header is malformed")
            name, value = field[1], field[2].strip(b" \t")
            if (lowered := name.lower()) in _OF_THIS_HOP:
                self.own.setdefault(lowered, []).append(value)
            else:
                self.kept.append((name, value))
        self.options = set(self.listed(b"connection"))
        if self.options - _OF_THIS_HOP:
            self.kept = [header for header in self.kept if header[0].lower() not in self.options]

    def listed(self, name: bytes) -> list[bytes]:
        if name not in self.own:
            return []
        return [item.strip(b" \t") for item in b",".join(self.own[name]).lower().split(b",")]

    def length(self, *, is_old: bool) -> int | None:
        if codings := self.listed(b"transfer-encoding"):
            if is_old or codings != [b"chunked"]:
                raise HttpError("the only transfer coding is chunked, in HTTP/1.1")
            return CHUNKED
        if not (lengths := self.listed(b"content-length")):
            return None
        if len(set(lengths)) > 1 or not lengths[0].isdigit() or len(lengths[0]) > 20:
            raise HttpError("Content-Length is not one number")
        return int(lengths[0])

    @property
    def has_two_lengths(self) -> bool:
        return b"transfer-encoding" in self.own and b"content-length" in self.own

    @property
    def is_websocket(self) -> bool:
        # After a switch to any other protocol, such as HTTP/2, we could confine no response.
        return self.listed(b"upgrade") == [b"websocket"]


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

    @classmethod
    def parse(cls, head: bytes) -> Self:
        if not (line := _REQUEST_LINE.match(head)):
            raise HttpError("the request line is malformed")
        fields, is_old = _Fields(head[line.end() :]), line[3] == b"0"
        hosts = fields.own.get(b"host", [b"localhost"] if is_old else [])
        if len(hosts) != 1:
            raise HttpError("a request has one Host")
        if fields.has_two_lengths:
            raise HttpError("it has both Content-Length and Transfer-Encoding")
        length, upgrades = fields.length(is_old=is_old), fields.is_websocket and not is_old
        keeps_alive = not (is_old or b"close" in fields.options)
        return cls(line[1], line[2], hosts[0], fields.kept, length, upgrades, is_old, keeps_alive)

    def encode(self) -> bytes:
        start = b"%s %s HTTP/1.1\r\nHost: %s\r\n" % (self.method, self.target, self.host)
        return _encoded(start, self.headers, self.length, _WEBSOCKET * self.is_websocket)


@dataclass(slots=True)
class Response:
    status: int
    reason: bytes
    headers: list[Header]
    length: int | None
    keeps_alive: bool

    @classmethod
    def parse(cls, head: bytes) -> Self:
        if not (line := _STATUS_LINE.match(head)):
            raise HttpError("the status line is malformed")
        fields, is_old, status = _Fields(head[line.end() :]), line[1] == b"0", int(line[2])
        if status == 101 and not fields.is_websocket:
            raise HttpError("it switches to an unknown protocol")
        length = None if status < 200 or status == 204 else fields.length(is_old=is_old)
        keeps_alive = not (is_old or b"close" in fields.options or fields.has_two_lengths)
        return cls(status, line[3] or b"", fields.kept, length, keeps_alive)

    def has_body(self, request: Request) -> bool:
        return self.status >= 200 and self.status not in (204, 304) and request.method != b"HEAD"

    def encode(self) -> bytes:
        start = b"HTTP/1.1 %d %s\r\n" % (self.status, self.reason)
        closing = b"" if self.keeps_alive or self.status < 200 else b"Connection: close\r\n"
        return _encoded(
            start, self.headers, self.length, _WEBSOCKET if self.status == 101 else closing
        )


_WEBSOCKET = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"


def _encoded(start: bytes, headers: list[Header], length: int | None, ours: bytes) -> bytes:
    if length == CHUNKED:
        ours += b"Transfer-Encoding: chunked\r\n"
    elif length is not None:
        ours += b"Content-Length: %d\r\n" % length
    return b"".join([start, *[b"%s: %s\r\n" % header for header in headers], ours, b"\r\n"])


def chunk_size(line: bytes) -> int:
    if not (match := _CHUNK_LINE.fullmatch(line)):
        raise HttpError("a chunk's size is malformed")
    return int(match[1], 16)


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def last_chunk(trailers: bytes = b"\r\n") -> bytes:
    """`trailers` runs up to and through the empty line."""
    return _encoded(b"0\r\n", _Fields(trailers).kept, None, b"")
