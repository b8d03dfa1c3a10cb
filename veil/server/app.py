"""One worker of the blinding server: its routes and its background work."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from hushkit.common.net.tls import client_context
from hushkit.veil.browser.documents import Document, cage_document, shell_document
from hushkit.veil.formats import orders
from hushkit.veil.formats.keys import load_public_key
from hushkit.veil.formats.visits import MAX_REQUEST_BYTES
from hushkit.veil.server.catalog import Catalog
from hushkit.veil.server.forwarding.routes import Forwarding
from hushkit.veil.server.pools import Pools
from hushkit.veil.server.publishers import Publishers
from hushkit.veil.server.store import Store
from hushkit.veil.server.visitors import Visitors

IDLE_LOCK_SECONDS = 600
EXIT_URL = "about:blank"
_ACCOUNTING_SECONDS = 1.0


class Settings(msgspec.Struct, kw_only=True):
    state: str
    publishers: dict[str, str]
    """The file of each name's public key."""
    origins: dict[str, list[str]] = {}
    """Where each name's visitors may be forwarded."""
    idle_lock: float = IDLE_LOCK_SECONDS
    exit_url: str = EXIT_URL
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_ca: str | None = None


class Worker:
    """Make it inside the event loop that will serve `app`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._keys: dict[str, Ed25519PublicKey] = {}
        self.reload_keys()
        self._store = store = Store(Path(settings.state))
        self._pools = Pools(store)
        catalog = Catalog(store, self._keys)
        self._visitors = Visitors(store.key, catalog, self._pools)
        tls = client_context(Path(settings.tls_ca) if settings.tls_ca else None)
        forwarding = Forwarding(store.key, catalog, settings.origins, tls, self._visitors.counts)
        self._tasks: set[asyncio.Task[None]] = set()
        publishers = Publishers(store, self._keys, self._prepare, forwarding.check)
        public_key = store.key.public_key().public_bytes_raw()
        shell = shell_document(public_key, settings.idle_lock, settings.exit_url)
        self.app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        self.app.cleanup_ctx.append(self._background)
        forwarding.add_to(self.app)
        self.app.add_routes(
            [
                web.post("/v1/b", self._visitors.handle),
                web.get("/v1/b/{name}", self._visitors.handle),
                web.get("/", _serving(shell)),
                web.get("/v1/cage", _serving(cage_document())),
                web.post("/v1/erase", _erase),
                web.get(orders.INFO_ROUTE, publishers.describe),
                web.post(orders.ROUTE, publishers.handle),
            ]
        )

    def reload_keys(self) -> None:
        files = self._settings.publishers
        self._keys.update({name: load_public_key(Path(file)) for name, file in files.items()})

    def _prepare(self, name: str) -> None:
        task = asyncio.create_task(self._visitors.prepare(name))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _background(self, _app: web.Application) -> AsyncIterator[None]:
        self._tasks.add(asyncio.create_task(self._keep_accounts()))
        for name in self._keys:
            self._prepare(name)
        yield
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._pools.close()
        await self._save_accounts()

    async def _keep_accounts(self) -> None:
        while True:
            await asyncio.sleep(_ACCOUNTING_SECONDS)
            await self._save_accounts()

    async def _save_accounts(self) -> None:
        counts = dict(self._visitors.counts)
        self._visitors.counts.clear()
        if counts:
            # A full disk must not stop the serving of sites.
            with suppress(sqlite3.Error):
                await asyncio.to_thread(self._store.account, counts)


def _serving(document: Document) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(_request: web.Request) -> web.Response:
        return web.Response(body=document.body, headers=document.headers)

    return handle


async def _erase(request: web.Request) -> web.Response:
    # Another site's form must not be able to wipe a visitor's key.
    if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        return web.Response(status=403)
    headers = {"Clear-Site-Data": '"cache", "cookies", "storage"', "Cache-Control": "no-store"}
    return web.Response(status=204, headers=headers)
