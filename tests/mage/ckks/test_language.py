import random

import numpy as np
import pytest

from hushkit import PeerError, UsageError, mage
from hushkit.mage import ckks
from tests.mage.ckks.checks import check, plan_of, rotate, stack, uniform


@pytest.mark.parametrize("shape", [(), 1, 5, 8, 4096, 5000, (2, 3)])
def test_arithmetic_at_mixed_depths(shape):
    c = uniform(shape, 9)

    def function(x, y, p):
        return [
            *(x + y, x - y, -x, 3 * x, x * 0.25, 1.5 - x, x / 3, x * y, x * y + x, x - y * y),
            *(x**3 + y, x * c + c, c - x, p * x - p, p - x * y, 2 * (x * y) - y * y + 1),
            *(x * y * x + x * y + y, -(x * y) - x * p, x * y + x * p + 0, x, sum([x, y, x])),
        ]

    check(function, {"x": shape, "y": shape, "p": shape}, plain={"p"})


def test_values_that_cancel_are_still_rescaled_and_rotated():
    check(lambda x: [(x - x + 1.5) * 0.5, rotate(x * 0, 1), (x - x) * x, x * 0], {"x": 4})


@pytest.mark.parametrize("length", [2, 7, 64, 4097, 8192])
def test_rotations_sums_and_slices_follow_the_length_of_the_vector(length):
    def function(x):
        return [
            *(rotate(x, 1), rotate(x, -3), rotate(x * x, length), x.sum(), (x + 1).mean()),
            *(x[0], x[-1], x[1:], x[1:4].sum(), x - x.sum(), (x + x.sum()).sum()),
        ]

    check(function, {"x": length})


def test_many_rotations_share_keys():
    plan = check(lambda x: sum(rotate(x, k) for k in range(32)), {"x": 32})
    assert len(plan.ckks.rotation_steps) == 8 + 5


def test_broadcasting_indexing_and_axes():
    def function(m, v, column, p):
        return [
            *(m + v, m * column, m.sum(0), m.sum(1), m.sum(), m.mean(-1, keepdims=True) - m),
            *(m[1], m[::-1, ::2], m[None, 1:, 2], m[..., None] * v[0], m.sum(1) * m[0, :3]),
            *(stack([v, m[0]]), stack([v.sum(), m[0, 0]]), rotate(m.sum(1), 1), column + p),
            *(v * p[::-1], m.sum(1) + p[:, 1], v * p[0, 0], v + p[:, ::-1], v[:3] * p.T),
            *((column + p).sum(1), (column * 2 * v).sum(1), m * np.arange(3)[:, None]),
        ]

    check(function, {"m": (3, 5), "v": 5, "column": (3, 1), "p": (3, 5)}, plain={"p"})


def test_matrix_products():
    c = uniform((3, 2), 9)

    def function(m, v, p):
        return [v @ v, m @ v, p @ v, m @ c, v @ p.T, c @ m, (m @ v) @ m, c @ (p @ v), m[:, :2] @ m]

    check(function, {"m": (2, 3), "v": 3, "p": (2, 3)}, plain={"p"})


def test_a_sum_of_products_is_relinearised_once():
    shapes = {"a": (9, 8), "b": (9, 8)}
    for function in (
        lambda a, b: (a * b).sum(0),
        lambda a, b: sum(x * y for x, y in zip(a, b, strict=True)) - 2 * a[0] * b[1] + a[3],
    ):
        assert check(function, shapes).ckks.relinearizations == 1
    assert plan_of(lambda a, b: a * b, shapes).ckks.relinearizations == 9


def power(depth):
    return lambda x: x ** (2**depth)


@pytest.mark.parametrize(("depth", "slots"), [(0, 4096), (2, 4096), (3, 8192), (8, 16384)])
def test_parameters_follow_the_depth(depth, slots):
    parameters = check(power(depth), {"x": 8}).ckks.parameters
    assert (parameters.depth, parameters.slots) == (depth, slots)
    # The Homomorphic Encryption Standard's limits for 128-bit security.
    assert parameters.modulus_bits <= {4096: 218, 8192: 438, 16384: 881}[slots]


def test_a_program_too_deep_is_refused_at_planning():
    assert plan_of(power(19), {"x": 8}).ckks.parameters.depth == 19
    with pytest.raises(UsageError, match=r"too deep: it has 20 multiplications .* allows 19"):
        plan_of(power(20), {"x": 8})
    with pytest.raises(UsageError, match="too deep for values that may reach"):
        plan_of(power(12), {"x": 8}, bound=10)


