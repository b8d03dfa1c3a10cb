"""One copy of the app: its layer, its sandbox while it runs, and the policy that guards it."""

import asyncio
import re
import socket
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from hushkit.common.console.messages import note, warn
from hushkit.common.errors import Error
from hushkit.common.net.address import Address
from hushkit.riverbed.link.messages import Enter, RefusedError, Service
from hushkit.riverbed.link.streams import SocketStream, Stream, splice
from hushkit.riverbed.link.tickets import Claim, read_policy
from hushkit.riverbed.link.wire import Channel
from hushkit.riverbed.policy.model import Policy
from hushkit.riverbed.server.broker import Broker
from hushkit.riverbed.server.host import Host
from hushkit.riverbed.server.sandbox.control import Sandbox
from hushkit.riverbed.server.sandbox.layers import Layer
from hushkit.riverbed.server.store import Change, Record, Trail
from hushkit.riverbed.server.values import EXTRA_START_SECONDS, ValueTracking, can_track, outline
from hushkit.riverbed.tracking.launch import CLEAN_MARK, Flow

# The universe of requests that carry no policy.
OPEN = "open"
ENTERED, PREPARED = "entered", "prepared"
RESTART_SECONDS = 2
_SECONDS_TO_NOTICE_AN_END = 1
_PORT_CHECK_SECONDS = 3
_LONGEST_LINE = 1 << 16
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Universe:
    """Whoever starts, stops, changes, moves or erases it holds `turn`."""

    def __init__(
        self, host: Host, record: Record, make_room: Callable[["Universe"], Awaitable[None]]
    ) -> None:
        self.record = record
        self.turn = asyncio.Lock()
        self.sandbox: Sandbox | None = None
        self.erased = False
        self.busy = 0
        self.last_used = time.monotonic()
        # The freshest delegation, with which data goes on to next hops.
        self.claim: Claim | None = None
        self._host = host
        self._make_room = make_room
        self._broker = Broker(self)
        self._values: ValueTracking | None = None
        self._visits: set[Stream] = set()
        self._entered = self._full = False
        self._unfinished_line = b""
        self._failure: tuple[float, Error] | None = None

    @cached_property
    def policy(self) -> Policy | None:
        return read_policy(self.record.policy) if self.record.id != OPEN else None

    def layer_for(self, policy: Policy | None) -> Layer:
        on_disk = policy is None or policy.persistent_storage
        base = self._host.settings.state if on_disk else self._host.scratch
        return Layer(base / "universes" / self.record.id)

    @property
    def layer(self) -> Layer:
        return self.layer_for(self.policy)

    @property
    def in_ram(self) -> bool:
        return self.policy is not None and not self.policy.persistent_storage

    @property
    def is_shared(self) -> bool:
        return bool(self.policy and self.policy.aggregation) and (
            self.record.exchanged or self._host.store.member_count(self.record.id) > 1
        )

    def update(self, record: Record) -> None:
        """Take on a record that the store already holds."""
        self.record = record
        self.__dict__.pop("policy", None)

    def revise(self, change: Change, **fields: Any) -> None:
        self.check_current()
        record = replace(self.record, **fields)
        change.save(record)
        change.then(partial(self.update, record))

    def check_current(self, claim: Claim | None = None) -> None:
        if self.erased or (claim and claim.policy.digest != self.digest):
            raise RefusedError("the universe has just changed", hint="Try again.")

    async def note_exchange(self, trail: Trail | None = None) -> None:
        """Record durably that data is traded with another server; and where it goes, if it does."""
        store = self._host.store
        if not self.record.exchanged or (trail and trail not in store.trails(self.record.id)):
            async with store.changing() as change:
                self.revise(change, exchanged=True)
                if trail:
                    change.add_trail(self.record.id, trail)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        self.busy += 1
        try:
            yield
        finally:
            self.busy -= 1
            self.last_used = time.monotonic()

    async def connect(self, service: Service, claim: Claim | None) -> Stream:
        """Return a stream to the app, wherever it lives. Pass it to `carry`."""
        app = self._host.settings.app
        with self._in_use():
            async with self.turn:
                self.check_current(claim)
                if claim and self.record.home:
                    trail = trail_to(Address.parse(self.record.home), claim)
                    return await self._channel(claim, trail, claim.policy, service)
                port = app.port if service == "http" else app.smtp_port
                if port is None:
                    raise RefusedError("this server's app takes no mail", final=True)
                for _ in range(2):
                    sandbox = await self._running()
                    if claim and not self._entered:
                        await asyncio.to_thread(self.layer.mark, ENTERED)
                        self._entered = True
                        self._broker.cut()
                    with suppress(OSError):
                        return await sandbox.connect(port)
                    # An app that has just died is not yet known to have.
                    await asyncio.wait([sandbox.ended], timeout=_SECONDS_TO_NOTICE_AN_END)
                raise RefusedError("the app does not answer", hint="Try again.")

    async def carry(self, visitor: Stream, app: Stream) -> None:
        self._visits.add(app)
        try:
            with self._in_use(), closing(app):
                await splice(visitor, app)
        finally:
            self._visits.discard(app)

    @property
    def digest(self) -> str:
        return self.policy.digest if self.policy else ""

    def cut(self) -> None:
        """End every connection in and out."""
        self._broker.cut()
        for app in list(self._visits):
            app.cut() if isinstance(app, SocketStream) else app.close()

    async def _running(self) -> Sandbox:
        if self.sandbox and not self.sandbox.ended.done():
            self.sandbox.set_paused(False)
            return self.sandbox
        if self._failure and time.monotonic() - self._failure[0] < RESTART_SECONDS:
            raise self._failure[1]
        await self.stop()
        await self._make_room(self)
        self.sandbox = sandbox = Sandbox(self)
        try:
            self.layer.create()
            self._entered = self.layer.has(ENTERED)
            await self._start(sandbox)
        except BaseException as error:
            await self.stop(gently=False)
            if not isinstance(error, Error | OSError):
                raise
            self._failure = (time.monotonic(), await self._failed(sandbox, error))
            raise self._failure[1] from None
        sandbox.ended.add_done_callback(lambda _: self._crashed(sandbox))
        return sandbox

    async def _start(self, sandbox: Sandbox) -> None:
        host, app = self._host, self._host.settings.app
        self._release()
        self._broker = Broker(self)
        command = [str(host.view.interpreter.executable), *app.command[1:]]
        environment, seconds = host.view.environment, host.settings.limits.start_timeout
        values = self._values = await self._value_tracking()
        if values:
            command, environment = values.command, environment | values.environment
            seconds += EXTRA_START_SECONDS
        async with asyncio.timeout(seconds):
            extra = values.mounts if values else []
            await sandbox.launch(host.backend, host.view, self.layer, host.scratch, extra)
            sandbox.send("environment", *map("=".join, environment.items()))
            self._send_limits(sandbox)
            if app.first_start and not self.layer.has(PREPARED):
                sandbox.send("step", "run", "first-start command", "/bin/sh", "-c", app.first_start)
                sandbox.send("step", "announce", "prepared")
            for companion in app.companions:
                sandbox.send("step", "run", "companion", "/bin/sh", "-c", companion)
            for port in app.companion_ports:
                sandbox.send("step", "port", port)
            sandbox.send("step", "run", "app", *command)
            watching = asyncio.create_task(self._watch_ports(sandbox))
            try:
                await sandbox.wait_until_ready(app.ports)
            finally:
                watching.cancel()
        if values and not self._entered:
            await asyncio.to_thread(values.share_cache, self.layer)

    async def _watch_ports(self, sandbox: Sandbox) -> None:
        """Point out a wrong --app-port long before the start times out."""
        app = self._host.settings.app
        # A port's number is the app's choice, and so user data once any has entered.
        while self._host.settings.reveal or not self._entered:
            await asyncio.sleep(_PORT_CHECK_SECONDS)
            others = set(sandbox.listening) - {*app.ports, *app.companion_ports}
            if others and app.port not in sandbox.listening:
                warn(
                    f"universe {self.record.id} waits for port {app.port}, but listens on "
                    f"{', '.join(map(str, sorted(others)))}. If that is the app, pass --app-port."
                )
                return

    async def _value_tracking(self) -> ValueTracking | None:
        """Files written without the runtime bear no taint, so it cannot come in later."""
        wanted = self.policy is not None and can_track(self._host, self.policy)
        tracked = wanted and (self.record.tracked or not self._entered)
        if tracked != self.record.tracked:
            async with self._host.store.changing() as change:
                self.revise(change, tracked=tracked)
        if wanted and not tracked:
            until = "--state is new" if self._host.settings.reveal else "its user runs `forget`"
            note(
                f"universe {self.record.id} has older data, and keeps TRACKING: universe "
                f"until {until}"
            )
        return (
            ValueTracking(self._host, self.policy, self._stopped)
            if self.policy and tracked
            else None
        )

    def _release(self) -> None:
        self._broker.close()
        if self._unfinished_line:
            self._show(b"\n")
        if self._values:
            self._values.close()
            self._values = None

    def _send_limits(self, sandbox: Sandbox) -> None:
        app, limits = self._host.settings.app, self._host.settings.limits
        own_ports = [*app.ports, *app.companion_ports]
        sandbox.send("limits", limits.memory, 0 if self._full else limits.disk, *own_ports)

    async def _failed(self, sandbox: Sandbox, error: Exception) -> Error:
        settings = self._host.settings
        cause = error.message if isinstance(error, Error) else str(error)
        if isinstance(error, TimeoutError):
            ports = ", ".join(map(str, [*settings.app.companion_ports, settings.app.port]))
            cause = f"nothing listened on port {ports} within {settings.limits.start_timeout:g} s"
        details = [getattr(error, "hint", None)]
        if self.layer.has(ENTERED):
            details.append(f"Its output is user data, and is in {self.layer.path}/output.log")
        else:
            details.append(
                None if settings.reveal else sandbox.recent_output.decode(errors="replace")
            )
            if self.policy:
                # So that a first-start command that failed halfway begins afresh.
                await asyncio.to_thread(self.layer.erase)
        warn(
            "\n".join([f"universe {self.record.id} did not start: {cause}", *filter(None, details)])
        )
        hint = "The preview shows its output." if settings.reveal else "The server's log says more."
        return RefusedError(f"the app did not start: {cause}", hint=hint)

    def _crashed(self, sandbox: Sandbox) -> None:
        if self.sandbox is sandbox:
            self.sandbox = None
            self._release()
            warn(
                f"universe {self.record.id} stopped: {sandbox.cause}. It starts again on next use. "
                f"Its output is in {self.layer.path}/output.log"
            )

    async def stop(self, *, gently: bool = True) -> None:
        """End its processes. The layer stays."""
        sandbox, self.sandbox = self.sandbox, None
        if sandbox:
            await sandbox.stop(gently=gently)
            self._release()

    async def check_disk(self) -> None:
        """Over the limit no file can grow, though all can be read and deleted."""
        limit = self._host.settings.limits.disk
        size = await asyncio.to_thread(self.layer.size)
        was_full, self._full = self._full, size > limit
        if self.sandbox and was_full != self._full:
            self._send_limits(self.sandbox)
            note(f"universe {self.record.id} is {'over' if self._full else 'under'} its disk limit")

    # What the sandbox tells us.

    def on_output(self, text: bytes) -> None:
        self.layer.log(text)
        if self._host.settings.reveal:
            self._show(text)

    def _show(self, text: bytes) -> None:
        """Unbuffered Python writes one line in several pieces."""
        *lines, rest = (self._unfinished_line + text).split(b"\n")
        if len(rest) > _LONGEST_LINE:
            lines, rest = [*lines, rest], b""
        self._unfinished_line = rest
        for line in lines:
            note(f"app: {_COLOUR.sub('', line.decode(errors='replace').rstrip())}")

    def on_name_server(self, names: socket.socket) -> None:
        self._broker.serve_names(names)

    def on_connect(self, call: str, host: str, port: int, mark: int) -> None:
        if self.sandbox:
            self._broker.connect(self.sandbox, call, host, port, clean=mark == CLEAN_MARK)

    def on_prepared(self) -> None:
        self.layer.mark(PREPARED)

    # What the broker asks of us.

    @property
    def guarding(self) -> Policy | None:
        return self.policy if self._entered else None

    @property
    def tracked(self) -> bool:
        return self._values is not None

    def _stopped(self, flow: Flow) -> None:
        """The runtime has told the universe's own output all that it knows."""
        sink, rule, source = outline(flow, self._host.view.folder)
        self._host.reports.violation(self.record.id, sink, rule, self._owners, source)

    def refused(self, sink: str, rule: str, detail: str) -> None:
        """`rule` is empty where the host was allowed, and merely could not be reached."""
        self.layer.log(f"riverbed: refused a {sink}: {detail}\n".encode())
        if rule:
            # The rest of a predicate may come from the host, which the app chose.
            rule = rule.partition(":")[0]
            self._host.reports.violation(self.record.id, sink, rule, self._owners)
        if self._host.settings.reveal:
            note(f"refused {sink}: {detail}")

    async def _owners(self) -> Iterator[tuple[str, str]]:
        claims = await self._host.store.claims(self.record.id)
        return ((claim.policy.email, claim.host) for claim in claims if claim.policy.email)

    async def next_hop(self, host: str, port: int, protocol: Service) -> Stream:
        claim = await self.delegation()
        onward = claim.policy.at(host, port)
        if onward is None:
            raise RefusedError("the policy has just changed")
        claim.check_carries_data()
        return await self._channel(
            claim, Trail(host, port, protocol, "", onward.digest), onward, protocol
        )

    async def delegation(self) -> Claim:
        if self.claim is None or self.claim.policy.digest != self.digest:
            stored = await self._host.store.claims(self.record.id)
            self.claim = next((each for each in stored if each.policy.digest == self.digest), None)
        if self.claim is None:
            raise RefusedError("its user has not visited since she changed her policy")
        return self.claim

    async def _channel(
        self, claim: Claim, trail: Trail, onward: Policy, service: Service
    ) -> Channel:
        dialer = self._host.dialer
        link = await dialer.attested(trail.target, onward.trust)
        try:
            permit = self._host.pass_on(claim, trail, link)
            # Durable before the first byte, so that `forget` can follow the data.
            await self.note_exchange(trail)
        except BaseException:
            dialer.release(link)
            raise
        channel = dialer.channel(link, Enter(permit, service))
        channel.flush()
        return channel


def trail_to(peer: Address, claim: Claim) -> Trail:
    """A universe moves only to a host that its policy allows, or that is this same service."""
    allowed = claim.policy.at(*peer) == claim.policy
    return Trail(*peer, "http", peer.host if allowed else claim.host, claim.policy.digest)
