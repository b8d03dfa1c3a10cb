"""Keys stored in format 1 must keep their meaning."""

import json
from pathlib import Path

import numpy as np
import pytest

from hushkit.common import fss

STORED = json.loads((Path(__file__).parent / "fixtures/fss-keys-1.json").read_text())
X = np.arange(64)


@pytest.mark.parametrize(
    ("name", "where"),
    [("point", X == 37), ("less_than", X < 37), ("interval", (X >= 5) & (X <= 37))],
)
def test_two_party_keys(name, where):
    keys = [fss.Key.from_bytes(bytes.fromhex(key)) for key in STORED[name]]
    assert np.array_equal(fss.combine([key.expand() for key in keys]), 9 * where)


def test_many_party_keys():
    shares = [fss.XorKey.from_bytes(bytes.fromhex(key)).expand() for key in STORED["xor_point"]]
    assert np.array_equal(np.bitwise_xor.reduce(shares), 9 * (X == 37))
