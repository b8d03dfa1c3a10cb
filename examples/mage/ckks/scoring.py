"""A server scores the owner's customers with its own linear model, and sees none of them.

hushkit mage plan scoring.py:scoring --arg customers=10000 --arg features=12 -o scoring.plan

The steps that follow are in docs/mage/ckks.md. Running this file plays both roles.
"""

import numpy as np

from hushkit import mage
from hushkit.mage import ckks


@ckks.program
def scoring(customers: int, features: int) -> None:
    # Customers lie along the last axis, so that thousands share each ciphertext.
    x = ckks.input("x", (features, customers), bound=10)
    weights = ckks.plain_input("weights", features, bound=1)
    scores = (weights[:, None] * x).sum(axis=0)
    ckks.output("scores", scores)
    ckks.output("mean", scores.mean())


if __name__ == "__main__":
    random = np.random.default_rng()
    x, weights = random.uniform(-10, 10, (12, 10_000)), random.uniform(-1, 1, 12)
    plan = mage.plan(scoring(customers=10_000, features=12), memory="16MiB")
    results = ckks.run_local(plan, {"x": x, "weights": weights})
    print(plan)
    print(f"largest error: {np.abs(results['scores'] - weights @ x).max():.1e}")
