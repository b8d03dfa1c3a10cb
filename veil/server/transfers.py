"""Receive and send bodies so that a peer which stalls holds memory only for a while."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from hushkit.common.errors import PeerError

SECONDS_OF_SILENCE = 30
_WRITE_BYTES = 64 << 10


async def receive(request: web.Request, limit: int, seconds: float) -> bytes:
    # All that comes here is encrypted or signed as it is, and inflating it has no bound.
    if "Content-Encoding" in request.headers:
        raise PeerError("the message may not be compressed")
    stream = request.content
    try:
        if stream.is_eof() and 0 < stream.total_bytes <= limit:
            return stream.read_nowait()
        if (request.content_length or 0) > limit:
            raise PeerError("the message is too large")
        received = bytearray()
        async with asyncio.timeout(seconds):
            while chunk := await asyncio.wait_for(stream.readany(), SECONDS_OF_SILENCE):
                received += chunk
                if len(received) > limit:
                    raise PeerError("the message is too large")
    except TimeoutError:
        raise PeerError("the message came too slowly") from None
    except (OSError, HttpProcessingError, web.RequestPayloadError):
        raise PeerError("the message was cut short") from None
    return bytes(received)


class Prepared(web.StreamResponse):
    """A small answer for a kept-alive HTTP/1.1 connection, written with its head in one piece.

    aiohttp takes longer to put a head together than Veil does to encrypt a page.
    """

    def __init__(self, request: web.Request, whole: bytearray) -> None:
        super().__init__(reason="OK")
        self._writer, self._whole = request.writer, whole

    @property
    def keep_alive(self) -> bool:
        return True

    async def prepare(self, request: web.BaseRequest) -> None:
        pass

    async def write_eof(self, data: bytes = b"") -> None:
        whole, self._whole = self._whole, bytearray()
        await self._writer.write_eof(whole)  # type: ignore[arg-type]


async def send(
    request: web.Request, size: int, pieces: Iterable[bytes], headers: Mapping[str, str], held: int
) -> web.StreamResponse:
    """`held` bytes stay in memory until the last piece has gone."""
    response = web.StreamResponse(headers=headers)
    response.content_length = size
    cast(Any, request.protocol).slot.hold(held + 2 * _WRITE_BYTES)
    with suppress(ConnectionError):
        await response.prepare(request)
        gathered = bytearray()
        for piece in pieces:
            gathered += piece
            if len(gathered) >= _WRITE_BYTES:
                await response.write(gathered)
                gathered = bytearray()
                # A fast reader never makes a write wait, and others must have their turn.
                await asyncio.sleep(0)
        await response.write_eof(gathered)  # type: ignore[arg-type]
    return response
