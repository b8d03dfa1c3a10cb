"""Put a server or a standalone attestation daemon together, and take it apart again."""

import asyncio
import hashlib
import json
import resource
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from hushkit.common.console.messages import note, warn
from hushkit.common.crypto.keys import load_or_create_key, public_bytes
from hushkit.common.errors import Error, UsageError
from hushkit.common.net.address import bound_address, open_listener
from hushkit.common.net.sockets import accepting
from hushkit.common.net.tls import ServerTls
from hushkit.riverbed.link.dialer import Dialer
from hushkit.riverbed.protocol.evidence import Configuration
from hushkit.riverbed.server.admin import admin_listener, attend_admin
from hushkit.riverbed.server.attester.attester import open_attester
from hushkit.riverbed.server.attester.settings import AttesterSettings
from hushkit.riverbed.server.backup_keys import place_keys
from hushkit.riverbed.server.dispatch import Dispatcher, NoDispatcher
from hushkit.riverbed.server.frontend import Frontend, InnerTls
from hushkit.riverbed.server.host import Host
from hushkit.riverbed.server.housekeeping import Housekeeper, keep_schedule
from hushkit.riverbed.server.metrics import attend_metrics
from hushkit.riverbed.server.registry import Registry
from hushkit.riverbed.server.reports import Reports
from hushkit.riverbed.server.sandbox.backend import Backend
from hushkit.riverbed.server.sandbox.bubblewrap import Bubblewrap
from hushkit.riverbed.server.sandbox.control import Sandbox
from hushkit.riverbed.server.sandbox.layers import Layer
from hushkit.riverbed.server.sandbox.view import View
from hushkit.riverbed.server.settings import BackendName, Settings
from hushkit.riverbed.server.state import holding, swaps_in_the_clear
from hushkit.riverbed.server.store import Store

_FENCE_HINT = (
    "Universes need Linux 5.11 or later; user namespaces (on Ubuntu 24.04, sysctl "
    "kernel.apparmor_restrict_unprivileged_userns=0); and overlays: --state must lie on a file "
    "system such as ext4, XFS or Btrfs."
)


@asynccontextmanager
async def running_server(
    settings: Settings,
    tls: ServerTls | None,
    listener: socket.socket,
    smtp_listener: socket.socket | None = None,
) -> AsyncIterator[None]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # A core dump would write user data to the disk, from outside the fence.
    # Where dumps are piped to a program, only a limit of exactly 1 prevents them.
    most = 1 if resource.getrlimit(resource.RLIMIT_CORE)[1] else 0
    resource.setrlimit(resource.RLIMIT_CORE, (most, most))
    async with AsyncExitStack() as stack:
        scratch = stack.enter_context(holding(settings.state))
        place_keys(settings.state, settings.backup_keys)
        backend = stack.enter_context(closing(_backend(settings, scratch)))
        view = View(settings, scratch, backend.user)
        key = load_or_create_key(settings.state / "server.key")
        store = _open_store(settings.state)
        stack.push_async_callback(store.close)
        dialer, reports = Dialer(settings.tls_ca), Reports(settings)
        stack.push_async_callback(dialer.close)
        stack.push_async_callback(reports.close)
        host = Host(settings, scratch, key, store, backend, view, dialer, reports)
        await _try_fence(host)
        if swaps_in_the_clear():
            warn(
                "this machine swaps to an unencrypted disk, so a server takes no policy without "
                "PERSISTENT-STORAGE. Encrypt the swap, turn it off, or set MemorySwapMax=0."
            )
        app = _measure_app(settings, view) if settings.attest_app else None
        configuration = Configuration(public_bytes(key), str(settings.backend), app)
        programs = [*backend.programs, view.interpreter.executable]
        attester = stack.enter_context(
            open_attester(
                replace(settings.attester, writable=[view.folder]),
                settings.state,
                scratch,
                configuration,
                programs,
            )
        )
        host.stack.update(attester.stack)
        inner = InnerTls(scratch)
        registry = Registry(host)
        stack.push_async_callback(registry.close)
        await registry.recover()
        dispatcher = Dispatcher(registry, tls, inner.key)
        registry.tasks.start(Housekeeper(registry).run())
        registry.tasks.start(registry.spares.keep_ready())
        registry.tasks.start(dispatcher.orders.retry())
        for job in settings.app.schedule:
            registry.tasks.start(keep_schedule(registry, *job))
        if settings.metrics:
            metrics = open_listener(settings.metrics, encrypted=False)
            note(f"metrics at http://{bound_address(metrics)}/metrics")
            attend = partial(attend_metrics, lambda: (u.state for u in registry.universes.values()))
            await stack.enter_async_context(accepting(metrics, attend))
        front = Frontend(attester, inner, tls, dispatcher, trust_forwarded=settings.trust_forwarded)
        stack.callback((settings.state / "admin.sock").unlink, missing_ok=True)
        admin = stack.enter_context(admin_listener(settings.state))
        await stack.enter_async_context(accepting(admin, partial(attend_admin, dispatcher)))
        await stack.enter_async_context(accepting(listener, front.attend_http))
        if smtp_listener:
            await stack.enter_async_context(accepting(smtp_listener, front.attend_smtp))
        yield


