"""Run a party's workers on its own Dask cluster, whose machines need share no files.

Dask only starts a process for each worker. That process then asks this one, its home, for all that
it reads and writes, under TLS with a key made for the run. It ends when home hangs up.
"""

import os
import secrets
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple, NoReturn

import msgspec
from msgspec import Struct

from hushkit.common.errors import Error, PeerError, UsageError
from hushkit.common.host.children import Child
from hushkit.common.net.address import Address, bound_address, open_listener
from hushkit.common.net.cluster import Cluster, open_cluster
from hushkit.mage.runtime.connection import Connection
from hushkit.mage.runtime.control import safe_to_tell
from hushkit.mage.runtime.links import Credentials, Link, LostError
from hushkit.mage.runtime.stalls import HOME, RELAY, Tally, Watch
from hushkit.mage.runtime.tasks import TaskGroup

_GREETING = struct.Struct("<16sBH")
SILENCE_SECONDS = 30.0
_START_SECONDS = 120
_STATUS_SECONDS = 0.2
_RELAYED_AT_ONCE = 1 << 18
# A CKKS key of the deepest programs takes a few hundred megabytes.
_LARGEST_ANSWER = 1 << 29
_ERRORS = {kind.__name__: kind for kind in (LostError, UsageError)}

Service = Mapping[str, Callable[..., Any]]
"""What one worker may call at home, by name."""


class Effort(NamedTuple):
    work_done: int = 0
    seconds_stalled: float = 0.0
    """The longest that any one worker waited for its swap file."""

    @classmethod
    def total(cls, parts: Sequence["Effort"]) -> "Effort":
        return cls(sum(done for done, _ in parts), max(stalled for _, stalled in parts))


class Caller(IntEnum):
    HOME = 0
    PEER = 1
    WORKER = 2


class Membership(Struct, frozen=True):
    """What the processes of one party's run know each other by."""

    ticket: bytes
    credentials: Credentials

    def dial(self, address: Address, caller: Caller, source: int, who: str) -> Link:
        """The other party's stream is left as it is: it has its own TLS."""
        try:
            link = Link(socket.create_connection(address, _START_SECONDS), who)
        except OSError as error:
            message = f"cannot reach {who}: {error.strerror or error}"
            raise Error(message, hint=f"It is at {address}.") from None
        link.send(greeting := _GREETING.pack(self.ticket, caller, source))
        if caller != Caller.PEER:
            link.begin(self.credentials, greeting, server=False)
        link.set_timeout(SILENCE_SECONDS if caller == Caller.HOME else None)
        return link


class Assignment(Struct, frozen=True):
    job: bytes
    number: int
    addresses: list[Address]
    sharing_a_machine: int


class Call(Struct, tag=True):
    name: str
    arguments: list[Any]
    wants_answer: bool


class Status(Struct, tag=True):
    effort: Effort
    tally: Tally
    finished: bool = False


class Failed(Struct, tag=True):
    kind: str
    message: str
    hint: str | None


