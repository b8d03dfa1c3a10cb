"""Point, comparison and interval functions shared between two parties."""

import os
import struct
from collections.abc import Sequence
from enum import IntEnum
from functools import cache, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

import hushkit.common.crypto  # noqa: F401  (applies HUSHKIT_KERNEL)
from hushkit.common.errors import UsageError
from hushkit.common.fss._domain import checked_range, integer, point_words, within
from hushkit.native.kernels.trees import LEAF_BITS, RANDOM_BYTES, TreeShape

_VERSION = 1
_HEADER = struct.Struct("BBBB")  # version, kind, domain bits, output bits

Shares = NDArray[Any]


class _Kind(IntEnum):
    POINT = 0
    COMPARISON = 1
    INTERVAL = 2  # the sum of two comparisons


@cache
def _tree_shape(kind: _Kind, bits: int, output_bits: int) -> TreeShape:
    try:
        return TreeShape(bits, output_bits, comparing=kind != _Kind.POINT)
    except ValueError as error:
        raise UsageError(str(error)) from None


class Key:
    """One party's share of a function, from `point`, `less_than`, `interval` or `from_bytes`.

    Shares of 64 bits are uint64. Shares of 128 bits have a last axis of two uint64, low word
    first. Shares of one bit are uint8: one each from `evaluate`, and eight from `expand`, least
    significant first. `combine` joins the two parties' shares.
    """

    def __init__(self, encoded: bytes) -> None:
        if len(encoded) < _HEADER.size:
            raise UsageError("this is too short to be a function-sharing key")
        version, kind, bits, output_bits = _HEADER.unpack_from(encoded)
        if version != _VERSION or kind not in list(_Kind):
            raise UsageError(f"this is not a two-party key of format {_VERSION}")
        self.bits: int = bits
        self.output_bits: int = output_bits
        self._kind = _Kind(kind)
        self._shape = _tree_shape(self._kind, bits, output_bits)
        self._encoded = bytes(encoded)
        body, size = self._encoded[_HEADER.size :], self._shape.key_size
        self._trees = [body[:size], body[size:]] if kind == _Kind.INTERVAL else [body]
        if not all(map(self._shape.is_key, self._trees)):
            raise UsageError("this function-sharing key is damaged, cut short or too long")

    @classmethod
    def from_bytes(cls, encoded: bytes) -> Self:
        return cls(encoded)

    def to_bytes(self) -> bytes:
        return self._encoded

    def expand(self, count: int | None = None, *, start: int = 0) -> Shares:
        """The shares at `count` consecutive points; by default, to the end of the domain."""
        count, start = checked_range(count, start, self.bits)
        per_leaf = LEAF_BITS // self.output_bits
        first, skip = divmod(start, per_leaf)
        leaves = -(-(skip + count) // per_leaf)
        shares = self._sum([self._shape.expand(tree, first, leaves) for tree in self._trees])
        if self.output_bits == 1:
            return _bit_slice(shares, skip, count)
        return shares[skip : skip + count]

    def evaluate(self, points: ArrayLike) -> Shares:
        """The shares at any points, which are taken to be public. Python ints may pass 64 bits."""
        words, shape = point_words(points, self.bits)
        shares = self._sum([self._shape.evaluate(tree, words) for tree in self._trees])
        return shares.reshape(shape + shares.shape[1:])

    def _sum(self, outputs: list[NDArray[np.uint8]]) -> Shares:
        if self.output_bits == 1:
            return outputs[0]
        shape = (-1,) if self.output_bits == 64 else (-1, 2)
        terms = [output.view(np.uint64).reshape(shape) for output in outputs]
        return combine(terms, output_bits=self.output_bits)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and self._encoded == other._encoded

    def __hash__(self) -> int:
        return hash(self._encoded)

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (self._encoded,)

    def __repr__(self) -> str:
        kind = self._kind.name.lower()
        return f"<{kind} key: {self.bits} bits to {self.output_bits}, {len(self._encoded)} bytes>"


def _bit_slice(packed: Shares, skip: int, count: int) -> Shares:
    if skip % 8:
        bits = np.unpackbits(packed, bitorder="little")
        return np.packbits(bits[skip : skip + count], bitorder="little")
    packed = packed[skip // 8 : -(-(skip + count) // 8)]
    if count % 8:
        packed[-1] &= (1 << count % 8) - 1
    return packed


def point(at: int, value: int = 1, *, bits: int, output_bits: int = 64) -> tuple[Key, Key]:
    """Share the function that is `value` where x == `at`, and zero elsewhere."""
    at = within(at, "the point", 0, _size(bits) - 1)
    return _share(_Kind.POINT, bits, output_bits, [(at, integer(value, "value"), False)])


def less_than(bound: int, value: int = 1, *, bits: int, output_bits: int = 64) -> tuple[Key, Key]:
    """Share the function that is `value` where x < `bound`, which may be up to 2**bits."""
    bound = within(bound, "the bound", 0, _size(bits))
    term = _below(bound, integer(value, "value"))
    return _share(_Kind.COMPARISON, bits, output_bits, [term])


def interval(
    low: int, high: int, value: int = 1, *, bits: int, output_bits: int = 64
) -> tuple[Key, Key]:
    """Share the function that is `value` where `low` <= x <= `high`; nowhere, if low > high."""
    low, high = (within(end, "each end", 0, _size(bits) - 1) for end in (low, high))
    value = integer(value, "value") * (low <= high)
    return _share(_Kind.INTERVAL, bits, output_bits, [_below(high + 1, value), _below(low, -value)])


def _size(bits: int) -> int:
    return 1 << within(bits, "bits", 1, 128)


def _below(bound: int, value: int) -> tuple[int, int, bool]:
    """x < bound as x <= bound - 1 wherever that exists, so that the point fits the domain."""
    return bound - (bound > 0), value, bound > 0


def _share(
    kind: _Kind, bits: int, output_bits: int, terms: list[tuple[int, int, bool]]
) -> tuple[Key, Key]:
    shape = _tree_shape(kind, int(bits), integer(output_bits, "output_bits"))
    first = second = _HEADER.pack(_VERSION, kind, bits, output_bits)
    for at, value, inclusive in terms:
        trees = shape.generate(
            at, value % (1 << 128), inclusive=inclusive, randomness=os.urandom(RANDOM_BYTES)
        )
        first, second = first + trees[0], second + trees[1]
    return Key(first), Key(second)


def combine(shares: Sequence[Shares], *, output_bits: int = 64) -> Shares:
    """Join the parties' shares into values: by XOR for one bit, else by addition."""
    if output_bits not in _JOINS:
        raise UsageError(f"outputs have 1, 64 or 128 bits, not {output_bits}")
    arrays = [np.asarray(share) for share in shares]
    wanted = np.dtype(np.uint8 if output_bits == 1 else np.uint64)
    if not arrays or any(a.dtype != wanted or a.shape != arrays[0].shape for a in arrays):
        raise UsageError(f"{output_bits}-bit shares must be {wanted} arrays of one shape")
    if output_bits == 128 and arrays[0].shape[-1:] != (2,):
        raise UsageError("128-bit shares must have a last axis of two words")
    return reduce(_JOINS[output_bits], arrays)


def _add_wide(a: Shares, b: Shares) -> Shares:
    total: Shares = a + b
    total[..., 1:] += total[..., :1] < a[..., :1]
    return total


_JOINS: dict[int, Any] = {1: np.bitwise_xor, 64: np.add, 128: _add_wide}