@asynccontextmanager
async def running_daemon(
    settings: AttesterSettings, state: Path, tls: ServerTls | None, listener: socket.socket
) -> AsyncIterator[None]:
    with (
        holding(state) as scratch,
        open_attester(settings, state, scratch, Configuration()) as attester,
    ):
        front = Frontend(attester, InnerTls(scratch), tls, NoDispatcher())
        async with accepting(listener, front.attend_http):
            yield


def _open_store(state: Path) -> Store:
    # A layer without a record is taken for a leftover, and erased.
    if not (state / "riverbed.db").exists() and any(state.glob("universes/*/entered")):
        raise UsageError(f"{state} has universes but no riverbed.db", hint="Restore that file.")
    return Store(state / "riverbed.db")


def _backend(settings: Settings, scratch: Path) -> Backend:
    if settings.backend is BackendName.DOCKER:
        from hushkit.riverbed.server.sandbox.containers import Docker

        return Docker(settings.state, settings.limits.memory)
    return Bubblewrap(scratch, settings.limits.memory)


class _Unheard:
    def on_output(self, text: bytes) -> None:
        """The sandbox keeps the last lines, which is enough here."""

    def on_name_server(self, names: socket.socket) -> None:
        names.close()

    def on_connect(self, call: str, host: str, port: int, mark: int) -> None:
        """Nothing that connects is run."""

    def on_killed(self, role: str) -> None:
        """Nothing is asked to stop."""


async def _try_fence(host: Host) -> None:
    """Run the app's interpreter in a sandbox, so that a bad machine shows now and not to a user."""
    layer = Layer(host.settings.state / "universes" / "trial")
    layer.erase()
    layer.create()
    sandbox = Sandbox(_Unheard())
    try:
        async with asyncio.timeout(host.settings.limits.start_timeout + 60):
            await sandbox.launch(host.backend, host.view, layer, host.scratch)
            sandbox.send("environment", *map("=".join, host.view.environment.items()))
            if status := await sandbox.run(host.view.interpreter.executable, "-S", "-c", ""):
                raise Error(f"the app's interpreter ended with status {status}")
    except Error as error:
        output = sandbox.recent_output.decode(errors="replace").strip()
        cause = error.hint or output or sandbox.complaints or error.message
        raise UsageError(f"cannot run a universe here: {cause}", hint=_FENCE_HINT) from None
    finally:
        await sandbox.stop()
        layer.erase()


def _measure_app(settings: Settings, view: View) -> str:
    """The app's files, its libraries beyond the standard one, and how it is started."""
    app = settings.app
    start = [app.command[1:], app.first_start, app.companions, sorted(app.environment.items())]
    return hashlib.sha256(json.dumps([view.measured, start]).encode()).hexdigest()
