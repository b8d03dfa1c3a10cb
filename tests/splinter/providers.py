"""The real provider service on real sockets, in this process, which saves its start-up."""

import asyncio
import threading
from contextlib import AsyncExitStack, contextmanager

from aiohttp import web

from hushkit.common.net.address import Address, open_listener
from hushkit.common.net.serving import serving
from hushkit.common.tables import ReadOptions
from hushkit.splinter.protocol.messages import LOOKUP_PATH
from hushkit.splinter.provider.limits import Limits
from hushkit.splinter.provider.service import Provider
from hushkit.splinter.provider.store import Store


class Running:
    """Set `alter` to a function of a request's path and the answer, to make the provider lie."""

    def __init__(self, tables, limits, workers=None, observed=True, **options):
        self.tables = dict(tables)
        self.store = Store(self.tables, ReadOptions(), limits, workers=workers)
        self.app = Provider(self.store, **options).app
        if observed:  # which reads each request to its end
            self.app.middlewares.append(self._observe)
        self.requests = []
        self.sizes = []  # each path, with the size of its request and of its answer
        self.alter = None
        self.url = None

    @web.middleware
    async def _observe(self, request, handler):
        response = await handler(request)
        self.requests.append((request.path, await request.read()))
        if self.alter and response.status == 200:
            response.body = self.alter(request.path, response.body)
        self.sizes.append((request.path, len(await request.read()), len(response.body or b"")))
        return response

    def load(self, **tables):
        self.tables.update(tables)
        return self.store.reload()

    def alter_lookups(self, change):
        self.alter = lambda path, body: change(body) if path == LOOKUP_PATH else body


@contextmanager
def running(tables, count=2, *, workers=None, observed=True, origins=(), signatures=None, **limits):
    """The first provider runs on `workers`, if they are given."""
    limits = Limits(**{"threads": 2, "requests_per_second": 0, **limits})
    providers = [
        Running(
            tables,
            limits,
            None if place else workers,
            observed,
            origins=origins,
            signatures=signatures,
        )
        for place in range(count)
    ]
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    for provider in providers:
        listener = open_listener(Address("127.0.0.1", 0), encrypted=False)
        service = stack.enter_async_context(serving(provider.app, listener))
        provider.url = loop.run_until_complete(service)
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield providers
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def urls(providers):
    return [provider.url for provider in providers]
