"""Messages on a byte stream: a four-byte big-endian length, then that many bytes."""

import asyncio
import struct
from typing import Protocol

from hushkit.common.errors import PeerError

_LENGTH = struct.Struct(">I")
_CLOSED = "the peer closed the connection before its message was complete"


class Stream(Protocol):
    """A socket, or whatever reads as one does."""

    def recv_into(self, buffer: memoryview, /) -> int: ...


def frame(message: bytes) -> bytes:
    return _LENGTH.pack(len(message)) + message


def receive_exactly(connection: Stream, size: int) -> bytearray:
    received = bytearray(size)
    missing = memoryview(received)
    while missing:
        count = connection.recv_into(missing)
        if count == 0:
            raise PeerError(_CLOSED)
        missing = missing[count:]
    return received


def receive_frame(connection: Stream, *, limit: int) -> bytes:
    size = _checked_size(bytes(receive_exactly(connection, _LENGTH.size)), limit)
    return bytes(receive_exactly(connection, size))


async def read_frame(reader: asyncio.StreamReader, *, limit: int) -> bytes:
    try:
        size = _checked_size(await reader.readexactly(_LENGTH.size), limit)
        return await reader.readexactly(size)
    except asyncio.IncompleteReadError:
        raise PeerError(_CLOSED) from None


def _checked_size(header: bytes, limit: int) -> int:
    size: int = _LENGTH.unpack(header)[0]
    if size > limit:
        raise PeerError(f"the peer announced a message of {size} bytes; the limit is {limit}")
    return size
