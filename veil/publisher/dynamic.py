"""Dynamic sites: their roots, and the gateway or remote browser that a publisher runs for one."""

import asyncio
import socket
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_args
from urllib.parse import urlsplit

import uvloop
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from hushkit.common.console.messages import warn
from hushkit.common.errors import UsageError
from hushkit.common.net.address import Address, is_loopback, open_listener
from hushkit.common.net.serving import serving
from hushkit.common.net.tls import client_context
from hushkit.veil.audit.servers import plain_host
from hushkit.veil.compiler.intake import is_url
from hushkit.veil.compiler.site import Site, compile_site
from hushkit.veil.formats.forwarding import CALL_ROUTE
from hushkit.veil.formats.root import (
    MAX_DESCRIPTION,
    Live,
    LiveMode,
    Options,
    Root,
    Upstream,
    checked_name,
    origin_of,
)
from hushkit.veil.server.forwarding.forwarder import Forwarder
from hushkit.veil.server.forwarding.load import Load
from hushkit.veil.server.forwarding.origins import Origins, checked_origin

if TYPE_CHECKING:
    from hushkit.veil.publisher.remote.host import RemoteHost

_SCHEMES = ("http", "https")
_SECONDS_TO_CONNECT = 3


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How a dynamic site is to be served."""

    mode: LiveMode
    name: str
    include: Sequence[str] = ()
    no_mutate: Sequence[str] = ()
    downloads: bool = False
    description: str | None = None
    exit_links: Sequence[str] = ()
    tls_ca: Path | None = None
    max_visitors: int = 8
    warm: int = 2
    idle_seconds: float = 300


def _included(host: str) -> str:
    if "//" not in host:
        host = (
            f"{'http' if is_loopback(urlsplit(f'//{host}').hostname or '') else 'https'}://{host}"
        )
    return checked_origin(host)


class DynamicSite:
    """Its key lasts as long as the process, so a recording cannot be decrypted afterwards."""

    def __init__(self, origin: str, plan: Plan) -> None:
        if len(plan.description or "") > MAX_DESCRIPTION:
            raise UsageError(f"the description is longer than {MAX_DESCRIPTION} characters")
        name, origin = checked_name(plan.name), checked_origin(origin)
        twin = name.removeprefix("www.") if name.startswith("www.") else f"www.{name}"
        # An app behind TLS often takes its own scheme for the other one.
        aliases = [f"{s}://{h}" for h in (name, twin, urlsplit(origin).netloc) for s in _SCHEMES]
        self.origins = Origins(name, aliases, [origin, *map(_included, plan.include)])
        self.remote: RemoteHost | None = None
        self._plan = plan
        self._key = X25519PrivateKey.generate()

    def site(self, service: str | None = None) -> Site:
        """What to publish. `service` is where the blinding server reaches `application`."""
        plan, name = self._plan, self.origins.name
        options = Options(description=plan.description, live=Live(plan.mode))
        if plan.mode != "remote":
            options.downloads = plan.downloads
            options.aliases = self.origins.aliases
            options.exit_links = list(plan.exit_links)
        upstream = Upstream(self.origins.allowed, list(plan.no_mutate))
        if service is not None:
            options.live = Live(plan.mode, self._key.public_key().public_bytes_raw().hex())
            upstream = Upstream([checked_origin(service)])
        return Site(name, [], Root(1, name, options, {}, {}, {}, upstream), {})

    def warn_if_down(self) -> None:
        """Visits are never logged, so this is the publisher's one notice of a wrong port."""
        origin = self.origins.allowed[0]
        url = urlsplit(origin)
        place = (url.hostname, url.port or (443 if url.scheme == "https" else 80))
        try:
            socket.create_connection(place, _SECONDS_TO_CONNECT).close()
        except OSError as error:
            warn(f"cannot reach {origin}: {error.strerror or 'no answer'}. Is the app running?")

    def application(self) -> web.Application:
        return self._remote_browser() if self._plan.mode == "remote" else self._gateway()

    def _gateway(self) -> web.Application:
        forwarder = Forwarder(self._key, client_context(self._plan.tls_ca))
        load, no_mutate = Load(), list(self._plan.no_mutate)

        async def answer(request: web.Request) -> web.Response:
            forward = partial(forwarder.answer, request, self.origins, no_mutate)
            return await load.serve(request, forward)

        async def lifetime(_app: web.Application) -> AsyncIterator[None]:
            yield
            await forwarder.close()

        app = web.Application()
        app.router.add_post(CALL_ROUTE, answer)
        app.cleanup_ctx.append(lifetime)
        return app

    def _remote_browser(self) -> web.Application:
        # OpenCV is slow to import, and only frames need it.
        from hushkit.veil.publisher.remote.history import Bookmarks
        from hushkit.veil.publisher.remote.host import RemoteHost
        from hushkit.veil.publisher.remote.visit import Rules

        plan = self._plan
        exits = list(plan.exit_links)
        rules = Rules(self.origins, exits, plan.idle_seconds, Bookmarks(), plan.tls_ca)
        self.remote = RemoteHost(self._key, rules, plan.max_visitors, plan.warm)
        return self.remote.app


@contextmanager
def hosted(source: str | Path) -> Iterator[str]:
    """Yield a URL as it is, or that of a temporary web server for a folder."""
    if is_url(source):
        yield str(source)
    else:
        with plain_host(Path(source)) as address:
            yield f"http://{address}"


@contextmanager
def _in_background(
    application: Callable[[], web.Application],
) -> Iterator[tuple[str, asyncio.AbstractEventLoop]]:
    started: Future[tuple[str, asyncio.AbstractEventLoop]] = Future()
    stopped: Future[None] = Future()

    async def run() -> None:
        try:
            with open_listener(Address("127.0.0.1", 0), encrypted=False) as listener:
                async with serving(application(), listener) as url:
                    started.set_result((url, asyncio.get_running_loop()))
                    await asyncio.wrap_future(stopped)
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = threading.Thread(target=lambda: uvloop.run(run()))
    thread.start()
    try:
        yield started.result()
    finally:
        stopped.set_result(None)
        thread.join()


@dataclass(frozen=True)
class Trial:
    site: Site
    remote: "RemoteHost | None" = None
    loop: asyncio.AbstractEventLoop | None = None


@contextmanager
def trial(
    source: str | Path, mode: str, *, feedback: str | Path | None, cache: bool, **options: Any
) -> Iterator[Trial]:
    """For a preview or an audit: compile the site, or run on loopback what its mode needs."""
    if mode == "static":
        yield Trial(compile_site(source, feedback=feedback, cache=cache, **options))
        return
    if mode not in get_args(LiveMode):
        raise UsageError(f"there is no mode {mode!r}", hint="Try forward, gateway or remote.")
    if feedback or cache:
        raise UsageError("feedback and caching are for static sites")
    patterns = options.pop("no_mutate", ())
    patterns = [patterns] if isinstance(patterns, str) else list(patterns)
    plan = Plan(mode=cast(LiveMode, mode), no_mutate=patterns, **options)
    with ExitStack() as stack:
        dynamic = DynamicSite(origin_of(stack.enter_context(hosted(source))), plan)
        dynamic.warn_if_down()
        if plan.mode == "forward":
            yield Trial(dynamic.site())
        else:
            url, loop = stack.enter_context(_in_background(dynamic.application))
            yield Trial(dynamic.site(url), dynamic.remote, loop)
