import numpy as np

from hushkit.mage.ckks import pir
from hushkit.mage.ckks.pir.layout import Layout
from tests.mage.ckks.test_pir import fetch


def test_a_record_longer_than_a_ciphertext(tmp_path):
    records = [b"short", np.random.default_rng(0).bytes(8300)]
    size = pir.pack(records, output=tmp_path / "db")
    assert len(Layout(*size).bands()) == 2
    assert fetch(tmp_path, 1, size) == records[1]
