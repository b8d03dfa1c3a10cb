"""A byte stream, plain or under TLS, that one thread may read while another writes."""

import hmac
import os
import socket
import ssl
import struct
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import msgspec

from hushkit.common.errors import PeerError
from hushkit.common.host.scratch import scratch_folder
from hushkit.common.net import messages
from hushkit.common.net.framing import frame, receive_exactly, receive_frame
from hushkit.common.net.identity import Identity
from hushkit.common.net.memory_tls import MemoryTls
from hushkit.common.net.tls import mutual_context
from hushkit.mage.runtime.connection import Buffer, Connection
from hushkit.mage.runtime.records import RECORD_BYTES, SECRET_BYTES, Records

_HANDSHAKE_SECONDS = 60
_TLS_HEADER = struct.Struct(">3xH")
_MAX_MESSAGE = 1 << 27


class LostError(PeerError):
    """A connection broke. That is seldom the cause, which may arrive another way."""


class Credentials(msgspec.Struct, frozen=True):
    """A key that serves one run, with the certificate that it expects at the other end."""

    certificate: bytes
    key: bytes
    trusted: bytes

    @classmethod
    def fresh(cls) -> Self:
        identity = Identity.self_signed("one MAGE run", days=2)
        return cls(identity.certificate_pem, identity.key_pem, identity.certificate_pem)

    def context(self, *, server: bool) -> ssl.SSLContext:
        # Python's ssl loads a key only from a file.
        with scratch_folder() as folder:
            paths = [Path(folder, name) for name in ("certificate", "key", "trusted")]
            for path, content in zip(
                paths, (self.certificate, self.key, self.trusted), strict=True
            ):
                path.write_bytes(content)
            return mutual_context(*paths, server=server)


class Link:
    """TLS runs in memory, under a lock that is never held while the socket blocks."""

    def __init__(self, connection: socket.socket | Connection, who: str) -> None:
        self.socket = connection
        self._who = who
        self._tls: MemoryTls | None = None
        self._tls_lock, self._send_lock = threading.Lock(), threading.RLock()
        self._records: Records | None = None
        self.nap_seconds = 0.0
        """For bulk: waiting on an empty socket has the network wake us for every segment."""
        self._drained = False
        self.bytes_moved = [0, 0]
        """Sent and received, beneath TLS."""
        self.is_waiting = False
        if isinstance(connection, socket.socket) and connection.family != socket.AF_UNIX:
            with suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _lost(self, error: OSError | None) -> LostError:
        if isinstance(error, TimeoutError):
            return LostError(f"{self._who} stopped answering")
        reason = error and (getattr(error, "reason", None) or error.strerror)
        return LostError(f"lost the connection to {self._who}{f': {reason}' if reason else ''}")

    def set_timeout(self, seconds: float | None) -> None:
        """A `Connection` needs none, since its run's control connection watches over it."""
        if isinstance(self.socket, socket.socket):
            self.socket.settimeout(seconds)

    def secure(self, context: ssl.SSLContext) -> None:
        tls = MemoryTls(context)
        try:
            while self._tls is None:
                try:
                    self._tls = tls if tls.handshake() else None
                finally:
                    # After a failure too, when it holds the alert that says why.
                    self._write_socket(tls.outgoing())
                if self._tls is None:
                    self._feed(tls)
        except ssl.SSLCertVerificationError as error:
            raise PeerError(
                f"{self._who} is not who --tls-ca names: {error.verify_message}",
                hint="Exchange certificates again, and compare their fingerprints.",
            ) from None
        except OSError as error:
            raise self._lost(error) from None

    def begin(self, credentials: Credentials | None, purpose: bytes, *, server: bool) -> None:
        """For a link that carries much, and may be silent for long. TLS then only keys it.

        A run's links share their credentials, so each needs a `purpose` of its own. Otherwise
        someone on the path could cross two of them.
        """
        if credentials:
            self.set_timeout(_HANDSHAKE_SECONDS)
            self.secure(credentials.context(server=server))
            secret = os.urandom(SECRET_BYTES) if server else bytes(self.receive(SECRET_BYTES))
            if server:
                self.send(secret)
            self._records = Records(
                hmac.digest(secret, purpose, "sha256"), self._read_socket, server=server
            )
        self.set_timeout(None)

    def _write_socket(self, data: Buffer) -> None:
        # First, since a write to a stalled link never returns.
        self.bytes_moved[0] += len(data)
        self.socket.sendall(data)

    def _read_socket(self, into: memoryview) -> int:
        if self._drained and self.nap_seconds:
            time.sleep(self.nap_seconds)
        self.is_waiting = True
        count = self.socket.recv_into(into)
        self.is_waiting = False
        if not count:
            raise self._lost(None)
        self.bytes_moved[1] += count
        self._drained = count < len(into) // 2
        return count

    def _feed(self, tls: MemoryTls) -> None:
        """One record and no more, since what follows it may not be TLS's."""
        raw = SimpleNamespace(recv_into=self._read_socket)
        header = receive_exactly(raw, _TLS_HEADER.size)
        record = header + receive_exactly(raw, _TLS_HEADER.unpack(header)[0])
        with self._tls_lock:
            tls.feed(memoryview(record))

    def _sealed(self, piece: memoryview) -> Buffer:
        if self._records:
            return self._records.seal(piece)
        with self._tls_lock:
            return self._tls.seal(piece) if self._tls else piece

    def send(self, data: Buffer, *, may_keep: bool = False) -> int:
        """A `Connection` keeps what it sends, so what is not sealed or given away is copied."""
        view = memoryview(data)
        try:
            with self._send_lock:
                for start in range(0, len(view), RECORD_BYTES):
                    piece = self._sealed(view[start : start + RECORD_BYTES])
                    self._write_socket(piece if may_keep or self._tls else bytes(piece))
        except OSError as error:
            raise self._lost(error) from None
        return len(view)

    def recv_into(self, into: memoryview) -> int:
        try:
            if self._records:
                return self._records.open_into(into)
            count = self._decrypt(self._tls, into) if self._tls else self._read_socket(into)
        except OSError as error:
            raise self._lost(error) from None
        if not count:
            raise self._lost(None)
        return count

    def _decrypt(self, tls: MemoryTls, into: memoryview) -> int:
        while True:
            with self._tls_lock:
                if (count := tls.open_into(into)) is not None:
                    return count
            self._feed(tls)

    def receive(self, size: int) -> bytearray:
        return receive_exactly(self, size)

    def send_message(self, message: object) -> None:
        self.send(frame(messages.encode(message)))

    def receive_message(self, kind: Any, *, limit: int = _MAX_MESSAGE) -> Any:
        return messages.decode(receive_frame(self, limit=limit), kind, f"a message of {self._who}")

    def end_sending(self) -> None:
        """A `Connection` has no end but that of its run."""
        if isinstance(self.socket, socket.socket):
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_WR)

    def cut(self) -> None:
        """Wake the threads that use this link, with an error."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
