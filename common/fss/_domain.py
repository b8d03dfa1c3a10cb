"""Check numbers and arrays of points against a domain of so many bits."""

import operator
from typing import SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hushkit.common.errors import UsageError

_WORD = (1 << 64) - 1


def integer(number: SupportsIndex, name: str) -> int:
    try:
        return operator.index(number)
    except TypeError:
        raise UsageError(f"{name} must be an integer, not {type(number).__name__}") from None


def within(number: SupportsIndex, name: str, low: int, high: int) -> int:
    checked = integer(number, name)
    if not low <= checked <= high:
        # Without the number itself, which may be the secret.
        raise UsageError(f"{name} must be from {low} to {high}")
    return checked


def checked_range(count: int | None, start: int, bits: int) -> tuple[int, int]:
    size = 1 << min(bits, 64)
    start = within(start, "start", 0, size)
    count = within(size - start if count is None else count, "count", 0, size - start)
    if count > 1 << 40:
        raise UsageError(
            f"{count} outputs would not fit in memory",
            hint="Pass count and start to expand a part, or use evaluate.",
        )
    return count, start


def point_words(points: ArrayLike, bits: int) -> tuple[NDArray[np.uint64], tuple[int, ...]]:
    """Return a row of one or two words for each point, low word first, and the points' shape."""
    # numpy would turn a list that mixes large and small integers into floats.
    array = points if isinstance(points, np.ndarray) else np.array(points, dtype=object)
    if array.dtype == object:
        numbers = [within(x, "each point", 0, (1 << bits) - 1) for x in array.flat]
        words = np.array([(x & _WORD, x >> 64) for x in numbers], np.uint64)
        return words.reshape(-1, 2), array.shape
    if array.dtype.kind not in "iu":
        raise UsageError(f"points must be integers, not {array.dtype}")
    if array.size:
        for extreme in (array.min(), array.max()):
            within(extreme, "each point", 0, (1 << bits) - 1)
    return array.astype(np.uint64, copy=False).reshape(-1, 1), array.shape
