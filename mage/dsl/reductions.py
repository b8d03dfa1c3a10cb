"""Reductions and running sums along an axis, as trees, so that every step has many lanes."""

from collections.abc import Callable

from hushkit.mage.dsl import arithmetic, layout
from hushkit.mage.dsl.layout import along
from hushkit.mage.dsl.views import View
from hushkit.mage.formats.types import Integer

Combine = Callable[[View, View, Integer], View]


def reduce(value: View, axis: int, combine: Combine, dtype: Integer) -> View:
    """Leave the axis with length one. It must not be empty."""
    length = value.shape[axis]
    half = 1 << length.bit_length() - 1
    # Fold what exceeds a power of two first, so that the halves after it line up with tiles.
    if extra := length - half:
        folded = combine(along(value, axis, 0, extra), along(value, axis, half, length), dtype)
        value = layout.joined([folded, along(value, axis, extra, half)], axis)
    while half := half // 2:
        value = combine(along(value, axis, 0, half), along(value, axis, half, 2 * half), dtype)
    return value


def running_sum(value: View, axis: int, dtype: Integer) -> View:
    """Brent and Kung's scan: two additions for each element."""
    length = value.shape[axis]
    if length < 2:
        return value
    pairs = length // 2
    evens, odds = along(value, axis, 0, None, 2), along(value, axis, 1, None, 2)
    at_odds = running_sum(arithmetic.add(along(evens, axis, 0, pairs), odds, dtype), axis, dtype)
    later = along(evens, axis, 1, None)
    later = arithmetic.add(along(at_odds, axis, 0, later.shape[axis]), later, dtype)
    at_evens = layout.joined([along(evens, axis, 0, 1), later], axis)
    new_axis = (*[slice(None)] * (axis + 1), None)
    halves = [layout.indexed(half, new_axis) for half in (along(at_evens, axis, 0, pairs), at_odds)]
    zipped = layout.reshaped(
        layout.joined(halves, axis + 1), along(value, axis, 0, 2 * pairs).shape
    )
    return layout.joined([zipped, along(at_evens, axis, pairs, None)], axis)
