"""Answer reads: expand each share to a weight for every row, and sum the weighted rows."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushkit.common import fss
from hushkit.common.crypto import prg
from hushkit.common.errors import PeerError
from hushkit.native.scan import sums
from hushkit.native.scan.sums import SKETCH_HASHES, Words
from hushkit.splinter.protocol.messages import Method, Read, output_bits
from hushkit.splinter.provider.blocks import Stretch
from hushkit.splinter.provider.derive import DerivedTable

# A task covers this much of a sheet, in a multiple of 1024 rows: whole bytes and leaves of shares.
_TASK_BYTES = 8 << 20
_ROW_ALIGNMENT = 1024

_SCANS: dict[int, Callable[[Words, int, Any], Words]] = {
    1: sums.xor_rows,
    128: sums.add_rows_wide,
}
_SHARE_BITS = {
    Method.POINT: (1, 128),
    Method.RANK: (1, 128),
    Method.SEED: (1, 128),
    Method.VECTOR: (1, 128),
    Method.EXTRACT: (64,),
}


class Answer:
    """One sum, as tasks over disjoint rows that may run on any threads."""

    def __init__(self, tasks: list[Callable[[], Words]], share_bits: int) -> None:
        self.tasks = tasks
        self._share_bits = share_bits

    def join(self, parts: list[Words]) -> Words:
        return add_up(parts, self._share_bits)

    def compute(self) -> Words:
        return self.join([task() for task in self.tasks])


def add_up(parts: list[Words], share_bits: int) -> Words:
    if share_bits == 1:
        return reduce(np.bitwise_xor, parts)
    return fss.combine(parts, output_bits=share_bits)


def check_read(read: Read, table: DerivedTable) -> None:
    sheets = table.catalogue.sheets
    _require(read.sheet < len(sheets) and read.share_bits in _SHARE_BITS[read.method])
    if read.method == Method.EXTRACT:
        _require(read.span <= 256 and not read.span & (read.span - 1) and len(read.shares) > 1)
        _require(len(read.shares[0]) == prg.SEED_BYTES and read.sheet == table.catalogue.singles)
    elif read.method == Method.RANK:
        _require(read.span == 1 and read.sheet in table.fenced)


def plan_answers(read: Read, stretch: Stretch) -> list[Answer]:
    scan = _Scan(read, stretch)
    if read.method == Method.EXTRACT:
        return [Answer([scan.sketch], read.share_bits)]
    starts = scan.starts
    return [
        Answer([partial(scan.weighted_sum, share, start) for start in starts], read.share_bits)
        for share in read.shares
    ]


def _require(condition: bool) -> None:
    if not condition:
        raise PeerError("a lookup does not fit its derived table")


class _Scan:
    """A read sees a sheet as rows of `span` blocks. A stretch may begin and end inside a row."""

    def __init__(self, read: Read, stretch: Stretch) -> None:
        self.read = read
        self.stretch = stretch
        span = 1 if read.method == Method.EXTRACT else read.span
        block_words = stretch.blocks.shape[1] // 8
        self.words = stretch.blocks.reshape(-1).view(np.uint64)
        self.offset = stretch.first * block_words
        self.width = span * block_words
        self.rows = -(-stretch.sheet_blocks // span)
        self.step = _ROW_ALIGNMENT * max(1, _TASK_BYTES // (8 * self.width * _ROW_ALIGNMENT))
        self.first_whole = -(-stretch.first // span)
        self.stop = -(-(stretch.first + len(stretch.blocks)) // span)
        cut = [self.first_whole - 1] * bool(stretch.first % span)
        # An empty stretch answers with zeros.
        self.starts = [*cut, *range(self.first_whole, self.stop, self.step)] or [self.stop]

    def _rows(self, start: int) -> Words:
        skip = start * self.width - self.offset
        return self.words[skip : skip + self.step * self.width]

    def _key(self, share: bytes, bits: int) -> fss.Key:
        key = fss.Key.from_bytes(share)
        _require(
            key.bits == bits
            and key.output_bits == output_bits(self.read.method, self.read.share_bits)
        )
        return key

    def weighted_sum(self, share: bytes, start: int) -> Words:
        if start < self.first_whole:
            missing = self.offset - start * self.width
            rows = np.concatenate(
                [np.zeros(missing, np.uint64), self.words[: self.width - missing]]
            )
        else:
            rows = self._rows(start)
        weights = self._weights(share, start, -(-len(rows) // self.width))
        return _SCANS[self.read.share_bits](rows, self.width, weights)

    def _weights(self, share: bytes, start: int, count: int) -> NDArray[Any]:
        method, share_bits = self.read.method, self.read.share_bits
        if method == Method.POINT:
            return self._key(share, self.rows.bit_length()).expand(count, start=start)
        if method == Method.RANK:
            return self._rank_weights(share, start, count)
        # Begin at a whole block of the seed's stream.
        block, extra = divmod(start * share_bits, 128)
        size = -(-(extra + count * share_bits) // 8)
        if method == Method.SEED:
            _require(len(share) == prg.SEED_BYTES)
            raw = prg.expand(share, size, first_block=block)
        else:
            _require(len(share) == -(-self.rows * share_bits // 8))
            raw = np.frombuffer(share, np.uint8, size, 16 * block)
        if extra:
            bits = np.unpackbits(raw, bitorder="little")
            return np.packbits(bits[extra : extra + count], bitorder="little")
        return raw if share_bits == 1 else raw.view(np.uint64)

    def _rank_weights(self, share: bytes, start: int, count: int) -> NDArray[Any]:
        """The fences below the bound come first, so differences select the last of them."""
        bits, fences, skip = (
            self.stretch.fence_bits,
            self.stretch.fences,
            start - self.stretch.first,
        )
        assert fences is not None
        points: NDArray[Any] = fences[skip : skip + count + 1]
        if points.shape[1] == 2:
            points = points[:, 0].astype(object) | points[:, 1].astype(object) << 64
        below = self._key(share, bits).evaluate(points.ravel())
        following = np.zeros_like(below[:count])
        following[: len(below) - 1] = below[1:]
        weights: Words = below[:count] - following
        if self.read.share_bits == 1:
            return np.packbits(weights.astype(np.uint8) & 1, bitorder="little")
        weights[:, 1] -= below[:count, 0] < following[:, 0]
        return weights

    def sketch(self) -> Words:
        """Hash the selected records into a small table, from which the client peels them."""
        salt, *shares = self.read.shares
        # A weight sums all steps before it, those of other stretches too.
        steps = np.zeros(self.stop, np.uint64)
        for share in shares:
            steps += self._key(share, self.rows.bit_length()).expand(self.stop)
        weights = steps.cumsum()
        total = np.zeros(SKETCH_HASHES * self.read.span * self.width, np.uint64)
        for start in range(self.first_whole, self.stop, self.step):
            part = weights[start : start + self.step]
            hashes = prg.expand(salt, SKETCH_HASHES * len(part), first_block=start)
            total += sums.sketch_rows(self._rows(start), self.width, part, hashes, self.read.span)
        return total
