"""Bitonic sorting networks of any length, in an order that keeps their work in memory.

A stage orders each element i with element i ^ mask, the smaller going to the lower index. Lengths
are padded in thought with keys above all others; those never move, so their comparisons vanish.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Step(NamedTuple):
    """Order lane k of tile `low` with lane k ^ `lane_mask` of tile `high`, perhaps the same."""

    low: int
    high: int
    lane_mask: int


def _halving(first: int) -> list[int]:
    return [first >> shift for shift in range(first.bit_length())]


class Network:
    def __init__(self, length: int, lanes: int) -> None:
        self._length, self._lanes = length, lanes
        self._tiles = -(-length // lanes)
        self._padded = 1 << (length - 1).bit_length()

    def sorting(self) -> Iterator[tuple[int, Iterator[Step]]]:
        yield from self._sort(0, self._padded)

    def merging(self) -> Iterator[tuple[int, Iterator[Step]]]:
        """For elements that first descend and then ascend."""
        yield from self._last_stages(0, _halving(self._padded // 2))

    def _sort(self, first: int, size: int) -> Iterator[tuple[int, Iterator[Step]]]:
        """Yield groups of steps, each with the number of leading tiles that are final after it."""
        if size <= self._lanes:
            sizes = _halving(size)[-2::-1]
            masks = [mask for each in sizes for mask in (each - 1, *_halving(each // 4))]
            yield first // self._lanes + 1, self._stages(first // self._lanes, masks)
            return
        for half in (first, first + size // 2):
            if half < self._length:
                for _, steps in self._sort(half, size // 2):
                    yield 0, steps
        if first + size // 2 < self._length:
            yield from self._last_stages(first // self._lanes, [size - 1, *_halving(size // 4)])

    def _last_stages(self, tile: int, masks: Sequence[int]) -> Iterator[tuple[int, Iterator[Step]]]:
        upper, lower = self._split(masks)
        block = 1 << sum(mask >= self._lanes for mask in lower)
        for each in range(tile, min(tile + block, self._tiles)) if upper else ():
            yield 0, self._stages(each, upper)
        for each in range(tile, min(tile + (block << len(upper)), self._tiles), block):
            yield each + block, self._stages(each, lower)

    def _split(self, masks: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
        middle = (sum(mask >= self._lanes for mask in masks) + 1) // 2
        return masks[:middle], masks[middle:]

    def _reach(self, tile: int, masks: Sequence[int]) -> list[int]:
        tiles = [tile]
        for mask in reversed(masks):
            if mask >= self._lanes:
                tiles += [each ^ mask // self._lanes for each in tiles]
        return tiles

    def _stages(self, tile: int, masks: Sequence[int]) -> Iterator[Step]:
        """Run the stages on every tile that they connect with `tile`.

        Stage by stage, all those tiles would pass through memory each time. Instead the first half
        of the stages runs on one small group of tiles after another, and then the second half; and
        so on within each half. Whatever the memory, some level's groups fit it.
        """
        upper, lower = self._split(masks)
        if not upper:
            if tile < self._tiles:
                yield from (Step(tile, tile, mask) for mask in masks)
        elif not lower and len(upper) == 1:
            low, high = sorted(self._reach(tile, masks))
            if high < self._tiles:
                yield Step(low, high, masks[0] % self._lanes)
        else:
            for stages, others in ((upper, lower), (lower, upper)):
                for each in self._reach(tile, others):
                    yield from self._stages(each, stages)
