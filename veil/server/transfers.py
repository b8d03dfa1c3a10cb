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
    if (request.content_length or 0) > limit:
        raise PeerError("the message is too large")
    stream = request.content
    try:
        if stream.is_eof() and request.content_length:
            return stream.read_nowait()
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