class Home:
    """The side of the process that holds the files and the one port."""

    def __init__(self, cluster: Cluster, sockets: ExitStack) -> None:
        self._cluster, self._hosts, self._sockets = cluster, cluster.workers(), sockets

    def run(
        self,
        work: Callable[["Node"], None],
        job: Struct,
        services: Sequence[Service],
        tasks: TaskGroup,
        show: Callable[[float], None],
        peers: Sequence[Connection] = (),
    ) -> Effort:
        """Call `work` in a process for each of `services`, and return once all have finished."""
        membership, hosts = Membership(os.urandom(16), Credentials.fresh()), self._hosts
        count, statuses = len(services), [Status(Effort(), Tally({}, {}))] * len(services)
        entry = f"from {work.__module__} import {work.__name__} as work"
        addresses = [
            self._cluster.call(hosts[k % len(hosts)], launch, membership, entry)
            for k in range(count)
        ]

        def keep(link: Link) -> Link:
            self._sockets.callback(link.socket.close)
            tasks.on_stop(link.cut)
            return link

        def call(number: int) -> Link:
            return keep(membership.dial(addresses[number], Caller.HOME, number, f"worker {number}"))

        # All of them, even if one is lost: a worker that was never called would wait on.
        with ThreadPoolExecutor(count) as pool:
            calls = [pool.submit(call, number) for number in range(count)]
        links: dict[int, Link] = {}
        relayed: dict[int, Link] = {}
        for number, address in enumerate(addresses):
            link = links[number] = calls[number].result()
            sharing = -(-count // len(hosts))
            link.send_message(Assignment(msgspec.msgpack.encode(job), number, addresses, sharing))
            tasks.start(partial(_serve, link, services[number], tasks, statuses, number))
            if peers:
                near = keep(membership.dial(address, Caller.PEER, number, f"worker {number}"))
                far = keep(Link(peers[number], "the other party"))
                relayed[number] = near
                tasks.start(partial(_relay, near, far))
                tasks.start(partial(_relay, far, near))

        def effort() -> Effort:
            return Effort.total([status.effort for status in statuses])

        def tick() -> None:
            show(effort().work_done)
            own = {HOME: Tally.of(links, {}), RELAY: Tally.of(relayed, relayed)}
            watch.tick(own | {number: status.tally for number, status in enumerate(statuses)})

        watch = Watch(SILENCE_SECONDS)
        tasks.wait_for(lambda: all(status.finished for status in statuses), tick)
        return effort()


@contextmanager
def open_home(address: str) -> Iterator[Home]:
    with open_cluster(address) as cluster, ExitStack() as sockets:
        yield Home(cluster, sockets)


def _relay(source: Link, sink: Link) -> None:
    buffer = memoryview(bytearray(_RELAYED_AT_ONCE))
    with suppress(LostError):
        while True:
            sink.send(buffer[: source.recv_into(buffer)])
    sink.end_sending()


def _serve(
    link: Link, service: Service, tasks: TaskGroup, statuses: list[Status], number: int
) -> None:
    while not statuses[number].finished:
        match link.receive_message(Call | Status | Failed):
            case Call(name, arguments, wants_answer):
                answer = service[name](*arguments)
                if wants_answer:
                    link.send_message(answer)
            case Status() as status:
                with tasks.changed:
                    statuses[number] = status
                    tasks.changed.notify_all()
            case Failed(kind, message, hint):
                raise _ERRORS.get(kind, Error)(f"worker {number}: {message}", hint=hint)
    # It stays until we hang up, since others may still be reading from it.
    with suppress(LostError):
        while True:
            link.receive_message(Status | Failed)


def launch(membership: Membership, entry: str, dask_worker: Any) -> Address:
    """In a Dask worker. The child has its own interpreter lock and memory, and ends with it."""
    reader, writer = os.pipe()
    with open_listener(Address(dask_worker.ip, 0), encrypted=True) as listener, open(reader, "rb"):
        with open(writer, "wb") as pipe:
            pipe.write(msgspec.msgpack.encode(membership))
        shared = [listener.fileno(), reader]
        start = f"{entry}; from {__name__} import Node; Node(*{shared}).serve(work)"
        child = Child([sys.executable, "-P", "-c", start], name="a worker", pass_fds=shared)
        threading.Thread(target=child.wait, daemon=True).start()
        return bound_address(listener)


class Node:
    """The side of a worker's process. Its work sets `effort`, and `receive` if workers send."""

    assignment: Assignment

    def __init__(self, listener: int, membership: int) -> None:
        with open(membership, "rb") as pipe:
            self._membership = msgspec.msgpack.decode(pipe.read(), type=Membership)
        self._listener = socket.socket(fileno=listener)
        self._callers: dict[Caller, Link] = {}
        self._workers: dict[int, Link] = {}
        self._senders: dict[int, Link] = {}
        self._calling = threading.Lock()
        self.tasks = TaskGroup()
        self.effort: Callable[[], Effort] = Effort
        self.receive: Callable[[int, bytes], None] | None = None

    def serve(self, work: Callable[["Node"], None]) -> NoReturn:
        """Native code can run for long, and cannot be stopped but by exiting."""
        with suppress(Error):
            self.tasks.start(self._accept)
            home = self.link_from(Caller.HOME)
            self.assignment = home.receive_message(Assignment)
            done = self.tasks.start(partial(work, self))
            while (error := self.tasks.failure) is None:
                finished = done.is_set()
                home.send_message(Status(self.effort(), self._tally(), finished))
                with self.tasks.changed:
                    self.tasks.changed.wait_for(
                        lambda was=finished: done.is_set() != was or self.tasks.failure,  # type: ignore[misc]
                        _STATUS_SECONDS,
                    )
            hint = error.hint if isinstance(error, Error) else repr(error)
            home.send_message(Failed(type(error).__name__, safe_to_tell(error), hint))
            # Closing first could reset the connection, and lose that message.
            home.receive(1)
        os._exit(0)

    def _tally(self) -> Tally:
        ends = {Caller.HOME: HOME, Caller.PEER: RELAY}
        callers = {ends[caller]: link for caller, link in self._callers.copy().items()}
        return Tally.of(callers | self._workers, callers | self._senders)

    def link_from(self, caller: Caller) -> Link:
        deadline = time.monotonic() + _START_SECONDS
        self.tasks.wait_for(lambda: caller in self._callers or time.monotonic() > deadline)
        if caller not in self._callers:
            raise Error("the worker was not called in time")
        return self._callers[caller]

    def ask(self, name: str, *arguments: object) -> Any:
        with self._calling:
            home = self._callers[Caller.HOME]
            home.send_message(Call(name, list(arguments), wants_answer=True))
            return home.receive_message(Any, limit=_LARGEST_ANSWER)

    def tell(self, name: str, *arguments: object) -> None:
        self._callers[Caller.HOME].send_message(Call(name, list(arguments), wants_answer=False))

    def send(self, to: int, data: bytes) -> None:
        if to not in self._workers:
            address, source = self.assignment.addresses[to], self.assignment.number
            self._workers[to] = self._membership.dial(
                address, Caller.WORKER, source, f"worker {to}"
            )
        self._workers[to].send_message(data)

    def _accept(self) -> None:
        while True:
            with suppress(ConnectionError):
                self.tasks.start(partial(self._admit, self._listener.accept()[0]))

    def _admit(self, connection: socket.socket) -> None:
        connection.settimeout(SILENCE_SECONDS)
        link = Link(connection, "another process of the run")
        try:
            greeting = bytes(link.receive(_GREETING.size))
            ticket, caller, source = _GREETING.unpack(greeting)
            if not secrets.compare_digest(ticket, self._membership.ticket):
                raise PeerError("the caller belongs to another run")
            credentials = None if caller == Caller.PEER else self._membership.credentials
            link.begin(credentials, greeting, server=True)
        except PeerError:
            connection.close()
            return
        if caller != Caller.WORKER:
            with self.tasks.changed:
                self._callers[Caller(caller)] = link
                self.tasks.changed.notify_all()
            return
        self.tasks.wait_for(lambda: self.receive)
        assert self.receive
        self._senders[source] = link
        try:
            while True:
                self.receive(source, link.receive_message(bytes))
        except LostError:
            # No worker hangs up before the run has ended.
            raise LostError(f"the link from worker {source} to this one broke") from None
