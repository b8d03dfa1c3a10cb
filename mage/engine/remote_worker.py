"""A worker in a process of the party's Dask cluster.

Dask only starts it. Its job, its share of the files and its siblings' labels then travel under TLS,
with a key made for this run. It ends when the process that started it hangs up.
"""

import secrets
import socket
import struct
import threading
import time
from contextlib import ExitStack, suppress
from enum import IntEnum
from functools import partial
from typing import Any

from msgspec import Struct

from hushkit.common.errors import Error, PeerError
from hushkit.common.net.address import Address, bound_address, open_listener
from hushkit.mage.engine.control import SILENCE_SECONDS, safe_to_tell
from hushkit.mage.engine.links import Credentials, Link, LostError
from hushkit.mage.engine.teamwork import Team
from hushkit.mage.engine.worker import Job, Worker

_GREETING = struct.Struct("<16sBH")
_START_SECONDS = 120
_POLL_SECONDS = 0.2


class Caller(IntEnum):
    HOME = 0
    PEER = 1
    SIBLING = 2


class Membership(Struct, frozen=True):
    """What the processes of one party's run know each other by."""

    ticket: bytes
    credentials: Credentials

    def dial(self, address: Address, caller: Caller, source: int, who: str) -> Link:
        """The other party's stream is left as it is: it has its own TLS."""
        try:
            link = Link(socket.create_connection(address, SILENCE_SECONDS), who)
        except OSError as error:
            raise Error(
                f"cannot reach {who}: {error.strerror}", hint=f"It is at {address}."
            ) from None
        link.send(_GREETING.pack(self.ticket, caller, source))
        if caller != Caller.PEER:
            link.secure(self.credentials.context(server=False))
        return link


class Assignment(Struct, frozen=True):
    job: Job
    number: int
    addresses: list[Address]
    sharing_a_machine: int


class ReadPlan(Struct, tag=True):
    offset: int
    size: int


class ReadInput(Struct, tag=True):
    index: int
    first: int
    count: int


class WriteOutput(Struct, tag=True):
    index: int
    first: int
    rows: bytes


class Status(Struct, tag=True):
    work_done: int
    seconds_stalled: float
    finished: bool


class Failed(Struct, tag=True):
    message: str
    hint: str | None
    lost_a_link: bool


class _RemoteHome:
    def __init__(self, link: Link) -> None:
        self._link, self._asking = link, threading.Lock()

    def _ask(self, request: object) -> bytes:
        with self._asking:
            self._link.send_message(request)
            answer: bytes = self._link.receive_message(bytes)
        return answer

    def read_plan(self, offset: int, size: int) -> bytes:
        return self._ask(ReadPlan(offset, size))

    def read_input(self, index: int, first: int, count: int) -> bytes:
        return self._ask(ReadInput(index, first, count))

    def write_output(self, index: int, first: int, rows: bytes) -> None:
        self._link.send_message(WriteOutput(index, first, rows))


def launch(membership: Membership, dask_worker: Any) -> Address:
    listener = open_listener(Address(dask_worker.ip, 0), encrypted=True)
    threading.Thread(target=_Station(membership, listener).serve, daemon=True).start()
    return bound_address(listener)


class _Station:
    def __init__(self, membership: Membership, listener: socket.socket) -> None:
        self._membership, self._listener = membership, listener
        self._team, self._sockets = Team(), ExitStack()
        self._callers: dict[Caller, Link] = {}
        self._siblings: dict[int, Link] = {}
        self._worker: Worker | None = None

    def serve(self) -> None:
        # Whatever goes wrong has been told to home, or home is gone.
        with suppress(Error), self._listener, self._sockets, self._team:
            self._team.start(self._accept)
            deadline = time.monotonic() + _START_SECONDS
            self._team.wait_for(lambda: len(self._callers) == 2 or time.monotonic() > deadline)
            if len(self._callers) == 2:
                self._work(self._callers[Caller.HOME], self._callers[Caller.PEER])

    def _work(self, home: Link, peer: Link) -> None:
        assignment: Assignment = home.receive_message(Assignment)
        worker = Worker(
            assignment.job,
            assignment.number,
            _RemoteHome(home),
            self._team,
            assignment.sharing_a_machine,
        )
        self._worker = worker
        done = self._team.start(partial(worker.run, peer, partial(self._deliver, assignment)))

        def report() -> None:
            finished = done.is_set()
            home.send_message(Status(worker.work_done, worker.seconds_stalled, finished))

        try:
            # Stay when done, since siblings and the other party may still be reading from us.
            self._team.wait([done], report)
            report()
            self._team.wait_for(lambda: False, report)
        except Exception as error:
            hint = error.hint if isinstance(error, Error) else repr(error)
            home.send_message(Failed(safe_to_tell(error), hint, isinstance(error, LostError)))

    def _accept(self) -> None:
        self._listener.settimeout(_POLL_SECONDS)
        while self._team.failure is None:
            with suppress(TimeoutError, ConnectionError):
                connection = self._sockets.enter_context(self._listener.accept()[0])
                connection.settimeout(SILENCE_SECONDS)
                self._team.start(partial(self._admit, connection))

    def _admit(self, connection: socket.socket) -> None:
        link = Link(connection, "another process of the run")
        try:
            ticket, caller, source = _GREETING.unpack(link.receive(_GREETING.size))
            if not secrets.compare_digest(ticket, self._membership.ticket):
                return
            if caller != Caller.PEER:
                link.secure(self._membership.credentials.context(server=True))
        except PeerError:
            return
        # Home stays open, to be told what went wrong.
        if caller != Caller.HOME:
            connection.settimeout(None)
            self._team.on_stop(link.cut)
        if caller == Caller.SIBLING:
            self._collect(link, source)
            return
        with self._team.changed:
            self._callers[Caller(caller)] = link
            self._team.changed.notify_all()

    def _collect(self, link: Link, source: int) -> None:
        self._team.wait_for(lambda: self._worker)
        with suppress(LostError):
            while self._worker:
                self._worker.mailbox.put(source, link.receive_message(bytes))

    def _deliver(self, assignment: Assignment, to: int, labels: bytes) -> None:
        if to not in self._siblings:
            address, source = assignment.addresses[to], assignment.number
            link = self._membership.dial(address, Caller.SIBLING, source, f"worker {to}")
            self._sockets.enter_context(link.socket)
            self._team.on_stop(link.cut)
            self._siblings[to] = link
        self._siblings[to].send_message(labels)
