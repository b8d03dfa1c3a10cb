"""Serve an aiohttp application under the rules that all HTTP services share."""

import logging
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

import uvloop
from aiohttp import web

from hushkit.common.net.address import Address, bound_address, open_listener
from hushkit.common.net.lifecycle import run_until_stopped
from hushkit.common.net.tls import ServerTls

DRAIN_SECONDS = 3.0
# Until a request's head is whole. Longer than reverse proxies usually keep an idle connection.
IDLE_SECONDS = 120.0


def _without_request_data(record: logging.LogRecord) -> bool:
    """Keep an exception's type and place, and drop its text: that may quote a request."""
    if record.exc_info and record.exc_info[0]:
        kind, _, trace = record.exc_info
        while trace and trace.tb_next:
            trace = trace.tb_next
        place = f" at {trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}" if trace else ""
        record.msg, record.args, record.exc_info = (
            f"request failed: {kind.__name__}{place}",
            (),
            None,
        )
    return True


_logger = logging.getLogger("hushkit.http")
_logger.addFilter(_without_request_data)


async def _healthz(_request: web.Request) -> web.Response:
    return web.Response(text="ok\n", headers={"Cache-Control": "no-store"})


@asynccontextmanager
async def serving(
    app: web.Application, listener: socket.socket, tls: ServerTls | None = None
) -> AsyncIterator[str]:
    """Serve `app` and `/healthz` for the length of the block, and yield the URL."""
    app.router.add_get("/healthz", _healthz)
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=_logger,
        shutdown_timeout=DRAIN_SECONDS,
        keepalive_timeout=IDLE_SECONDS,
    )
    await runner.setup()
    try:
        context = tls.context if tls else None
        await web.SockSite(runner, listener, ssl_context=context, backlog=1024).start()
        yield f"{'https' if tls else 'http'}://{bound_address(listener)}"
    finally:
        await runner.cleanup()


def serve(
    app: web.Application,
    address: Address,
    tls: ServerTls | None = None,
    *,
    reloads: Sequence[Callable[[], None]] = (),
) -> None:
    """Serve until SIGTERM or SIGINT. SIGHUP reloads the certificate and calls `reloads`."""

    async def run(listener: socket.socket) -> None:
        async with serving(app, listener, tls) as url:
            await run_until_stopped(url, [tls.reload, *reloads] if tls else reloads)

    with open_listener(address, encrypted=tls is not None) as listener:
        uvloop.run(run(listener))
