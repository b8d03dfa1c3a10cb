"""Receive and send bodies so that a peer which stalls holds memory only for a while."""

import asyncio

from aiohttp import web
from aiohttp.http import HttpProcessingError

from hushkit.common.errors import PeerError

SECONDS_OF_SILENCE = 30
_SECONDS_TO_SEND = 1800
_PIECE_BYTES = 128 << 10
_SENT_AT_ONCE = 512 << 10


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
    request: web.Request, body: bytearray, headers: dict[str, str]
) -> web.StreamResponse:
    if len(body) <= _SENT_AT_ONCE:
        return web.Response(body=body, headers=headers)
    response = web.StreamResponse(headers=headers)
    response.content_length = len(body)
    view = memoryview(body)
    try:
        async with asyncio.timeout(_SECONDS_TO_SEND):
            await response.prepare(request)
            for start in range(0, len(body), _PIECE_BYTES):
                async with asyncio.timeout(SECONDS_OF_SILENCE):
                    await response.write(view[start : start + _PIECE_BYTES])
    except OSError:
        if request.transport:
            request.transport.abort()
    return response
