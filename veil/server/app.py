"""One worker of the blinding server: its routes and its background work."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Coroutine
from functools import partial
from pathlib import Path

import msgspec
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from hushkit.common.console.messages import note, report_error, warn
from hushkit.common.errors import Error, UsageError
from hushkit.common.net.tls import client_context
from hushkit.common.storage.bucket import StoreError
from hushkit.veil.browser.documents import (
    ShellSettings,
    cage_document,
    shell_document,
)
from hushkit.veil.browser.languages import choose_language
from hushkit.veil.formats import orders
from hushkit.veil.formats.forwarding import MAX_CALL_BYTES
from hushkit.veil.formats.root import checked_name
from hushkit.veil.server.catalog import Catalog
from hushkit.veil.server.documents import Documents
from hushkit.veil.server.dynamic import Forwarding
from hushkit.veil.server.mailboxes import Mailboxes
from hushkit.veil.server.metrics import Metrics
from hushkit.veil.server.padding import Level
from hushkit.veil.server.pools import Pools
from hushkit.veil.server.publishers import Publishers
from hushkit.veil.server.registry import Registry
from hushkit.veil.server.replies import Replies
from hushkit.veil.server.storage.state import open_store
from hushkit.veil.server.storage.store import Store
from hushkit.veil.server.visitors import Visitors

IDLE_LOCK_SECONDS = 600
EXIT_URL = "about:blank"
_SECONDS_BETWEEN_POLLS = 1.0


class Settings(msgspec.Struct, kw_only=True):
    state: str
    """A folder, or the URL of a bucket."""
    store_key: str | None = None
    publishers: dict[str, str]
    """The file of each name's public key."""
    publishers_folder: str | None = None
    """It holds `NAME.pub` for further names."""
    keep: list[str] = []
    """The sites to keep of a copy whose later history is unknown."""
    origins: dict[str, list[str]] = {}
    """Where each name's visitors may be forwarded."""
    providers: list[str] = []
    """The origins at which pages may make private lookups."""
    metrics_from: list[str] = []
    watch: bool = False
    """Open shells reload when their site changes: for previews."""
    padding: Level = "standard"
    idle_lock: float = IDLE_LOCK_SECONDS
    exit_url: str = EXIT_URL
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_ca: str | None = None

    def open_store(self) -> Store:
        return self.open_other(self.state, X25519PrivateKey.generate())

    def open_other(self, state: str, create: X25519PrivateKey | None = None) -> Store:
        key, authority = (Path(file) if file else None for file in (self.store_key, self.tls_ca))
        return open_store(state, key, authority, create=create)

    def key_files(self) -> dict[str, str]:
        if self.publishers_folder is None:
            return self.publishers
        if not (folder := Path(self.publishers_folder)).is_dir():
            raise UsageError(f"{folder} is not a folder", hint="Put each key there as NAME.pub.")
        files = sorted(folder.glob("[!.]*.pub"))
        return {checked_name(file.stem): str(file) for file in files} | self.publishers


class Worker:
    """Make it inside the event loop that will serve `app`."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._store = store
        self._registry = Registry(store, settings.key_files)
        self._pools = Pools(store, self._registry)
        catalog = Catalog(store, self._registry)
        self._replies = Replies(catalog, self._pools, settings.padding)
        self._visitors = Visitors(store.key, catalog, self._pools, self._replies, Mailboxes(store))
        tls = client_context(Path(settings.tls_ca) if settings.tls_ca else None)
        forwarding = Forwarding(store.key, catalog, settings.origins, tls, self._visitors.counts)
        self._tasks: set[asyncio.Task[None]] = set()
        publishers = Publishers(store, self._registry, self._prepare, forwarding.check)
        public_key = store.key.public_key().public_bytes_raw()
        fixed = ShellSettings(
            public_key.hex(),
            settings.idle_lock,
            settings.exit_url,
            watch=settings.watch,
            decoys=settings.padding == "strong",
            providers=settings.providers,
        )
        shells = Documents(partial(shell_document, fixed), choose_language)
        # Each route has its own limit. Up to this size, a slow upload counts as memory held.
        self.app = web.Application(client_max_size=MAX_CALL_BYTES)
        self.app.cleanup_ctx.append(self._background)
        forwarding.add_to(self.app)
        self.app.add_routes(
            [
                web.post("/v1/b", self._visitors.handle),
                web.get("/v1/b/{name}", self._visitors.handle),
                web.get("/", shells.handle),
                web.get("/v1/cage", Documents(lambda _: cage_document()).handle),
                web.get("/metrics", Metrics(store, settings.metrics_from).handle),
                web.post("/v1/erase", _erase),
                web.get(orders.INFO_ROUTE, publishers.describe),
                web.post(orders.ROUTE, publishers.handle),
            ]
        )
        if settings.watch:
            self.app.router.add_get("/v1/revision", self._revision)

    async def _revision(self, _request: web.Request) -> web.Response:
        newest = max((sequence for sequence, _ in self._store.published().values()), default=0)
        return web.Response(text=str(newest), headers={"Cache-Control": "no-store"})

    def reload_keys(self) -> None:
        async def reload() -> None:
            try:
                await asyncio.to_thread(self._registry.reload)
            except Error as error:
                report_error(error)

        self._start(reload())

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _prepare(self, name: str) -> None:
        self._start(self._replies.prepare(name))

    async def _background(self, _app: web.Application) -> AsyncIterator[None]:
        self._start(self._keep_accounts())
        self._start(self._follow_store())
        yield
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._pools.close()
        await self._save_accounts()

    async def _follow_store(self) -> None:
        """Prepare each site that is new to this worker, and say when the store comes and goes."""
        prepared: dict[str, tuple[int, str | None]] = {}
        failure = None
        while True:
            before, prepared = prepared, self._store.published()
            for name, _ in prepared.items() - before.items():
                self._prepare(name)
            await asyncio.sleep(_SECONDS_BETWEEN_POLLS)
            try:
                await asyncio.to_thread(self._store.refresh)
            except StoreError as error:
                if error.message != failure:
                    warn(f"serving only what is in memory: {error}")
                failure = error.message
            else:
                if failure:
                    note("the store answers again")
                failure = None

    async def _keep_accounts(self) -> None:
        while True:
            await asyncio.sleep(self._store.accounting_seconds)
            await self._save_accounts()

    async def _save_accounts(self) -> None:
        unsaved = self._visitors.counts
        counts = dict(unsaved)
        unsaved.clear()
        try:
            if counts:
                await asyncio.to_thread(self._store.account, counts)
        except (sqlite3.Error, StoreError):
            # A full disk or a lost store must not stop the serving of sites.
            for name, count in counts.items():
                unsaved[name] = [a + b for a, b in zip(unsaved[name], count, strict=True)]


async def _erase(request: web.Request) -> web.Response:
    # Another site's form must not be able to wipe a visitor's key.
    if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        return web.Response(status=403)
    headers = {"Clear-Site-Data": '"cache", "cookies", "storage"', "Cache-Control": "no-store"}
    return web.Response(status=204, headers=headers)
