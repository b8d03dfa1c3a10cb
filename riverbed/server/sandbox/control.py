"""One running sandbox, driven through the control socket of its first process."""

import asyncio
import os
import socket
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from hushkit.common.errors import Error
from hushkit.common.net.admission import STEP_BYTES
from hushkit.common.net.sockets import CONNECT_TIMEOUT, SocketStream
from hushkit.riverbed.server.sandbox.backend import Backend, Container
from hushkit.riverbed.server.sandbox.layers import Layer
from hushkit.riverbed.server.sandbox.view import Mount, View

# Higher levels take twice the time, for 4% less.
_ZLIB_LEVEL = 4
_SECONDS_TO_DIE = 5
_SPARE_SOCKETS = 4
_KEPT_OUTPUT = 3000
_ROLES = ("app", "companion", "command", "process")
_CAUSES = {
    "memory": "it went over its memory limit",
    "tasks": "it went over its limit of processes and threads",
    "suspension": "its memory could not be read back after a pause",
}


class Events(Protocol):
    def on_output(self, text: bytes) -> None: ...
    def on_name_server(self, names: socket.socket) -> None: ...
    def on_connect(self, call: str, host: str, port: int, mark: int) -> None: ...
    def on_killed(self, role: str) -> None: ...


class _AppStream(SocketStream):
    """Reads only when asked, so what waits for a slow visitor counts towards the shared limit."""

    _is_asked = _is_held = False

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._queued > STEP_BYTES or not self._is_asked:
            self._hold()
        else:
            # By then the reader has usually asked again, and two system calls are saved.
            asyncio.get_running_loop().call_soon(self._hold)
        self._is_asked = False

    def _hold(self) -> None:
        if not ((self._is_asked and not self._chunks) or self._is_held or self.ended):
            self._is_held = True
            self._transport.pause_reading()

    async def _receive(self) -> bytes:
        if not (self._chunks or self.ended):
            self._is_asked = True
            if self._is_held:
                self._is_held = False
                self._transport.resume_reading()
        return await super()._receive()


