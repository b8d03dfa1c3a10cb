import os
from collections import Counter

import numpy as np
import pytest

from hushkit import Error
from hushkit.common import fss


@pytest.mark.parametrize("name", fss.SCHEMES)
def test_our_schemes_conform(name):
    fss.check(fss.SCHEMES[name], bits=(1, 2, 3, 9))
    figures = fss.benchmark(fss.SCHEMES[name], bits=10, points=64)
    assert figures["key_bytes"] == len(fss.SCHEMES[name].share(0, 0, 10)[0])


class Table:
    """A researcher's scheme: the whole table, shared by XOR."""

    def share(self, at, value, bits):
        mask = np.frombuffer(os.urandom(8 << bits), np.uint64)
        other = mask.copy()
        other[at] ^= np.uint64(value)
        return mask.tobytes(), other.tobytes()

    def evaluate(self, key, points):
        return np.frombuffer(key, np.uint64)[points]

    def combine(self, shares):
        return shares[0] ^ shares[1]


class IgnoresLastBit(Table):
    def evaluate(self, key, points):
        return super().evaluate(key, points & ~np.uint64(1))


class LeaksInSize(Table):
    def share(self, at, value, bits):
        return [key + bytes(8 * at) for key in super().share(at, value, bits)]


class LeaksInBits(Table):
    def share(self, at, value, bits):
        return [key + at.to_bytes(8) for key in super().share(at, value, bits)]


@pytest.mark.parametrize(
    ("flawed", "message"),
    [(IgnoresLastBit, "wrong values"), (LeaksInSize, "size"), (LeaksInBits, "gives the secret")],
)
def test_the_check_passes_a_sound_scheme_and_catches_flaws(flawed, message):
    fss.check(Table(), bits=(1, 4))
    with pytest.raises(Error, match=message):
        fss.check(flawed(), bits=(1, 4))


@pytest.mark.parametrize("parties", [2, 3, 5])
def test_xor_shares_of_a_range_combine(parties):
    keys = fss.xor_point(77, 5, bits=7, parties=parties)
    shares = [fss.XorKey.from_bytes(key.to_bytes()).expand(90, start=20) for key in keys]
    assert np.array_equal(np.bitwise_xor.reduce(shares), 5 * (np.arange(20, 110) == 77))
    assert keys[0].evaluate([]).shape == (0,)


def test_all_but_one_party_cannot_tell_the_special_row():
    keys = fss.xor_point(0, bits=4, parties=3)
    held = np.array([key._seeds.any(axis=-1) for key in keys])

    def distinct_row_patterns(parties):
        rows = held[parties].transpose(1, 2, 0).tolist()
        return len({frozenset(Counter(map(tuple, row)).items()) for row in rows})

    assert [distinct_row_patterns(pair) for pair in ([0, 1], [0, 2], [1, 2])] == [1, 1, 1]
    assert distinct_row_patterns([0, 1, 2]) == 2
