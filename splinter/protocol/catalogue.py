"""The catalogue: the public description of a derived table, which the client downloads.

A derived table is a list of fixed-width *entries*, sorted by key and cut into *blocks*:

    entry = 1 | key codes | group codes | value codes | sums        (all zero if absent)
    block = its number | summary entries | its own entries | padding to whole words

The summary, in a table of sums with a range, totals all earlier blocks for each group. A *sheet*
is an array of equal blocks, and a private lookup fetches one of them.
"""

from typing import Literal

from hushkit.splinter.protocol.shapes import Record

NUMBER_BYTES = 4
MAX_COMPARED_BYTES = 16
SEARCH_DIGIT_BITS = 4
POSITION_BYTES = 4


class Coding(Record, frozen=True):
    """How a column's values become codes that sort as the values do. NULL is code 0.

    A number's code is its ordinal, less `low`, plus one. A string's is its bytes, padded with
    zeros, then its length plus one. With a `dictionary`, which lists the codes in use, entries
    hold places in that list.
    """

    type: str
    code_bytes: int
    low: str = "0"
    length_bytes: int = 0
    hashed: bool = False
    dictionary: bytes | None = None

    @property
    def listed(self) -> int:
        return len(self.dictionary or b"") // self.code_bytes

    @property
    def width(self) -> int:
        return self.code_bytes if self.dictionary is None else bytes_for(self.listed - 1)


Role = Literal["rows", "count", "sum", "squares", "above", "below"]


class Field(Record, frozen=True):
    """A signed part of a total, worth 2**shift. NaN counts both `above` and `below` all numbers.

    A measure without NULLs has no `count`, which would equal `rows`.
    """

    measure: int
    role: Role
    shift: int
    width: int


class Sheet(Record, frozen=True):
    blocks: int
    width: int


class Index(Record, frozen=True):
    """A sheet of sorted entries. A block's fence is the start of its first key, or zero at first.

    `fences` lists the fence of every `stride`-th block.
    """

    sheet: int
    key_bytes: int
    entry_bytes: int
    summary_entries: int
    fence_bytes: int
    stride: int
    fences: bytes


class Catalogue(Record, frozen=True):
    content: bytes  # SHA-256 of the sheets
    key_order: tuple[int, ...]  # the shape's keys, most significant first
    keys: tuple[Coding, ...]  # in that order
    groups: tuple[Coding, ...]
    values: tuple[Coding, ...]
    measure_types: tuple[str, ...]
    fields: tuple[Field, ...]
    sheets: tuple[Sheet, ...]
    index: Index
    # Sheet i holds the best entries of each aligned run of 2**i blocks.
    aligned: tuple[int, ...] = ()
    # For the private search: an index for each digit of the rank, and a sheet of single entries.
    digits: tuple[Index, ...] = ()
    singles: int | None = None


def bytes_for(largest: int) -> int:
    return max(1, -(-max(largest, 0).bit_length() // 8))
