"""Sealed calls and replies as the bodies of HTTP messages."""

import asyncio

import aiohttp
from aiohttp import web

from hushkit.veil.formats import forwarding
from hushkit.veil.server.forwarding.origins import NoAnswerError

UNCACHED = {"Cache-Control": "no-store", "Content-Type": "application/octet-stream"}
_SECONDS_TO_RECEIVE = 600


async def read_at_most(stream: aiohttp.StreamReader, limit: int) -> bytes:
    received = bytearray()
    async for chunk in stream.iter_any():
        received += chunk
        if len(received) > limit:
            raise NoAnswerError("too large")
    return bytes(received)


def refusal(status: int) -> web.Response:
    return web.Response(status=status, headers=UNCACHED)


async def receive_call(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(_SECONDS_TO_RECEIVE):
            return await read_at_most(request.content, forwarding.MAX_CALL_BYTES)
    except NoAnswerError:
        size = forwarding.MAX_CALL_BYTES
        raise web.HTTPRequestEntityTooLarge(size, size + 1) from None
    except TimeoutError:
        raise web.HTTPRequestTimeout() from None
