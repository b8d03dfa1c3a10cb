"""Weighted sums over a flat sheet of words, read as rows of `width`; the last may be short."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushkit.native._core import ffi, lib

Words = NDArray[np.uint64]
SKETCH_HASHES: int = lib.HK_SKETCH_HASHES


def _pointer(array: NDArray[Any], element: type[np.generic], count: int) -> Any:
    if array.dtype != element or array.size != count:
        raise ValueError(f"expected {count} values of {element.__name__}")
    aligned = np.require(array, requirements=("C", "A"))
    return ffi.from_buffer(f"{element.__name__}_t[]", aligned)


def _rows(sheet: Words, width: int) -> int:
    if width < 1:
        raise ValueError("a row holds at least one word")
    return -(-sheet.size // width)


def _run(function: Any, sheet: Words, width: int, weights: Any, out: Words) -> Words:
    words = _pointer(sheet, np.uint64, sheet.size)
    function(words, sheet.size, width, weights, _pointer(out, np.uint64, out.size))
    return out


def xor_rows(sheet: Words, width: int, bits: NDArray[np.uint8]) -> Words:
    selector = _pointer(bits, np.uint8, -(-_rows(sheet, width) // 8))
    return _run(lib.hk_scan_xor, sheet, width, selector, np.zeros(width, np.uint64))


def add_rows_wide(sheet: Words, width: int, weights: Words) -> Words:
    """Weights and sums have 128 bits: a last axis of two words, low word first."""
    selector = _pointer(weights, np.uint64, 2 * _rows(sheet, width))
    return _run(lib.hk_scan_add_wide, sheet, width, selector, np.zeros((width, 2), np.uint64))


def sketch_rows(
    sheet: Words, width: int, weights: Words, hashes: NDArray[np.uint8], cells: int
) -> Words:
    if not 1 <= cells <= 256 or cells & (cells - 1):
        raise ValueError("cells must be a power of two up to 256")
    rows = _rows(sheet, width)
    out = np.zeros(SKETCH_HASHES * cells * width, np.uint64)
    lib.hk_scan_sketch(
        _pointer(sheet, np.uint64, rows * width),
        rows,
        width,
        _pointer(weights, np.uint64, rows),
        _pointer(hashes, np.uint8, rows * SKETCH_HASHES),
        cells,
        _pointer(out, np.uint64, out.size),
    )
    return out
