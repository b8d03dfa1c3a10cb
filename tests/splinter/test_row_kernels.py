"""The C that lays out derived tables, against numpy and Python's own sort."""

import numpy as np
import pytest

from hushkit.native.scan.rows import copy_rows, order_rows


@pytest.mark.parametrize("count", [0, 1, 2, 255, 256, 3000])
@pytest.mark.parametrize("width", [0, 1, 3, 7, 8, 9, 20])
def test_rows_are_sorted_stably_and_copied(count, width):
    chance = np.random.default_rng(count + width)
    rows = chance.choice(np.array([0, 1, 255], np.uint8), (count, width + 2))[:, 1:-1]
    rows[:, 1:2] = 7
    order = order_rows(rows)
    assert order.tolist() == sorted(range(count), key=lambda place: rows[place].tobytes())
    for places in (None, order):
        target = np.zeros((count, width + 2), np.uint8)
        copy_rows(target[:, 1:-1], rows, places)
        assert np.array_equal(target[:, 1:-1], rows if places is None else rows[places])
        assert not target[:, [0, -1]].any()


def test_nothing_out_of_bounds_reaches_c():
    rows, target = np.zeros((4, 2), np.uint8), np.zeros((1, 2), np.uint8)
    for source, places in [(rows, [4]), (rows, [-1]), (rows, [0, 1]), (rows[::-1], [0])]:
        with pytest.raises(ValueError):
            copy_rows(target, source, np.array(places))
