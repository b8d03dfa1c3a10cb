import doctest
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushkit import UsageError
from hushkit.common import fss


def values(shares, output_bits):
    joined = fss.combine(shares, output_bits=output_bits).tolist()
    return [low | high << 64 for low, high in joined] if output_bits == 128 else joined


@st.composite
def functions(draw, most_bits):
    """Keys, the same function in the clear, and points where it may change."""
    bits = draw(st.integers(1, most_bits))
    last = 2**bits - 1
    points = st.sampled_from([0, last]) | st.integers(0, last)
    a, b, value = draw(points), draw(points), draw(st.integers(-(2**127), 2**128))
    width = draw(st.sampled_from([64, 128]))
    bound = a + draw(st.booleans())
    share, arguments, holds = draw(
        st.sampled_from(
            [
                (fss.point, [a], lambda x: x == a),
                (fss.less_than, [bound], lambda x: x < bound),
                (fss.interval, [a, b], lambda x: a <= x <= b),
            ]
        )
    )
    keys = share(*arguments, value, bits=bits, output_bits=width)
    edges = [x for end in (0, a, b, last) for x in (end - 1, end, end + 1) if 0 <= x <= last]
    edges += [a ^ 1 << bit for bit in range(bits)]
    return keys, lambda x: value * holds(x) % 2**width, edges


@given(functions(most_bits=128))
def test_shares_of_scattered_points_add_up(function):
    keys, plain, points = function
    shares = [fss.Key.from_bytes(key.to_bytes()).evaluate(points) for key in keys]
    assert values(shares, keys[0].output_bits) == list(map(plain, points))


@given(functions(most_bits=14), st.data())
def test_shares_of_any_range_add_up(function, data):
    keys, plain, _ = function
    size = 2 ** keys[0].bits
    start = data.draw(st.integers(0, size))
    count = data.draw(st.none() | st.integers(0, size - start))
    points = range(start, size if count is None else start + count)
    shares = [key.expand(count, start=start) for key in keys]
    assert values(shares, keys[0].output_bits) == list(map(plain, points))
    assert np.array_equal(shares[0], keys[0].evaluate(np.array(points, np.int64)))


@given(st.integers(1, 19), st.data())
def test_one_bit_shares_are_packed(bits, data):
    at, start = (data.draw(st.integers(0, 2**bits - 1)) for _ in range(2))
    count = data.draw(st.integers(0, 2**bits - start))
    keys = fss.point(at, bits=bits, output_bits=1)
    packed = fss.combine([key.expand(count, start=start) for key in keys], output_bits=1)
    expected = np.arange(start, start + count) == at
    assert np.array_equal(packed, np.packbits(expected, bitorder="little"))
    assert values([key.evaluate([at, at ^ 1]) for key in keys], 1) == [1, 0]


def test_points_keep_their_shape():
    keys = fss.point(3, 9, bits=8)
    grid = np.arange(12).reshape(3, 4).T
    assert np.array_equal(fss.combine([key.evaluate(grid) for key in keys]), 9 * (grid == 3))
    assert fss.combine([key.evaluate(3) for key in keys]) == 9


def test_key_sizes_do_not_depend_on_the_secret():
    ranges = [(0, 255), (7, 7), (9, 3), (0, 0)]
    assert len({len(k.to_bytes()) for r in ranges for k in fss.interval(*r, bits=8)}) == 1


def test_keys_survive_pickling_and_print_no_secret():
    key, _ = fss.less_than(77, bits=16)
    assert pickle.loads(pickle.dumps(key)) == key
    assert repr(key) == "<comparison key: 16 bits to 64, 425 bytes>"


@given(st.data())
def test_damaged_keys_are_refused_or_still_usable(data):
    encoded = bytearray(fss.interval(3, 9, bits=5)[0].to_bytes())
    encoded[data.draw(st.integers(0, 4) | st.integers(0, len(encoded) - 1))] = data.draw(
        st.integers(0, 255)
    )
    encoded = bytes(encoded)[: data.draw(st.none() | st.integers(0, len(encoded)))]
    try:
        key = fss.Key.from_bytes(encoded)
    except UsageError:
        return
    assert key.to_bytes() == encoded
    assert len(key.expand(2)) == 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: fss.point(8, bits=3), "from 0 to 7"),
        (lambda: fss.point(1.5, bits=3), "integer"),
        (lambda: fss.point(0, bits=129), "from 1 to 128"),
        (lambda: fss.less_than(1, bits=8, output_bits=1), "64, 128"),
        (lambda: fss.point(0, bits=3)[0].evaluate([8]), "from 0 to 7"),
        (lambda: fss.point(0, bits=64)[0].evaluate(np.array([-1])), "from 0"),
        (lambda: fss.point(0, bits=3)[0].evaluate(np.array([1.0])), "integers"),
        (lambda: fss.point(0, bits=3)[0].expand(9), "from 0 to 8"),
        (lambda: fss.point(0, bits=128)[0].expand(), "would not fit"),
        (lambda: fss.Key.from_bytes(fss.point(0, bits=9)[0].to_bytes() + b"\0"), "too long"),
        (lambda: fss.combine([np.zeros(2, np.uint64), np.zeros(1, np.uint64)]), "one shape"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(UsageError, match=message):
        mistake()


def test_the_module_example_runs():
    assert doctest.testmod(fss) == (0, 2)
