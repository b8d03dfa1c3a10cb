"""Cut sorted entries into the blocks of a sheet, and fence them."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from hushkit.splinter.protocol.catalogue import MAX_COMPARED_BYTES, NUMBER_BYTES, Index
from hushkit.splinter.provider.columns import (
    Matrix,
    Places,
    big_endian,
    run_lengths,
    run_starts,
    words,
)
from hushkit.splinter.provider.entries import check_size

# Smaller blocks would save less in answers than their fences cost. Larger ones would make answers
# grow with the table, so past that size the catalogue lists only some fences.
_SMALLEST_BLOCK = 96
_LARGEST_BLOCK = 768
_USUAL_FENCE_BYTES = 4
_USUAL_ROOM = 16 << 10


@dataclass(frozen=True)
class Stretch:
    """Consecutive blocks of a sheet, from the `first`: all of it, or one worker's part."""

    blocks: Matrix
    first: int
    sheet_blocks: int
    fence_bits: int = 0
    fences: NDArray[np.uint64] | None = None  # of these blocks and the next

    @property
    def size(self) -> int:
        return self.blocks.nbytes + (0 if self.fences is None else self.fences.nbytes)

    def part(self, place: int, parts: int) -> "Stretch":
        start, stop = (len(self.blocks) * end // parts for end in (place, place + 1))
        fences = None if self.fences is None else self.fences[start : stop + 1]
        return replace(
            self, blocks=self.blocks[start:stop], first=self.first + start, fences=fences
        )


@dataclass
class Sheets:
    """The sheets of a derived table, as they are made."""

    max_bytes: int
    arrays: list[Matrix] = field(default_factory=list)
    # All fences of each sheet whose lookups may compare against them, as `Key.evaluate` wants.
    fences: dict[int, tuple[int, NDArray[np.uint64]]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        fences = sum(points.nbytes for _, points in self.fences.values())
        return fences + sum(array.nbytes for array in self.arrays)

    def whole(self) -> tuple[Stretch, ...]:
        return tuple(
            Stretch(array, 0, len(array), *self.fences.get(place, (0, None)))
            for place, array in enumerate(self.arrays)
        )

    def new(self, blocks: int, width: int) -> Matrix:
        width += -width % 8
        check_size(self.size + blocks * width, self.max_bytes)
        self.arrays.append(np.zeros((blocks, width), np.uint8))
        return self.arrays[-1]

    def add_blocks(self, entries: Matrix, block_of: Places, blocks: int, reserved: int = 0) -> int:
        """Add a sheet with each entry in its block, after `reserved` free places."""
        width = entries.shape[1]
        loads = np.bincount(block_of, minlength=blocks)
        capacity = max(1, int(loads.max()))
        sheet = self.new(blocks, NUMBER_BYTES + (reserved + capacity) * width)
        sheet[:, :NUMBER_BYTES] = big_endian(np.arange(blocks), NUMBER_BYTES)
        # Whole entries as single items, which numpy copies far faster than rows of bytes.
        places = slots(sheet, width)[:, reserved : reserved + capacity].view(f"V{width}")[:, :, 0]
        places[np.arange(capacity) < loads[:, None]] = entries.view(f"V{width}")[:, 0]
        return len(self.arrays) - 1

    def add_index(
        self, entries: Matrix, key_bytes: int, block_of: Places, room: int, summary: int = 0
    ) -> Index:
        blocks = int(block_of.max(initial=0)) + 1
        sheet = self.add_blocks(entries, block_of, blocks, summary)
        fences = _fences(entries[:, 1 : 1 + key_bytes], block_of)
        fence_bytes = fences.shape[1]
        check_size(fence_bytes, room)
        stride = -(-blocks // (room // fence_bytes))
        if stride > 1 and fence_bytes <= MAX_COMPARED_BYTES:
            self.fences[sheet] = (8 * fence_bytes, np.ascontiguousarray(words(fences)[:, ::-1]))
        listed = fences[::stride].tobytes()
        return Index(sheet, key_bytes, entries.shape[1], summary, fence_bytes, stride, listed)


def slots(sheet: Matrix, entry_bytes: int) -> Matrix:
    """A view of a sheet by block, place and byte."""
    capacity = (sheet.shape[1] - NUMBER_BYTES) // entry_bytes
    shape, strides = (len(sheet), capacity, entry_bytes), (sheet.shape[1], entry_bytes, 1)
    return np.ndarray(shape, np.uint8, sheet, NUMBER_BYTES, strides)


def usual_capacity(entries: Matrix, room: int) -> int:
    count, width = entries.shape
    wanted = -(-count * _USUAL_FENCE_BYTES // min(room, _USUAL_ROOM))
    return max(1, _SMALLEST_BLOCK // width, min(wanted, _LARGEST_BLOCK // width))


def whole_key_blocks(entries: Matrix, key_bytes: int, room: int) -> Places:
    """Keep each key's entries in one block, so that one lookup finds them all."""
    starts = run_starts(entries[:, 1 : 1 + key_bytes])
    lengths = run_lengths(starts, len(entries))
    longest = int(lengths.max(initial=1))
    capacity = longest * max(1, usual_capacity(entries, room) // longest)
    return np.repeat(starts // capacity, lengths)


def _fences(keys: Matrix, block_of: Places) -> Matrix:
    """Each block's first key, cut to the bytes that tell it from the key before it."""
    firsts = np.flatnonzero(block_of[1:] != block_of[:-1]) + 1
    if not len(firsts) or not keys.shape[1]:
        return np.zeros((len(firsts) + 1, 1), np.uint8)
    differs = keys[firsts] != keys[firsts - 1]
    differs[:, -1] = True
    width = int(differs.argmax(axis=1).max()) + 1
    return np.vstack([np.zeros((1, width), np.uint8), keys[firsts, :width]])
