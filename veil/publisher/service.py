"""Run a gateway or a remote browser until it is stopped, with its root on the blinding server."""

import asyncio
import socket
from dataclasses import dataclass
from pathlib import Path

import uvloop

from hushkit.common.console.messages import note, warn
from hushkit.common.errors import UsageError
from hushkit.common.net.address import Address, open_listener
from hushkit.common.net.lifecycle import run_until_stopped
from hushkit.common.net.serving import serving
from hushkit.common.net.tls import ServerTls
from hushkit.veil.compiler.site import Site
from hushkit.veil.publisher.client import publish
from hushkit.veil.publisher.dynamic import DynamicSite, Plan
from hushkit.veil.publisher.static_host import served_origin


@dataclass(frozen=True)
class Registration:
    key: Path
    server: str
    tls_ca: Path | None
    allow_telling_server: bool

    def publish(self, site: Site) -> None:
        done = publish(
            site,
            key=self.key,
            server=self.server,
            tls_ca=self.tls_ca,
            allow_telling_server=self.allow_telling_server,
        )
        for warning in done.warnings:
            warn(warning)
        note(f"registered {site.name} with {self.server}")


def run_service(
    source: str,
    plan: Plan,
    registration: Registration,
    listen: str,
    tls: ServerTls | None,
    public_url: str | None,
) -> None:
    address = Address.parse(listen)
    if public_url is None and address.host in ("0.0.0.0", "::"):
        raise UsageError(
            f"the blinding server cannot connect to {address}",
            hint="Pass --public-url with the origin at which it reaches this service.",
        )

    async def run(dynamic: DynamicSite, listener: socket.socket) -> None:
        async with serving(dynamic.application(), listener, tls) as url:
            await asyncio.to_thread(registration.publish, dynamic.site(public_url or url))
            await run_until_stopped(url, [tls.reload] if tls else [])

    with (
        served_origin(source) as origin,
        open_listener(address, encrypted=tls is not None) as listener,
    ):
        dynamic = DynamicSite(origin, plan)
        dynamic.warn_if_down()
        uvloop.run(run(dynamic, listener))
