"""Byte streams that stack: a socket, TLS over any stream, and the joining of two."""

import asyncio
import socket
import ssl
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, Self, cast

from hushkit.common.console.messages import note
from hushkit.common.errors import Error

TLS_HANDSHAKE = b"\x16"
CONNECT_TIMEOUT = 20
MAX_CONNECTIONS = 4096
# For a peer to take the last bytes of a closed connection.
LINGER_SECONDS = 300
_READ_AHEAD = 1 << 20
# A peer that vanished without a word is given up after two minutes. macOS lacks the first name.
_PROBES = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}
_TLS_RECORD_BYTES = 1 << 14


class Source(ABC):
    """Bytes to read. A cancelled read loses none."""

    def __init__(self) -> None:
        self._unread = bytearray()

    @abstractmethod
    async def _receive(self) -> bytes: ...

    @property
    def has_unread(self) -> bool:
        return bool(self._unread)

    async def read(self, most: int | None = None) -> bytes:
        """Return some bytes, or none at the end."""
        if not self._unread:
            data = await self._receive()
            if most is None or len(data) <= most:
                return data
            self._unread += data
        return self._take(0, most)

    def _take(self, start: int, end: int | None) -> bytes:
        data = bytes(memoryview(self._unread)[start:end])
        del self._unread[:end]
        return data

    def unread(self, data: bytes) -> None:
        self._unread[:0] = data

    async def peek(self, size: int) -> bytes:
        """Return the next `size` bytes without taking them; fewer only at the end."""
        if len(self._unread) < size:
            await self._fill(size)
        return bytes(self._unread[:size])

    async def _fill(self, size: int) -> None:
        while len(self._unread) < size and (data := await self._receive()):
            self._unread += data

    async def read_exactly(self, size: int, *, skip: int = 0) -> bytes:
        if len(self._unread) < skip + size:
            await self._fill(skip + size)
            if len(self._unread) < skip + size:
                raise ConnectionResetError("the connection ended early")
        return self._take(skip, skip + size)

    async def read_until(self, *ends: bytes, limit: int) -> bytes:
        """Return up to and through the first of `ends`, in at most `limit` bytes."""
        searched = 0
        while True:
            size = 0
            for end in ends:
                at = self._unread.find(end, max(0, searched - len(end)), size or limit)
                size = at + len(end) if at >= 0 else size
            if size:
                return self._take(0, size)
            searched = len(self._unread)
            if searched >= limit or not (data := await self._receive()):
                raise ConnectionResetError("a line is unfinished or too long")
            self._unread += data