def test_large_values_get_room():
    check(lambda x: [(x * x).sum(0), x.sum()], {"x": (4, 16)}, bound=1e9)


def test_a_finer_scale_gives_a_smaller_error():
    coarse, fine = (check(power(1), {"x": 64}, scale_bits=bits) for bits in (30, 50))
    assert fine.ckks.outputs[0].error < coarse.ckks.outputs[0].error / 1e5


def test_bounded_tames_an_iteration_and_a_false_promise_is_caught():
    def reciprocal(x):
        x, guess = x * 0.5 + 1, 1.0
        for _ in range(4):
            guess = guess * (2 - x * guess)
            guess = guess.bounded(2) if isinstance(guess, ckks.EncryptedArray) else guess
        return guess

    assert check(reciprocal, {"x": 5}, scale_bits=50).ckks.outputs[0].bound == 2
    plan = plan_of(lambda x: (x * 100).bounded(1), {"x": 4})
    with pytest.raises(PeerError, match="beyond its bound"):
        ckks.run_local(plan, {"x": np.ones(4)})


@pytest.mark.parametrize("seed", range(8))
def test_random_programs(seed):
    length = random.Random(seed).choice([4, 6])

    def function(a, b, p):
        rng = random.Random(seed)
        pool = [(a, 0), (b, 0), (a[1], 0)]
        while len(pool) < 22:
            (x, i), (y, j) = rng.choices(pool, k=2)
            made = rng.choice(
                [
                    lambda x, y: (x + y, 0),
                    lambda x, y: (x - y, 0),
                    lambda x, y: (-x, 0),
                    lambda x, y: (x * y, 1),
                    lambda x, y: (x * p - y, 1),
                    lambda x, y: (0.3 - x * 0.7, 1),
                    lambda x, y: (rotate(x, 3), 1),
                    lambda x, y: ((x + a).sum(0), 0),
                    lambda x, y: (x + y.sum(-1, keepdims=True), 1),
                ]
            )(x, y)
            if rng.random() < 0.2 and isinstance(x, ckks.EncryptedArray):
                made[0].persist()
            if max(i, j) + made[1] <= 3:
                pool.append((made[0], max(i, j) + made[1]))
        return [array for array, _ in pool[-5:]]

    shapes = {"a": (5, length), "b": (5, length), "p": length}
    workers = 1 + 2 * (seed % 4 == 0)
    memory = workers * 6 * plan_of(function, shapes, plain={"p"}).page_size
    check(function, shapes, plain={"p"}, memory=memory, workers=workers)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, p: x if x else -x, "branched on"),
        (lambda x, p: x == 1, "compared"),
        (lambda x, p: np.roll(x, 1), "given to numpy"),
        (lambda x, p: np.mean(x), "not supported"),
        (lambda x, p: x // 2, "not supported"),
        (lambda x, p: x * p.sum(), "not supported"),
        (lambda x, p: x / x, "divides only by constants"),
        (lambda x, p: x / 0, "division by zero"),
        (lambda x, p: x**0.5, "exponent"),
        (lambda x, p: x + np.ones(3), "do not broadcast"),
        (lambda x, p: x * np.nan, "finite"),
        (lambda x, p: x * 1j, "real numbers"),
        (lambda x, p: x[4], "outside an axis"),
        (lambda x, p: x[x], "public integer"),
        (lambda x, p: x[2:2], "empty"),
        (lambda x, p: x.sum(1), "no axis"),
        (lambda x, p: x + 2 * p, "needs an encrypted operand"),
        (lambda x, p: ckks.input("x", 4, bound=1), "already an input"),
        (lambda x, p: ckks.input("y", 4, bound=0), "positive number"),
        (lambda x, p: ckks.input("y", (10**9, 4), bound=1), "at most"),
    ],
)
def test_a_mistake_points_at_the_users_line(function, message):
    with pytest.raises(UsageError, match=rf"test_language.py:\d+: .*{message}"):
        plan_of(function, {"x": 4, "p": 4}, plain={"p"})


def test_each_kind_of_plan_is_refused_by_the_other_engine():
    @mage.program
    def garbled():
        mage.output("a", mage.input("a", mage.GARBLER, mage.uint(8)))

    with pytest.raises(UsageError, match="garbled circuits"):
        ckks.run_local(mage.plan(garbled()), {"a": 1})
    with pytest.raises(UsageError, match="CKKS plan"):
        mage.simulate(plan_of(lambda x: x, {"x": 4}), {"x": np.zeros(4)})
