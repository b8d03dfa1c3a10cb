"""Inputs for the paper's workloads, and their results by numpy."""

import numpy as np


def _table(random, n, *, keys, ordered):
    table = np.empty(n, [("key", "u4"), ("value", "u8")])
    table["key"] = random.integers(0, keys, n)
    table["value"] = random.integers(0, 2**64, n, np.uint64)
    return np.sort(table) if ordered else table


def make_inputs(name, n):
    random = np.random.default_rng(n)
    if name == "mvmul":
        shapes = {"matrix": (n, n), "vector": n}
        return {key: random.integers(0, 256, shape, np.uint8) for key, shape in shapes.items()}
    if name == "binfclayer":
        bits = np.zeros((n + 1, -(-n // 64) * 64), np.uint8)
        bits[:, :n] = random.integers(0, 2, (n + 1, n), np.uint8)
        words = np.packbits(bits, axis=1, bitorder="little").view("u8")
        return {"weights": words[:n], "activations": words[n]}
    keys = n if name == "ljoin" else 2**32
    return {side: _table(random, n, keys=keys, ordered=name == "merge") for side in "ab"}


def check_outputs(name, n, inputs, outputs):
    (result,) = (outputs[key] for key in outputs)
    if name == "mvmul":
        assert np.array_equal(result, inputs["matrix"] @ inputs["vector"])
    elif name == "binfclayer":
        agreeing = n - np.bitwise_count(inputs["weights"] ^ inputs["activations"]).sum(axis=1)
        assert np.array_equal(result, 2 * agreeing >= n)
    elif name == "ljoin":
        a, b = inputs["a"][:, None], inputs["b"]
        found = a["key"] == b["key"]
        expected = {"found": True, "key": a["key"], "a": a["value"], "b": b["value"]}
        for field, values in expected.items():
            assert np.array_equal(result[field].astype("u8"), np.where(found, values, 0))
    else:
        both = np.sort(np.concatenate([inputs["a"], inputs["b"]]))
        assert np.array_equal(result["key"], both["key"])
        assert np.array_equal(np.sort(result.astype(both.dtype)), both)
