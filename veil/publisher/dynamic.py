"""Dynamic sites: their roots, and the gateway or remote browser that a publisher runs for one."""

import socket
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from hushkit.common.console.messages import warn
from hushkit.common.errors import UsageError
from hushkit.common.net.address import is_loopback
from hushkit.common.net.tls import client_context
from hushkit.veil.compiler.site import Site
from hushkit.veil.formats.forwarding import CALL_ROUTE, MAX_CALL_BYTES
from hushkit.veil.formats.root import (
    MAX_DESCRIPTION,
    Live,
    LiveMode,
    Options,
    Root,
    Upstream,
    checked_exit_link,
    checked_name,
)
from hushkit.veil.forwarding.admission import Load
from hushkit.veil.forwarding.forwarder import Forwarder
from hushkit.veil.forwarding.origins import Origins, checked_origin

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
        self._exits = [checked_exit_link(link) for link in plan.exit_links]
        self._key = X25519PrivateKey.generate()

    def site(self, service: str | None = None) -> Site:
        """What to publish. `service` is where the blinding server reaches `application`."""
        plan, name = self._plan, self.origins.name
        options = Options(description=plan.description, live=Live(plan.mode))
        if plan.mode != "remote":
            options.downloads = plan.downloads
            options.aliases = self.origins.aliases
            options.exit_links = self._exits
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

        app = web.Application(client_max_size=MAX_CALL_BYTES)
        app.router.add_post(CALL_ROUTE, answer)
        app.cleanup_ctx.append(lifetime)
        return app

    def _remote_browser(self) -> web.Application:
        # OpenCV is slow to import, and only frames need it.
        from hushkit.veil.publisher.remote.history import Bookmarks
        from hushkit.veil.publisher.remote.host import RemoteHost
        from hushkit.veil.publisher.remote.visit import Rules

        plan = self._plan
        rules = Rules(self.origins, self._exits, plan.idle_seconds, Bookmarks(), plan.tls_ca)
        self.remote = RemoteHost(self._key, rules, plan.max_visitors, plan.warm)
        return self.remote.app
