"""Functions of secret arrays. Wherever one is expected, public numbers will do as well."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hushkit.common.errors import UsageError
from hushkit.mage.dsl import arithmetic, layout, views
from hushkit.mage.dsl.arrays import SecretArray, as_secret, combined, unify
from hushkit.mage.dsl.promotion import as_dtype, integer
from hushkit.mage.formats.types import Integer, Record, bit, record
from hushkit.mage.formats.values import MisfitError


def constant(values: Any, dtype: object) -> SecretArray:
    """Public values as a secret array of `dtype`. They are written into the plan."""
    wanted = integer(as_dtype(dtype))
    with layout.numpy_rules():
        given = np.asarray(values, None if isinstance(values, np.ndarray) else object)
    try:
        return SecretArray(arithmetic.literal(given, wanted, wanted.signed), wanted)
    except MisfitError as error:
        raise UsageError(f"the constant {error}") from None


def where(condition: Any, if_true: Any, if_false: Any) -> SecretArray:
    """Choose element by element. Beside a record, 0 stands for a record of zeros."""
    (first, second), dtype = unify([if_true, if_false])
    chosen = arithmetic.select(as_secret(condition).astype(bit)._view, first, second)
    return SecretArray(chosen, dtype)


def minimum(a: Any, b: Any) -> SecretArray:
    return combined(arithmetic.minimum, a, b)


def maximum(a: Any, b: Any) -> SecretArray:
    return combined(arithmetic.maximum, a, b)


def popcount(array: Any) -> SecretArray:
    """Count the set bits of each absolute value, as `numpy.bitwise_count` does."""
    array = as_secret(array)
    dtype = Integer(8 if integer(array.dtype).bits < 256 else 16)
    return SecretArray(arithmetic.popcount(array._view), dtype)


def concatenate(arrays: Iterable[Any], axis: int = 0) -> SecretArray:
    parts, dtype = unify(list(arrays))
    if not parts:
        raise UsageError("there is nothing to join")
    if isinstance(dtype, Record) and any(part.width != dtype.bits for part in parts):
        raise UsageError("records can be joined only with records")
    return SecretArray(layout.joined(parts, layout.as_axis(axis, len(parts[0].shape))), dtype)


def stack(arrays: Iterable[Any], axis: int = 0) -> SecretArray:
    """Join arrays of one shape along a new axis."""
    parts, dtype = unify(list(arrays))
    if not parts:
        raise UsageError("there is nothing to join")
    axis = layout.as_axis(axis, len(parts[0].shape) + 1)
    new_axis = (*[slice(None)] * axis, None)
    return SecretArray(layout.joined([layout.indexed(p, new_axis) for p in parts], axis), dtype)


def pack(**fields: Any) -> SecretArray:
    """Make records from an array for each field; `x["name"]` takes a field out again."""
    arrays = {name: as_secret(value) for name, value in fields.items()}
    dtype = record(**{name: integer(array.dtype) for name, array in arrays.items()})
    parts = layout.broadcast_together([array._view for array in arrays.values()])
    return SecretArray(views.side_by_side(parts, [field.bits for _, field in dtype.fields]), dtype)
