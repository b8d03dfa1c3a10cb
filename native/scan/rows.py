"""Copy and sort the rows of byte matrices, which numpy does slowly when rows are short."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushkit.native._core import ffi, lib

Matrix = NDArray[np.uint8]
Places = NDArray[np.intp]


def _start(array: NDArray[Any], element: str) -> Any:
    return ffi.cast(f"{element} *", array.ctypes.data)


def _check(rows: Matrix) -> None:
    if rows.dtype != np.uint8 or rows.ndim != 2:
        raise ValueError("expected a matrix of bytes")
    if rows.size and (rows.strides[0] < 0 or (rows.shape[1] > 1 and rows.strides[1] != 1)):
        raise ValueError("a row's bytes must be adjacent, and rows must ascend in memory")


def copy_rows(target: Matrix, source: Matrix, places: Places | None = None) -> None:
    """`target[:] = source[places]`, for matrices that do not overlap."""
    _check(target)
    _check(source)
    count = len(source if places is None else places)
    if target.shape != (count, source.shape[1]) or not target.flags.writeable:
        raise ValueError("the target does not fit")
    if not target.size:
        return
    chosen = ffi.NULL
    if places is not None:
        places = np.require(places, np.int64, ("C", "A"))
        if places.ndim != 1 or places.view(np.uint64).max() >= len(source):
            raise ValueError("a place is out of range")
        chosen = _start(places, "uint64_t")
    ends = (_start(target, "uint8_t"), target.strides[0], _start(source, "uint8_t"))
    lib.hk_rows_copy(*ends, source.strides[0], source.shape[1], chosen, count)


def order_rows(rows: Matrix) -> Places:
    """The stable order of the rows, as strings of bytes."""
    _check(rows)
    count, width = rows.shape
    order, scratch = np.empty(count, np.int64), np.empty(count, np.int64)
    results = _start(order, "uint64_t"), _start(scratch, "uint64_t")
    lib.hk_rows_order(_start(rows, "uint8_t"), max(0, rows.strides[0]), width, count, *results)
    return order
