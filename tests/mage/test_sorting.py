import numpy as np
import pytest

from hushkit import mage
from hushkit.mage.apps import workloads
from tests.mage.workload_data import check_outputs, make_inputs

ROW = mage.record(city=mage.uint(3), debt=mage.sint(9), number=mage.uint(70))


@mage.program
def ordering(n, m):
    a = mage.input("a", mage.GARBLER, mage.sint(8), n)
    b = mage.input("b", mage.EVALUATOR, mage.sint(8), m)
    mage.output("merged", mage.merge(a, b))
    mage.output("sorted", mage.sort(mage.concatenate([b, a]) * 37))
    mage.output("again", mage.merge(mage.sort(mage.shard(a[::-1])), mage.sort(mage.shard(b[::-1]))))


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_every_length_is_sorted_and_merged(workers):
    random = np.random.default_rng(workers)
    for total in [*range(20), 31, 32, 33, 47, 64, 65, 100, 129, 200]:
        n = int(random.integers(total + 1))
        a, b = (np.sort(random.integers(-128, 128, size, np.int8)) for size in (n, total - n))
        plan = mage.plan(ordering(n, total - n), memory=workers * 16384, workers=workers)
        outputs = mage.simulate(plan, {"a": a, "b": b})
        both = np.concatenate([a, b])
        assert np.array_equal(outputs["merged"], np.sort(both))
        assert np.array_equal(outputs["again"], np.sort(both))
        assert np.array_equal(outputs["sorted"], np.sort(both * np.int8(37)))


def test_records_sort_by_their_keys():
    @mage.program
    def program():
        rows = mage.input("rows", mage.EVALUATOR, ROW, 90)
        mage.output("all", mage.sort(rows))
        mage.output("two", mage.sort(rows, key=["debt", "city"], descending=True))
        mage.output("derived", mage.sort(rows, key=abs(rows["debt"])))
        mage.output("column", mage.sort(rows["debt"], key=rows["number"]))

    random = np.random.default_rng(0)
    numbers = [int(number) << 62 for number in random.permutation(90)]
    columns = random.integers(0, 8, 90).tolist(), random.integers(-9, 9, 90).tolist(), numbers
    rows = list(zip(*columns, strict=True))
    outputs = mage.run_local(mage.plan(program(), memory="128KiB"), {"rows": rows})
    assert outputs["all"].tolist() == sorted(rows)
    assert sorted(outputs["two"].tolist()) == sorted(outputs["derived"].tolist()) == sorted(rows)
    keys = [(debt, city) for city, debt, _ in outputs["two"].tolist()]
    assert keys == sorted(keys, reverse=True)
    assert (np.diff(abs(outputs["derived"]["debt"])) >= 0).all()
    assert outputs["column"].tolist() == [row[1] for row in sorted(rows, key=lambda row: row[2])]


def test_a_large_merge_passes_through_the_disk_about_once():
    plan = mage.plan(workloads.merge(65_536, hold=False), memory="32MiB")
    assert plan.and_gates == 17 * 65_536 * (32 + 128)
    assert plan.swap_outs * plan.page_size <= plan.unbounded_bytes


@pytest.mark.parametrize(
    ("name", "n"), [("merge", 77), ("sort", 45), ("ljoin", 19), ("mvmul", 70), ("binfclayer", 150)]
)
@pytest.mark.parametrize(("workers", "memory"), [(1, None), (1, "64KiB"), (3, "96KiB")])
def test_the_papers_workloads(name, n, workers, memory):
    plan = mage.plan(getattr(workloads, name)(n), memory=memory, workers=workers)
    assert (plan.swap_outs > 0) == (memory is not None)
    inputs = make_inputs(name, n)
    check_outputs(name, n, inputs, mage.run_local(plan, inputs))
