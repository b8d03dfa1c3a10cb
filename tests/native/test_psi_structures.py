"""The wrappers refuse whatever would make the C reach outside an array."""

import numpy as np
import pytest

from hushkit.native.psi import structures

CELLS = np.zeros((structures.BAND_BITS + 1, 2), np.uint64)


def bands(start):
    return np.array([[start, *[1] * (structures.BAND_BITS // 64)]], np.uint64)


@pytest.mark.parametrize(
    ("call", "fits", "strays", "complaint"),
    [
        (lambda b: structures.decode(b, CELLS), bands(1), bands(2), "past the store"),
        (lambda c: structures.decode(bands(0), c), CELLS, CELLS.astype("u4"), "expected uint64"),
        (lambda n: structures.cuckoo(np.array([[0, 1, 2]], "u4"), n), 3, 2, "past the table"),
        (lambda s: structures.route(np.array(s, "u4")), [1, 0], [1, 1], "a permutation"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(call, fits, strays, complaint):
    assert call(fits) is not None
    with pytest.raises(ValueError, match=complaint):
        call(strays)
