"""Read HTTP/1 heads and bodies with h11, one message at a time."""

import h11

Header = tuple[bytes, bytes]

MAX_HEAD_BYTES = 256 * 1024
_ASKING = h11.Request(method="GET", target="/", headers=[("Host", "app"), ("Upgrade", "any")])


class HttpError(Exception):
    """A message is malformed, ambiguous or cut short."""


def request_head(data: bytes) -> h11.Request:
    head = _event(_fed(h11.Connection(h11.SERVER, MAX_HEAD_BYTES), data))
    if not isinstance(head, h11.Request):
        raise HttpError("its head is unfinished")
    return head


def response_head(data: bytes) -> h11.Response | h11.InformationalResponse:
    head = _event(_fed(_client(), data))
    if not isinstance(head, h11.Response | h11.InformationalResponse):
        raise HttpError("its head is unfinished")
    return head


def _client() -> h11.Connection:
    client = h11.Connection(h11.CLIENT, MAX_HEAD_BYTES)
    client.send(_ASKING)
    return client


def _fed(connection: h11.Connection, data: bytes) -> h11.Connection:
    connection.receive_data(data)
    return connection


def _event(connection: h11.Connection) -> object:
    try:
        return connection.next_event()
    except h11.ProtocolError as error:
        # What follows the colon quotes the message.
        raise HttpError(str(error).partition(":")[0]) from None


class CountedBody:
    """Of `length` bytes, or with None, of all up to the end of the connection."""

    def __init__(self, length: int | None) -> None:
        self._missing = length
        self.left_over = b""

    def take(self, data: bytes) -> tuple[bytes, list[Header] | None]:
        """Take the next bytes, or none at the end. Return content and, once whole, trailers."""
        if self._missing is None:
            return data, None if data else []
        if not data:
            raise HttpError("the body is cut short")
        content, self.left_over = data[: self._missing], data[self._missing :]
        self._missing -= len(content)
        return content, None if self._missing else []


class ChunkedBody:
    def __init__(self) -> None:
        self._h11 = _fed(_client(), b"HTTP/1.1 200 \r\nTransfer-Encoding: chunked\r\n\r\n")
        self._h11.next_event()

    def take(self, data: bytes) -> tuple[bytes, list[Header] | None]:
        self._h11.receive_data(data)
        pieces = []
        while isinstance(event := _event(self._h11), h11.Data):
            pieces.append(event.data)
        is_whole = isinstance(event, h11.EndOfMessage)
        return b"".join(pieces), event.headers.raw_items() if is_whole else None  # type: ignore[attr-defined]

    @property
    def left_over(self) -> bytes:
        return self._h11.trailing_data[0]
