"""Carry out publishers' orders."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Mapping

import msgspec
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from hushkit.common.errors import PeerError
from hushkit.veil.formats import orders
from hushkit.veil.formats.orders import Answer, Order, Publish, Unpublish, Upload
from hushkit.veil.formats.root import MAX_ROOT_BYTES, Root
from hushkit.veil.server.store import Store

_ORDERS_AT_ONCE = 4
_SECONDS_TO_RECEIVE = 1800
_SECONDS_OF_SILENCE = 30


class Publishers:
    def __init__(
        self,
        store: Store,
        keys: Mapping[str, Ed25519PublicKey],
        on_published: Callable[[str], None],
        check_origins: Callable[[Root], None],
    ) -> None:
        self._store = store
        self._keys = keys
        self._on_published = on_published
        self._check_origins = check_origins
        self._server = store.key.public_key().public_bytes_raw()
        self._room = asyncio.Semaphore(_ORDERS_AT_ONCE)

    async def describe(self, _request: web.Request) -> web.Response:
        return _json(orders.ServerInfo(1, self._server))

    async def handle(self, request: web.Request) -> web.Response:
        async with self._room:
            try:
                signed = await _receive(request)
                order = await asyncio.to_thread(
                    orders.verify_order, signed, self._keys, self._server
                )
                answer = await asyncio.to_thread(self._carry_out, order, signed)
            except PeerError as error:
                return _json(Answer(refusal=error.message), status=403)
            except (OSError, sqlite3.Error) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                return _json(Answer(refusal=f"it could not store the order: {cause}"), status=507)
        if isinstance(order.action, Publish) and not answer.missing:
            self._on_published(order.name)
        return _json(answer)

    def _carry_out(self, order: Order, signed: bytes) -> Answer:
        action = order.action
        if isinstance(action, Publish):
            if len(signed) > MAX_ROOT_BYTES:
                raise PeerError("the root is larger than 32 MiB")
            self._check_origins(action.root)
            return Answer(missing=self._store.publish(action, signed))
        if isinstance(action, Upload):
            self._store.upload(order.name, action.objects)
        elif isinstance(action, Unpublish):
            self._store.unpublish(order.name, action.sequence)
        elif abs(action.time - time.time()) > orders.CLOCK_TOLERANCE_SECONDS:
            raise PeerError("the clocks of the publisher and the server are over an hour apart")
        else:
            return Answer(usage=self._store.usage(order.name))
        return Answer()


async def _receive(request: web.Request) -> bytes:
    received = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_TO_RECEIVE):
            while chunk := await asyncio.wait_for(request.content.readany(), _SECONDS_OF_SILENCE):
                received += chunk
                if len(received) > orders.MAX_ORDER_BYTES:
                    raise PeerError("the order is too large")
    except TimeoutError:
        raise PeerError("the order came too slowly") from None
    return bytes(received)


def _json(message: msgspec.Struct, status: int = 200) -> web.Response:
    headers = {"Cache-Control": "no-store", "Content-Type": "application/json"}
    return web.Response(status=status, body=msgspec.json.encode(message), headers=headers)