class Sandbox:
    """Nothing that comes from inside is trusted, and no descriptor of the host goes in."""

    def __init__(self, events: Events) -> None:
        self.cause = "it was killed"
        self.complaints = ""
        self.recent_output = b""
        # The ports that were open inside, when last seen during the start.
        self.listening: list[int] = []
        self.paused = False
        # It has failed, and its companions are being stopped.
        self.failing = False
        self.unlinked_bytes = 0
        # It runs an event loop in which a waiting job would not show.
        self.has_unseen_loop = False
        self._is_visited = False
        self.events = events
        self._loop = asyncio.get_running_loop()
        self._control: socket.socket | None = None
        self._output: int | None = None
        self._container: Container | None = None
        self._answers: dict[str, asyncio.Future[list[str]]] = {}
        self._addresses: dict[int, str] = {}
        self._spares: deque[socket.socket] = deque()
        self._restocked = asyncio.Event()
        self._ordered = False
        self._joins: dict[str, asyncio.Future[socket.socket | None]] = {}
        self.ended: asyncio.Future[None] = asyncio.Future()

    async def launch(
        self, backend: Backend, view: View, layer: Layer, scratch: Path, extra: Iterable[Mount] = ()
    ) -> None:
        path = scratch / f"{os.urandom(6).hex()}.sock"
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(str(path))
            listener.listen(1)
            listener.setblocking(False)
            try:
                mounts = view.mounts(layer, path, extra)
                self._container = await backend.launch(view, mounts, layer)
                self.ended = asyncio.ensure_future(self._supervise(self._container))
                calling = asyncio.ensure_future(self._loop.sock_accept(listener))
                try:
                    await asyncio.wait([calling, self.ended], return_when=asyncio.FIRST_COMPLETED)
                finally:
                    calling.cancel()
            finally:
                path.unlink()
            if self.ended.done():
                raise Error("the sandbox did not start", hint=self.complaints)
            self._control = calling.result()[0]
        self._control.setblocking(False)
        self._loop.add_reader(self._control, self._read_control)

    async def _supervise(self, container: Container) -> None:
        self.complaints = await container.wait()
        while self._read_control() or self._read_output():
            pass
        self._drop_control()
        self._drop_output()
        for spare in self._spares:
            spare.close()
        self._spares.clear()
        self._restocked.set()

    def send(self, *fields: object) -> None:
        if self._control:
            try:
                self._control.send(os.fsencode("\0".join(map(str, fields))))
            except OSError:
                # Whether it is gone or not listening, closing makes it end.
                self._drop_control()

    async def _ask(self, expected: str, *fields: object) -> list[str]:
        if expected not in self._answers:
            self._answers[expected] = asyncio.Future()
            self.send(*fields)
        answer = self._answers[expected]
        either: list[asyncio.Future[object]] = [answer, self.ended]  # type: ignore[list-item]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise Error(self.cause)
        return answer.result()

    async def run(self, *command: str | Path) -> int:
        """Run a command to its end, and return its status."""
        return int(*await self._ask("finished", "run", "command", *command))

    async def is_working(self) -> bool:
        """Whether anything computes, or sleeps for a set time, that did not before any request."""
        try:
            answer = await self._ask("working", "look")
        except Error:
            return False
        self.has_unseen_loop = answer[1:] == ["True"]
        return answer[:1] == ["True"]

    async def wait_for_ports(self, ports: Iterable[int]) -> list[str]:
        return await self._ask("open", "await", *ports)

    async def wait_until_ready(self, ports: list[int]) -> None:
        found = await self.wait_for_ports(ports)
        hosts = ("::1" if host == "::1" else "127.0.0.1" for host in found)
        self._addresses = dict(zip(ports, hosts, strict=False))
        self._order_sockets()

    def _read_control(self) -> bool:
        if self._control is None:
            return False
        try:
            data, descriptors, _, _ = socket.recv_fds(
                self._control, 4096, _SPARE_SOCKETS, socket.MSG_CMSG_CLOEXEC
            )
        except BlockingIOError:
            return False
        except ConnectionResetError:
            return True  # it left our last words unread; its own still follow
        try:
            self._handle(data.decode(errors="replace").split("\0"), descriptors)
        except (OSError, ValueError):
            self._drop_control()
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        return True

    def _handle(self, message: list[str], descriptors: list[int]) -> None:
        """Takes out of `descriptors` those that it keeps."""
        match message:
            case ["hello"] if len(descriptors) == 2 and self._output is None:
                self._output = descriptors.pop()
                os.set_blocking(self._output, False)
                self._loop.add_reader(self._output, self._read_output)
                self.events.on_name_server(socket.socket(fileno=descriptors.pop()))
            case ["open" | "finished" | "working" | "visited" as kind, *fields]:
                if answer := self._answers.pop(kind, None):
                    answer.set_result(fields)
            case ["unlinked", size]:
                self.unlinked_bytes = int(size)
            case ["killed", role] if role in _ROLES:
                self.events.on_killed(role)
            case ["listening", *ports]:
                self.listening = list(map(int, ports))
            case ["sockets"] if self._ordered:
                while descriptors:
                    self._spares.append(socket.socket(fileno=descriptors.pop()))
                self._ordered = False
                self._restocked.set()
            case ["connect", call, host, port, mark]:
                self.events.on_connect(call, host, int(port), int(mark))
            case ["joined", call]:
                if (join := self._joins.get(call)) and not join.done():
                    join.set_result(
                        socket.socket(fileno=descriptors.pop()) if descriptors else None
                    )
            case ["ended", cause, status] if cause in (*_ROLES, *_CAUSES):
                self.failing = True
                self._restocked.set()
                self.cause = _CAUSES.get(cause) or f"its {cause} ended with status {int(status)}"
            case _:
                raise ValueError

    def _read_output(self) -> bool:
        if self._output is None:
            return False
        try:
            text = os.read(self._output, 65536)
        except BlockingIOError:
            return False
        if text:
            self.recent_output = (self.recent_output + text)[-_KEPT_OUTPUT:]
            self.events.on_output(text)
        else:
            self._drop_output()
        return True

    def _drop_output(self) -> None:
        if self._output is not None:
            self._loop.remove_reader(self._output)
            os.close(self._output)
            self._output = None

    def _drop_control(self) -> None:
        if self._control:
            self._loop.remove_reader(self._control)
            self._control.close()
            self._control = None

    def _order_sockets(self) -> None:
        if not self._ordered and len(self._spares) < 2:
            self._ordered = True
            self._restocked.clear()
            # IPv6 sockets reach both families.
            self.send("sockets", "::1" if self._uses_ipv6 else "127.0.0.1", _SPARE_SOCKETS)

    @property
    def _uses_ipv6(self) -> bool:
        return "::1" in self._addresses.values()

    async def connect(self, port: int) -> SocketStream:
        """A socket made inside stays in that network, so nothing has to relay for it."""
        async with asyncio.timeout(CONNECT_TIMEOUT):
            if not self._is_visited:
                with suppress(Error):
                    await self._ask("visited", "visit")
                self._is_visited = True
            while not self._spares:
                if self.ended.done() or self.failing:
                    raise ConnectionResetError("the universe has ended")
                self._order_sockets()
                await self._restocked.wait()
            inner = self._spares.popleft()
            self._loop.call_later(0.002, self._order_sockets)
            host = self._addresses[port]
            address = (f"::ffff:{host}" if self._uses_ipv6 and host != "::1" else host, port)
            try:
                inner.setblocking(False)
                await self._loop.sock_connect(inner, address)
                return await _AppStream.adopt(inner)
            except BaseException:
                inner.close()
                raise

    async def accept(self, call: str) -> SocketStream:
        """Let the app's connect() succeed, and return our end of it."""
        self._joins[call] = asyncio.Future()
        self.send("verdict", call, 0)
        try:
            inner = await asyncio.wait_for(self._joins[call], CONNECT_TIMEOUT)
        finally:
            del self._joins[call]
        if inner is None:
            raise ConnectionResetError("the app gave up connecting")
        return await SocketStream.adopt(inner)

    def pause(self, *, compress: bool) -> None:
        """Its memory then moves to a file in its layer."""
        if not self.paused:
            self.paused = True
            self.send("pause", _ZLIB_LEVEL if compress else 0)

    def resume(self) -> None:
        if self.paused:
            self.paused = False
            self.send("resume")

    async def stop(self, seconds: float = 0) -> None:
        """Return once no process is left. They have `seconds` in all to end by themselves."""
        if self._container is None:
            return
        if self._control and seconds:
            self.send("stop")
            await asyncio.wait([self.ended], timeout=seconds)
        if self._control:
            self._drop_control()
            await asyncio.wait([self.ended], timeout=_SECONDS_TO_DIE)
        if self.ended.done():
            return
        with suppress(ProcessLookupError):
            await self._container.kill()
        await asyncio.wait([self.ended])
