"""Run the workers on the server's Dask cluster, whose machines need share no files.

Dask only starts a process for each worker. That process then asks this one for all that it reads
and writes, under TLS with a key made for the run, and ends when this one hangs up.
"""

import hashlib
import os
import secrets
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NoReturn

import msgspec
import numpy as np
from msgspec import Struct

from hushkit.common.errors import Error, PeerError, UsageError
from hushkit.common.host.children import Child
from hushkit.common.net.address import Address, bound_address, open_listener
from hushkit.common.net.cluster import open_cluster
from hushkit.mage.ckks.packing import Reals
from hushkit.mage.ckks.scheme import load_seal
from hushkit.mage.ckks.server.home import Job, OpenFiles
from hushkit.mage.ckks.server.worker import Worker
from hushkit.mage.engine.control import SILENCE_SECONDS
from hushkit.mage.engine.links import Credentials, Link
from hushkit.mage.engine.teamwork import Team

_START_SECONDS = 120
_HEARTBEAT_SECONDS = 0.2
_RETRY_SECONDS = 0.01
_LARGEST_MESSAGE = 1 << 29
"""A key of the deepest programs takes a few hundred megabytes."""


class ReadPlan(Struct, tag=True):
    offset: int
    size: int


class ReadKey(Struct, tag=True):
    name: str


class ReadPlain(Struct, tag=True):
    index: int
    first: int
    stride: int
    count: int


class ReadInput(Struct, tag=True):
    index: int
    number: int
    size: int


class WriteOutput(Struct, tag=True):
    index: int
    number: int
    data: bytes


class Send(Struct, tag=True):
    place: int
    data: bytes


class Receive(Struct, tag=True):
    """The answer is empty if the message has not come yet."""

    place: int
    size: int


class Status(Struct, tag=True):
    done: int
    seconds_stalled: float
    finished: bool = False


class Failed(Struct, tag=True):
    message: str
    hint: str | None
    is_usage_error: bool


_Request = (
    ReadPlan | ReadKey | ReadPlain | ReadInput | WriteOutput | Send | Receive | Status | Failed
)


def run_on_cluster(address: str, job: Job, tick: Callable[[], None]) -> None:
    credentials, count = Credentials.fresh(), len(job.contents.header.workers)
    with open_cluster(address) as cluster, ExitStack() as sockets, Team() as team:
        hosts, serving = cluster.workers(), []
        for number in range(count):
            place = cluster.call(hosts[number % len(hosts)], launch, credentials)
            link = Link(sockets.enter_context(_connect(place, number)), f"worker {number}")
            link.send(_ticket(credentials))
            team.on_stop(link.cut)
            serving.append(team.start(partial(_serve, link, credentials, job, number)))
        team.wait(serving, tick)


def _ticket(credentials: Credentials) -> bytes:
    """Sent before TLS, so that a worker can tell our hanging up from a stranger's."""
    return hashlib.sha256(credentials.key).digest()


def _connect(place: Address, number: int) -> socket.socket:
    try:
        return socket.create_connection(place, SILENCE_SECONDS)
    except OSError as error:
        message = f"cannot reach worker {number}: {error.strerror or error}"
        raise Error(message, hint=f"It is at {place}.") from None


def _serve(link: Link, credentials: Credentials, job: Job, number: int) -> None:
    link.socket.settimeout(_START_SECONDS)
    link.secure(credentials.context(server=False))
    link.socket.settimeout(SILENCE_SECONDS)
    link.send_message((job, number))
    home = OpenFiles(job, number)
    while True:
        match link.receive_message(_Request):
            case ReadPlan(offset, size):
                link.send_message(home.read_plan(offset, size))
            case ReadKey(name):
                link.send_message(home.read_key(name))
            case ReadPlain(index, first, stride, count):
                link.send_message(home.read_plain(index, first, stride, count).tobytes())
            case ReadInput(index, at, size):
                home.read_input(index, at, into := memoryview(bytearray(size)))
                link.send_message(into)
            case WriteOutput(index, at, data):
                home.write_output(index, at, memoryview(data))
            case Send(place, data):
                home.send(place, memoryview(data))
            case Receive(place, size):
                has_come = home.receive(place, into := memoryview(bytearray(size)))
                link.send_message(into if has_come else b"")
            case Status(done, seconds_stalled, finished):
                home.report(done, seconds_stalled)
                if finished:
                    return
            case Failed(message, hint, is_usage_error):
                kind = UsageError if is_usage_error else Error
                raise kind(f"worker {number}: {message}", hint=hint)


