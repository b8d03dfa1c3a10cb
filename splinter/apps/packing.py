"""Compressed MessagePack, in which the applications' tables hold all that is not a plain cell."""

import zlib
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from hushkit.common.errors import PeerError

MAX_UNPACKED_BYTES = 256 << 20

_Value = TypeVar("_Value")


def malformed() -> PeerError:
    return PeerError(
        "the providers' answer does not make sense",
        hint="With --check-answers, a provider that alters its answers is detected.",
    )


def pack(value: object) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(value))


def unpack(data: bytes, kind: type[_Value]) -> _Value:
    try:
        plain = zlib.decompressobj().decompress(data, MAX_UNPACKED_BYTES)
        return msgspec.msgpack.decode(plain, type=kind)
    except (zlib.error, msgspec.MsgspecError, TypeError, UnicodeError, RecursionError) as error:
        raise malformed() from error


def to_steps(numbers: NDArray[Any]) -> list[int]:
    """Each number less the one before it: small where neighbours are alike."""
    steps: list[int] = np.diff(numbers.astype(np.int64).ravel(), prepend=0).tolist()
    return steps


def from_steps(steps: list[int]) -> NDArray[np.int64]:
    return np.array(steps, np.int64).cumsum()
