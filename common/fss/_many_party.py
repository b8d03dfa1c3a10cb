"""The many-party point function of Boyle, Gilboa and Ishai (2015), which the Splinter paper uses.

The domain is a grid. Each row has 2^(p-1) seeds, each held by a different subset of the p parties:
every even subset in an ordinary row, where the seeds' streams cancel, and every odd subset in the
row of the point. Any p - 1 parties see the same pattern either way. Public correction rows make the
streams of the special row add up to the value.
"""

import os
import secrets
import struct
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hushkit.common.crypto import prg
from hushkit.common.errors import UsageError
from hushkit.common.fss._domain import checked_range, integer, point_words, within

MAX_BITS = 32
MAX_PARTIES = 8
_PREFIX = bytes([1, 3])  # the format's version, and the kind after the two-party ones
_HEADER = struct.Struct("2sBB")  # prefix, domain bits, parties


def _grid(bits: int, parties: int) -> tuple[int, int, int]:
    """Rows, columns and seeds a row. A square grid about balances seeds and corrections."""
    bits = within(bits, "bits", 1, MAX_BITS)
    parties = within(parties, "parties", 2, MAX_PARTIES)
    return 1 << bits // 2, 1 << (bits + 1) // 2, 1 << parties - 1


def _stream(seed: NDArray[np.uint8], columns: int) -> NDArray[np.uint64]:
    return prg.expand(seed.tobytes(), 8 * columns).view(np.uint64)


class XorKey:
    """One party's share from `xor_point`. The XOR of all parties' uint64 shares is the value."""

    def __init__(self, encoded: bytes) -> None:
        if len(encoded) < _HEADER.size or encoded[:2] != _PREFIX:
            raise UsageError("this is not a many-party key of format 1")
        self._encoded = bytes(encoded)
        self.bits: int = encoded[2]
        self.parties: int = encoded[3]
        rows, self._columns, slots = _grid(self.bits, self.parties)
        split = _HEADER.size + rows * slots * prg.SEED_BYTES
        if len(encoded) != split + slots * self._columns * 8:
            raise UsageError("this function-sharing key is cut short or too long")
        self._seeds = np.frombuffer(self._encoded[_HEADER.size : split], np.uint8)
        self._seeds = self._seeds.reshape(rows, slots, -1)
        self._corrections = np.frombuffer(self._encoded[split:], np.uint64).reshape(slots, -1)

    @classmethod
    def from_bytes(cls, encoded: bytes) -> Self:
        return cls(encoded)

    def to_bytes(self) -> bytes:
        return self._encoded

    def expand(self, count: int | None = None, *, start: int = 0) -> NDArray[np.uint64]:
        count, start = checked_range(count, start, self.bits)
        first, skip = divmod(start, self._columns)
        shares = np.empty((-(-(skip + count) // self._columns), self._columns), np.uint64)
        for index in range(len(shares)):
            shares[index] = self._row(first + index)
        return shares.ravel()[skip : skip + count]

    def evaluate(self, points: ArrayLike) -> NDArray[np.uint64]:
        words, shape = point_words(points, self.bits)
        rows, columns = np.divmod(words[:, 0].astype(np.int64), self._columns)
        shares = np.empty(len(words), np.uint64)
        order = np.argsort(rows)
        distinct, starts = np.unique(rows[order], return_index=True)
        for row, members in zip(distinct, np.split(order, starts)[1:], strict=True):
            shares[members] = self._row(row)[columns[members]]
        return shares.reshape(shape)

    def _row(self, row: int) -> NDArray[np.uint64]:
        share = np.zeros(self._columns, np.uint64)
        for seed, correction in zip(self._seeds[row], self._corrections, strict=True):
            # Zeros stand for a seed that this party does not hold.
            if seed.any():
                share ^= _stream(seed, self._columns) ^ correction
        return share

    def __repr__(self) -> str:
        return f"<XOR key: {self.bits} bits, {self.parties} parties, {len(self._encoded)} bytes>"


def xor_point(at: int, value: int = 1, *, bits: int, parties: int) -> tuple[XorKey, ...]:
    """Share a point function so that it stays hidden while any one party is honest."""
    rows, columns, slots = _grid(bits, parties)
    special_row, column = divmod(within(at, "the point", 0, (1 << bits) - 1), columns)
    seeds = np.frombuffer(os.urandom(rows * slots * prg.SEED_BYTES), np.uint8)
    seeds = seeds.reshape(rows, slots, -1)

    # A subset is a bit for each party; the last party's bit sets the parity.
    shuffler = secrets.SystemRandom()
    subsets = np.array([shuffler.sample(range(slots), slots) for _ in range(rows)])
    is_special = (np.arange(rows) == special_row)[:, None]
    subsets |= (np.bitwise_count(subsets).astype(int) & 1 ^ is_special) << parties - 1

    corrections = (
        np.frombuffer(os.urandom(slots * columns * 8), np.uint64).reshape(slots, -1).copy()
    )
    streams = [_stream(seed, columns) for seed in seeds[special_row]]
    corrections[0] = np.bitwise_xor.reduce([*corrections[1:], *streams])
    corrections[0, column] ^= np.uint64(integer(value, "value") % (1 << 64))

    header = _HEADER.pack(_PREFIX, bits, parties)
    held = [(subsets >> party & 1).astype(np.uint8)[..., None] for party in range(parties)]
    return tuple(XorKey(header + (seeds * own).tobytes() + corrections.tobytes()) for own in held)