def launch(credentials: Credentials, dask_worker: Any) -> Address:
    """In a Dask worker. The child has its own interpreter lock and memory, and ends with it."""
    load_seal()
    reader, writer = os.pipe()
    with open_listener(Address(dask_worker.ip, 0), encrypted=True) as listener, open(reader, "rb"):
        with open(writer, "wb") as pipe:
            pipe.write(msgspec.msgpack.encode(credentials))
        shared = [listener.fileno(), reader]
        start = f"from {__name__} import main; main({shared[0]}, {shared[1]})"
        child = Child([sys.executable, "-P", "-c", start], name="a worker", pass_fds=shared)
        threading.Thread(target=child.wait, daemon=True).start()
        return bound_address(listener)


class _DistantHome:
    def __init__(self, link: Link) -> None:
        self._link = link
        self.status = Status(0, 0.0)

    def _ask(self, request: _Request) -> bytes:
        self._link.send_message(request)
        answer: bytes = self._link.receive_message(bytes, limit=_LARGEST_MESSAGE)
        return answer

    def read_plan(self, offset: int, size: int) -> bytes:
        return self._ask(ReadPlan(offset, size))

    def read_key(self, name: str) -> bytes:
        return self._ask(ReadKey(name))

    def read_plain(self, index: int, first: int, stride: int, count: int) -> Reals:
        return np.frombuffer(self._ask(ReadPlain(index, first, stride, count)), np.float64)

    def read_input(self, index: int, number: int, into: memoryview) -> None:
        into[:] = self._ask(ReadInput(index, number, into.nbytes))

    def write_output(self, index: int, number: int, data: memoryview) -> None:
        self._link.send_message(WriteOutput(index, number, bytes(data)))

    def send(self, place: int, data: memoryview) -> None:
        self._link.send_message(Send(place, bytes(data)))

    def receive(self, place: int, into: memoryview) -> bool:
        if data := self._ask(Receive(place, into.nbytes)):
            into[:] = data
        else:
            time.sleep(_RETRY_SECONDS)
        return bool(data)

    def report(self, done: int, seconds_stalled: float) -> None:
        self.status = Status(done, seconds_stalled)

    def keep_in_touch(self) -> NoReturn:
        """Native code can run for long without a request. It cannot be stopped but by exiting."""
        with suppress(PeerError):
            while True:
                self._link.send_message(self.status)
                time.sleep(_HEARTBEAT_SECONDS)
        os._exit(1)


def _await_home(listener: socket.socket, credentials: Credentials) -> Link:
    ticket, deadline = _ticket(credentials), time.monotonic() + _START_SECONDS
    while (left := deadline - time.monotonic()) > 0:
        listener.settimeout(left)
        link = Link(listener.accept()[0], "the server's command")
        link.socket.settimeout(SILENCE_SECONDS)
        with suppress(PeerError):
            if secrets.compare_digest(link.receive(len(ticket)), ticket):
                return link
        link.socket.close()
    raise TimeoutError


def main(listener_descriptor: int, credentials_descriptor: int) -> None:
    """A worker's process."""
    with open(credentials_descriptor, "rb") as pipe:
        credentials = msgspec.msgpack.decode(pipe.read(), type=Credentials)
    with socket.socket(fileno=listener_descriptor) as listener:
        link = _await_home(listener, credentials)
    link.secure(credentials.context(server=True))
    home = _DistantHome(link)
    threading.Thread(target=home.keep_in_touch, daemon=True).start()
    try:
        job, number = link.receive_message(tuple[Job, int])
        Worker(job, number, home).run()
        link.send_message(msgspec.structs.replace(home.status, finished=True))
    except Error as error:
        link.send_message(Failed(error.message, error.hint, isinstance(error, UsageError)))
    except Exception as error:
        link.send_message(Failed(repr(error), "It needs this same version of Hushkit.", False))
    # Closing first could reset the connection, and lose what is still on its way.
    link.socket.settimeout(None)
    with suppress(PeerError):
        link.receive(1)