class Stream(Source):
    """A source that is written to as well. `send` never waits, so writes cannot interleave."""

    @abstractmethod
    def send(self, data: bytes) -> None: ...

    @abstractmethod
    async def drain(self) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Say that nothing more will be sent; reading goes on."""

    @abstractmethod
    def close(self) -> None: ...

    async def wait_until_gone(self) -> None:
        """After the end of its data, return when the peer stops listening, if that shows."""
        await asyncio.Future()

    async def write(self, data: bytes) -> None:
        self.send(data)
        await self.drain()


class SocketStream(Stream, asyncio.Protocol):
    """Unlike asyncio's streams, this still delivers what came before a reset."""

    def __init__(self, on_connect: Callable[["SocketStream"], object] | None = None) -> None:
        super().__init__()
        self.ended = False
        self._on_connect = on_connect
        self._chunks: deque[bytes] = deque()
        self._queued = 0
        self._failure: Exception | None = None
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()

    @classmethod
    async def connect(cls, host: str, port: int) -> Self:
        # Names below localhost are this machine (RFC 6761), though few resolvers know it.
        host = "127.0.0.1" if host.endswith(".localhost") else host
        async with asyncio.timeout(CONNECT_TIMEOUT):
            return (await asyncio.get_running_loop().create_connection(cls, host, port))[1]

    @classmethod
    async def adopt(cls, connected: socket.socket) -> Self:
        return (await asyncio.get_running_loop().create_connection(cls, sock=connected))[1]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        peer = transport.get_extra_info("peername")
        self.peer_host: str = peer[0] if isinstance(peer, tuple) else ""
        if self.peer_host and not self.peer_host.startswith(("127.", "::ffff:127.")):
            _keep_probing(transport.get_extra_info("socket"))
        if self._on_connect:
            self._on_connect(self)

    def data_received(self, data: bytes) -> None:
        self._chunks.append(data)
        self._queued += len(data)
        if self._queued > _READ_AHEAD:
            self._transport.pause_reading()
        self._readable.set()

    def eof_received(self) -> bool:
        self.ended = True
        self._readable.set()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.ended:
            self._failure = ConnectionResetError("the connection was cut")
        self.eof_received()
        self._writable.set()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    async def _receive(self) -> bytes:
        while not self._chunks:
            if self._failure:
                raise self._failure
            if self.ended:
                return b""
            self._readable.clear()
            await self._readable.wait()
        data = self._chunks.popleft()
        self._queued -= len(data)
        if self._queued <= _READ_AHEAD < self._queued + len(data) and not self.ended:
            self._transport.resume_reading()
        return data

    def send(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    async def drain(self) -> None:
        if not self._writable.is_set():
            await self._writable.wait()
        if self._transport.is_closing():
            raise ConnectionResetError("the connection was cut")

    def finish(self) -> None:
        if not self._transport.is_closing():
            self._transport.write_eof()

    def close(self) -> None:
        self._transport.close()
        if self._transport.get_write_buffer_size():
            asyncio.get_running_loop().call_later(LINGER_SECONDS, self._transport.abort)

    def cut(self) -> None:
        """Close at once, and drop what has been read ahead."""
        self._chunks.clear()
        self._unread.clear()
        self._transport.abort()


def _keep_probing(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _PROBES.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


class TlsStream(Stream):
    def __init__(self, below: Stream, context: ssl.SSLContext, name: str | None) -> None:
        super().__init__()
        self._below = below
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        as_server = context.protocol == ssl.PROTOCOL_TLS_SERVER
        self.session = context.wrap_bio(self._incoming, self._outgoing, as_server, name)

    @classmethod
    async def start(cls, below: Stream, context: ssl.SSLContext, name: str | None = None) -> Self:
        stream = cls(below, context, name)
        while True:
            try:
                stream.session.do_handshake()
                return stream
            except ssl.SSLWantReadError:
                pass
            finally:
                stream._flush()
            if not await stream._refill():
                raise ConnectionResetError("the connection ended during the TLS handshake")

    def _flush(self) -> None:
        if self._outgoing.pending:
            self._below.send(self._outgoing.read())

    async def _refill(self) -> int:
        return self._incoming.write(await self._below.read())

    async def _receive(self) -> bytes:
        while True:
            records = []
            try:
                while self._incoming.pending or self.session.pending():
                    records.append(self.session.read(_TLS_RECORD_BYTES))
                    if not records[-1]:
                        break
            except ssl.SSLWantReadError:
                pass
            except ssl.SSLZeroReturnError:
                records.append(b"")
            if records or not await self._refill():
                return b"".join(records)

    def send(self, data: bytes) -> None:
        self.session.write(data)
        self._flush()

    async def drain(self) -> None:
        await self._below.drain()

    def finish(self) -> None:
        with suppress(ssl.SSLError):
            self.session.unwrap()
        self._flush()
        self._below.finish()

    async def wait_until_gone(self) -> None:
        await self._below.wait_until_gone()

    def close(self) -> None:
        self._below.close()


async def splice(one: Stream, other: Stream) -> None:
    """Carry bytes both ways until both have ended or one side fails; the caller closes."""
    flowing = 2
    over: asyncio.Future[None] = asyncio.Future()

    async def carry(source: Stream, sink: Stream) -> None:
        nonlocal flowing
        with suppress(OSError, Error):
            delivered = await _copy(source, sink)
            flowing -= 1
            if flowing and not delivered:
                return  # a sink that stopped reading may still have an answer to give
            if flowing:
                await source.wait_until_gone()
        if not over.done():
            over.set_result(None)

    directions = [asyncio.create_task(carry(*ends)) for ends in ((one, other), (other, one))]
    try:
        await over
    finally:
        for direction in directions:
            direction.cancel()


async def _copy(source: Stream, sink: Stream) -> bool:
    while data := await source.read():
        try:
            await sink.write(data)
        except OSError:
            return False
    sink.finish()
    return True


class Tasks:
    """Background work that is kept from the garbage collector, and ended together."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, OSError | Error):
            # Not its text, which may quote user data.
            trace = error.__traceback__
            while trace and trace.tb_next:
                trace = trace.tb_next
            place = f" at {trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}" if trace else ""
            note(f"internal error: {type(error).__name__}{place}")

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    async def stop(self) -> None:
        self.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)


@asynccontextmanager
async def accepting(
    listener: socket.socket, handle: Callable[[SocketStream], Awaitable[None]]
) -> AsyncIterator[None]:
    """Call `handle` for each connection, and close it afterwards, for the length of the block."""
    tasks = Tasks()

    async def attend(stream: SocketStream) -> None:
        try:
            if len(tasks) <= MAX_CONNECTIONS:
                await handle(stream)
        finally:
            stream.close()

    server = await asyncio.get_running_loop().create_server(
        lambda: SocketStream(lambda stream: tasks.start(attend(stream))),
        sock=listener,
        backlog=1024,
    )
    try:
        yield
    finally:
        server.close()
        await tasks.stop()
