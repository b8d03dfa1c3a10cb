"""The plaintext of a response, as messages that `blinding.py` encrypts one by one.

A simple response is one message: the length of a header, the header, the bodies, and zeros. A
compact one has its padding apart, so that the shell can show a page while that is on its way. It is
the size of the content, the content, perhaps the same two for the spares, and the zeros.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple, Protocol

MIN_RESPONSE_BYTES = 4096
NONCE_BYTES = 12
OVERHEAD = NONCE_BYTES + 16
_SIZE_BYTES = 4
# What a second content takes from the padding, besides its own bytes.
SPARES_OVERHEAD = _SIZE_BYTES + 2 * OVERHEAD
_TOP_BIT = 1 << 31


class Body(Protocol):
    """Bytes, or a file that can be sliced like them."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> bytes: ...


class Message(NamedTuple):
    label: bytes
    """With the blinded name after it, the associated data."""
    parts: Sequence[Body]
    zeros: int = 0


class Layout(NamedTuple):
    messages: list[Message]
    size: int
    """Once it is encrypted."""


class Joined(NamedTuple):
    """A layout with each message as its label and its plaintext, in memory."""

    messages: list[tuple[bytes, bytes]]
    size: int


def joined(layout: Layout) -> Joined:
    messages = [
        (label, b"".join([*(part[:] for part in parts), bytes(zeros)]))
        for label, parts, zeros in layout.messages
    ]
    return Joined(messages, layout.size)


def padded_size(size: int) -> int:
    """Round up to one of four steps between powers of two, which costs under a quarter."""
    if size <= MIN_RESPONSE_BYTES:
        return MIN_RESPONSE_BYTES
    step = 1 << ((size - 1).bit_length() - 3)
    return -(-size // step) * step


def framed(header: bytes, bodies: Sequence[Body], *, deflated: bool = False) -> list[Body]:
    return [struct.pack(">I", len(header) | _TOP_BIT * deflated) + header, *bodies]


def size_of(content: Sequence[Body]) -> int:
    return sum(map(len, content))


def simple(content: Sequence[Body]) -> Layout:
    size = size_of(content)
    return Layout([Message(b"", content, padded_size(size) - size)], padded_size(size) + OVERHEAD)


def compact(content: Sequence[Body], padded: int, spares: Sequence[Body] = ()) -> Layout:
    """Its size follows from `padded` alone, whether or not there are spares."""
    messages = _sized(b"", content, is_last=not spares)
    zeros = padded - size_of(content)
    if spares:
        messages += _sized(b"spare", spares, is_last=True)
        zeros -= SPARES_OVERHEAD + size_of(spares)
    return Layout([*messages, Message(b"zeros", (), zeros)], padded + _SIZE_BYTES + 3 * OVERHEAD)


def _sized(label: bytes, content: Sequence[Body], *, is_last: bool) -> list[Message]:
    size = struct.pack(">I", (size_of(content) + OVERHEAD) | _TOP_BIT * (not is_last))
    return [Message(b"size" + label, [size]), Message(label, content)]
