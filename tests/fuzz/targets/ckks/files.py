"""Keys, inputs and results. Damage to a ciphertext is refused, and never changes a result."""

from functools import cache

import numpy as np

from hushkit import Error
from hushkit.mage import ckks
from hushkit.mage.ckks.owner import read_results
from tests.fuzz.targets.ckks._resealing import describe, new_folder, rebuild
from tests.mage.ckks.checks import plan_of

NAMES = ["secret", "key", "in", "out"]
X = np.array([0.5, -1])


@cache
def _originals():
    folder, plan = new_folder(), plan_of(lambda x: x.rotate(1), {"x": 2})
    secret, key, sent, results = (folder / name for name in NAMES)
    ckks.keygen(plan, secret_key=secret, server_key=key)
    ckks.encrypt(plan, {"x": X}, secret_key=secret, output=sent)
    ckks.run(plan, sent, server_key=key, output=results)
    return folder, plan


def seeds():
    return [seed for name in NAMES for seed in describe(_originals()[0] / name)]


def check(data):
    folder, plan = _originals()
    name, says_the_same = rebuild(data, folder, NAMES)
    if name is None:
        return
    secret, key, sent, results = (folder / ("mutant" if n == name else n) for n in NAMES)
    try:
        if name in ("key", "in"):
            ckks.run(plan, sent, server_key=key, output=(results := folder / "new"))
        arrays = read_results(results, secret)
    except Error:
        return
    assert all(np.isfinite(array).all() for array in arrays.values())
    if says_the_same:
        assert np.allclose(arrays["r0"], X[::-1], atol=1e-4)
