"""Find the other party: one control connection, then one for each worker, all through one port.

Each starts with a greeting in the clear, so that the listener can hand a worker's connection on
without looking inside it.
"""

import os
import secrets
import socket
import ssl
import struct
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from hushkit.common.console.messages import warn
from hushkit.common.errors import PeerError, UsageError
from hushkit.common.net.address import Address
from hushkit.mage.engine.links import Link, LostError
from hushkit.mage.formats.types import Party

VERSION = 1
_MAGIC = b"HKMAGE"
_GREETING = struct.Struct(f"<{len(_MAGIC)}sH?H16s")
_CONTROL = 0xFFFF
_STRANGER_SECONDS = 10
_WORKER_SECONDS = 60
_POLL_SECONDS = 0.1
_HELLO_LIMIT = 1 << 16

_Block = Annotated[bytes, Meta(min_length=16, max_length=16)]


class Hello(Struct, frozen=True, forbid_unknown_fields=True):
    """Only the garbler's seeds are used, and only the listener's ticket."""

    party: Party
    plan: str
    worker_certificate: bytes
    gate_seed: _Block
    input_seed: _Block
    ticket: _Block

    @classmethod
    def fresh(cls, party: Party, plan: str, worker_certificate: bytes) -> "Hello":
        return cls(party, plan, worker_certificate, os.urandom(16), os.urandom(16), os.urandom(16))


class Meeting(NamedTuple):
    control: Link
    theirs: Hello


@dataclass
class Rendezvous:
    """`place` is a listening socket, or the address of the other party's."""

    place: socket.socket | Address
    tls: ssl.SSLContext | None
    mine: Hello
    sockets: ExitStack
    check: Callable[[], None]
    """Raises if there is no point in waiting longer."""

    def meet(self, wait: float) -> Meeting:
        deadline = time.monotonic() + wait
        if isinstance(self.place, Address):
            meeting = self._introduce(self._dial(self.place, deadline))
        else:
            meeting = self._await_peer(self.place, deadline)
        self.sockets.enter_context(meeting.control.socket)
        if meeting.theirs.party is self.mine.party:
            raise UsageError(
                f"both sides are the {self.mine.party}",
                hint=f"One must pass --party {self.mine.party.other}.",
            )
        if meeting.theirs.plan != self.mine.plan:
            raise PeerError(
                f"the {self._who} holds a different plan",
                hint="Send the plan's file across, or plan with the same arguments and budget. "
                "`hushkit mage inspect` shows a plan's fingerprint.",
            )
        return meeting

    def worker_sockets(self, count: int, theirs: Hello) -> list[socket.socket]:
        deadline = time.monotonic() + _WORKER_SECONDS
        found: dict[int, socket.socket] = {}
        while len(found) < count:
            if isinstance(self.place, Address):
                connection = self.sockets.enter_context(self._dial(self.place, deadline))
                Link(connection, self._who).send(self._greeting(len(found), theirs.ticket))
                found[len(found)] = connection
                continue
            connection = self.sockets.enter_context(self._accept(self.place, deadline))
            try:
                number, ticket = self._read_greeting(Link(connection, "a stranger"))
            except PeerError:
                number, ticket = _CONTROL, b""
            if number < count and secrets.compare_digest(ticket, self.mine.ticket):
                found.setdefault(number, connection)
            else:
                connection.close()
        return [found[number] for number in range(count)]

    @property
    def _who(self) -> str:
        return str(self.mine.party.other)

    def _greeting(self, channel: int, ticket: bytes = b"") -> bytes:
        return _GREETING.pack(_MAGIC, VERSION, self.tls is not None, channel, ticket)

    def _read_greeting(self, link: Link) -> tuple[int, bytes]:
        magic, version, uses_tls, channel, ticket = _GREETING.unpack(link.receive(_GREETING.size))
        if magic != _MAGIC:
            raise PeerError("the other end is not a MAGE party")
        if version != VERSION:
            raise PeerError(f"the other end speaks version {version} of MAGE, and we {VERSION}")
        if uses_tls != (self.tls is not None):
            raise PeerError(
                f"the other end {'uses' if uses_tls else 'does not use'} TLS, unlike this one",
                hint="Pass --tls-cert, --tls-key and --tls-ca on both sides.",
            )
        return channel, ticket

    def _introduce(self, connection: socket.socket) -> Meeting:
        link = Link(connection, f"the {self._who}")
        try:
            link.send(self._greeting(_CONTROL))
            if self._read_greeting(link)[0] != _CONTROL:
                raise PeerError("the other end belongs to another run")
            if self.tls:
                link.secure(self.tls)
            link.send_message(self.mine)
            return Meeting(link, link.receive_message(Hello, limit=_HELLO_LIMIT))
        except BaseException as error:
            connection.close()
            if isinstance(error, LostError) and self.tls:
                error.hint = "If it refused us, its --tls-ca must be our certificate."
            raise

    def _await_peer(self, listener: socket.socket, deadline: float) -> Meeting:
        """Someone who cannot prove to be the other party must not be able to end the wait."""
        while True:
            connection = self._accept(listener, deadline)
            try:
                return self._introduce(connection)
            except PeerError as error:
                warn(f"turned a connection away: {error.message}")

    def _accept(self, listener: socket.socket, deadline: float) -> socket.socket:
        listener.settimeout(_POLL_SECONDS)
        while time.monotonic() < deadline:
            self.check()
            try:
                connection, _ = listener.accept()
            except (TimeoutError, ConnectionError):
                continue
            connection.settimeout(_STRANGER_SECONDS)
            return connection
        raise PeerError(f"the {self._who} did not connect in time", hint="--wait allows longer.")

    def _dial(self, address: Address, deadline: float) -> socket.socket:
        while True:
            self.check()
            try:
                connection = socket.create_connection(address, _STRANGER_SECONDS)
            except OSError as error:
                if time.monotonic() >= deadline or isinstance(error, socket.gaierror):
                    raise PeerError(
                        f"cannot reach the {self._who} at {address}: {error.strerror or error}",
                        hint="Check the address, and that it has started; --wait allows longer.",
                    ) from None
                time.sleep(_POLL_SECONDS)
            else:
                connection.settimeout(_WORKER_SECONDS)
                return connection
