"""Frames inside a link's attested TLS: messages, and one channel of app bytes at a time.

Each side ends a channel with exactly one CLOSE. When both have, the link is free again.
"""

import asyncio
import hashlib
import struct
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import TypeVar

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from hushkit.common.errors import Error, PeerError
from hushkit.riverbed.attestation import evidence
from hushkit.riverbed.attestation.evidence import Message
from hushkit.riverbed.link import messages
from hushkit.riverbed.link.messages import Done, Refusal, RefusedError
from hushkit.riverbed.link.streams import Stream

PROTOCOL = "riverbed/1"
PATH = "/.well-known/riverbed"
SMTP_VERB = "RIVERBED"
MAX_MESSAGE_BYTES = 32 << 20
_MAX_DATA_BYTES = 1 << 18
_HEADER = struct.Struct(">BI")
# Eight whole TLS records: small enough that the peer opens one frame while we seal the next.
_SENT_DATA_BYTES = (1 << 17) - _HEADER.size

_decoder = msgspec.msgpack.Decoder(
    evidence.Hello
    | evidence.Credentials
    | evidence.Challenge
    | evidence.Evidence
    | evidence.Complaint
    | evidence.Dispute
    | messages.Enter
    | messages.Order
    | messages.Done
    | messages.Refusal
    | messages.AskLoad
    | messages.Load
    | messages.Migrate
)
Answer = TypeVar("Answer", bound=Message)


class Frame(IntEnum):
    MESSAGE = 1
    DATA = 2
    END = 3
    CLOSE = 4


_KINDS = frozenset(Frame)


def key_digest(certificate: x509.Certificate) -> bytes:
    key = certificate.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(key).digest()


def _framed(kind: Frame, body: bytes | memoryview = b"") -> bytes:
    return _HEADER.pack(kind, len(body)) + body


def _expected(message: Message, kind: type[Answer]) -> Answer:
    if isinstance(message, Refusal):
        raise RefusedError(message.message, hint=message.hint, final=message.final)
    if not isinstance(message, kind):
        raise PeerError("the peer answered out of turn")
    return message


def _decoded(body: bytes) -> Message:
    try:
        message: Message = _decoder.decode(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise PeerError("the peer sent a malformed message") from None
    return message


def refusal(error: Error) -> Refusal:
    final = isinstance(error, RefusedError) and error.final
    return Refusal(error.message[:4000], error.hint and error.hint[-4000:], final)


class Link:
    def __init__(self, stream: Stream, tls_key: bytes) -> None:
        self.stream = stream
        self.tls_key = tls_key

    async def next_header(self, limit: int) -> tuple[int, int]:
        """The kind and size of the next frame, which stays unread."""
        header = await self.stream.peek(_HEADER.size)
        if len(header) < _HEADER.size:
            raise ConnectionResetError("the link was closed")
        kind, size = _HEADER.unpack(header)
        if kind not in _KINDS:
            raise PeerError("the peer sent a frame of an unknown kind")
        if size > (limit if kind == Frame.MESSAGE else _MAX_DATA_BYTES):
            raise PeerError("the peer announced a frame over the limit")
        return kind, size

    async def read_frame(self, limit: int = MAX_MESSAGE_BYTES) -> tuple[int, bytes]:
        kind, size = await self.next_header(limit)
        return kind, await self.stream.read_exactly(size, skip=_HEADER.size)

    def tell(self, message: Message) -> None:
        self.stream.send(_framed(Frame.MESSAGE, msgspec.msgpack.encode(message)))

    async def hear(self, limit: int = MAX_MESSAGE_BYTES) -> Message:
        kind, body = await self.read_frame(limit)
        if kind != Frame.MESSAGE:
            raise PeerError("the peer sent data outside a channel")
        return _decoded(body)

    async def ask(self, request: Message, answer: type[Answer]) -> Answer:
        self.tell(request)
        return _expected(await self.hear(), answer)


class Channel(Stream):
    """A stream inside a link. `opening`, if given, goes out with the first bytes."""

    def __init__(
        self,
        link: Link,
        opening: Message | None = None,
        on_close: Callable[["Channel"], object] | None = None,
    ) -> None:
        super().__init__()
        self.link = link
        self._held = _framed(Frame.MESSAGE, msgspec.msgpack.encode(opening)) if opening else b""
        self._on_close = on_close
        self._closed = self._peer_ended = self.peer_closed = False
        # A reader left waiting when the channel is closed must end before the link is free.
        # Otherwise it would take what is meant for the link's next user.
        self._reading = asyncio.Lock()

    def _put(self, frames: bytes) -> None:
        if not self._closed and (self._held or frames):
            self.link.stream.send(self._held + frames)
            self._held = b""

    def flush(self) -> None:
        self._put(b"")

    async def _next_frame(self) -> tuple[int, bytes]:
        async with self._reading:
            if self.peer_closed or self._closed:
                raise ConnectionResetError("the channel was closed")
            kind, body = await self.link.read_frame(_MAX_DATA_BYTES)
            self.peer_closed = kind == Frame.CLOSE
        return kind, body

    async def confirmation(self) -> Done:
        self.flush()
        kind, body = await self._next_frame()
        if kind != Frame.MESSAGE:
            raise PeerError("the peer did not confirm")
        return _expected(_decoded(body), Done)

    async def _receive(self) -> bytes:
        while not self._peer_ended:
            kind, body = await self._next_frame()
            if kind == Frame.DATA and body:
                return body
            if kind == Frame.MESSAGE:
                _expected(_decoded(body), Done)
            self._peer_ended = kind == Frame.END
        return b""

    def send(self, data: bytes) -> None:
        whole = memoryview(data)
        for start in range(0, len(data), _SENT_DATA_BYTES):
            self._put(_framed(Frame.DATA, whole[start : start + _SENT_DATA_BYTES]))

    async def drain(self) -> None:
        if self.peer_closed or self._closed:
            raise ConnectionResetError("the channel was closed")
        await self.link.stream.drain()

    def finish(self) -> None:
        self._put(_framed(Frame.END))

    async def wait_until_gone(self) -> None:
        async with self._reading:
            while not self.peer_closed:
                self.peer_closed = (await self.link.read_frame(_MAX_DATA_BYTES))[0] == Frame.CLOSE

    def close(self) -> None:
        if not self._closed:
            with suppress(OSError):
                self._put(_framed(Frame.CLOSE))
            self._closed = True
            if self._on_close:
                self._on_close(self)
