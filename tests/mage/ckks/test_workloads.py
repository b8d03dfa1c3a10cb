import gc

import pytest

from hushkit import UsageError, mage
from hushkit.mage import ckks
from hushkit.mage.ckks.server.worker import Worker
from tests.mage.ckks import paper_workloads as workloads
from tests.mage.ckks.checks import SIZES, check, check_results, workload_inputs, workload_results


def program(name, **options):
    tiles = {"tile": 2} if name == "t_rmatmul" else {}
    return getattr(workloads, name)(SIZES[name], **tiles, **options)


@pytest.mark.parametrize("name", SIZES)
def test_the_same_ciphertexts_come_out_at_any_budget_and_with_workers(name, tmp_path):
    unbounded = mage.plan(program(name))
    inputs, keys = workload_inputs(unbounded), {"server_key": tmp_path / "key"}
    ckks.keygen(unbounded, secret_key=tmp_path / "secret", **keys)
    ckks.encrypt(unbounded, inputs, secret_key=tmp_path / "secret", output=tmp_path / "in")
    ckks.run(unbounded, tmp_path / "in", output=tmp_path / "expected", **keys)
    results = ckks.decrypt(tmp_path / "expected", secret_key=tmp_path / "secret", exact=True)
    check_results(unbounded, results, workload_results(name, inputs))
    assert max(each.error for each in unbounded.ckks.outputs) < 1e-6
    assert unbounded.swap_outs == 0

    page = unbounded.page_size
    for workers, pages, policy in ((1, 4, "min"), (1, 7, "lru"), (2, 8, "min")):
        plan = mage.plan(program(name), memory=pages * page, workers=workers, policy=policy)
        assert plan.swap_outs > 0
        assert plan.memory_bytes <= pages * page
        ckks.run(plan, tmp_path / "in", output=tmp_path / "out", **keys)
        assert (tmp_path / "out").read_bytes() == (tmp_path / "expected").read_bytes()


@pytest.mark.parametrize("name", SIZES)
def test_workers_share_the_work(name):
    plan = mage.plan(getattr(workloads, name)(300 if name in ("rsum", "rstats") else 12), workers=3)
    shares = [worker.instructions / plan.instructions for worker in plan._contents.header.workers]
    assert min(shares) > 0.3


def test_without_holding_a_long_sum_needs_a_few_pages():
    plan = mage.plan(workloads.rstats(2000, hold=False))
    assert plan.memory_bytes <= 6 * plan.page_size


def test_tiling_saves_swaps():
    naive, tiled = (
        mage.plan(each, memory="64MiB")
        for each in (workloads.n_rmatmul(18), workloads.t_rmatmul(18, tile=6))
    )
    assert tiled.swap_ins < naive.swap_ins / 2


def test_a_budget_too_small_is_refused_with_the_least_that_works():
    with pytest.raises(UsageError, match="least that would work is 4608KiB"):
        mage.plan(program("rstats"), memory="1MiB")
    assert mage.plan(program("rstats"), memory="4608KiB").swap_outs


def test_any_page_size_that_holds_a_product_will_do():
    plan = mage.plan(program("rstats"), page_size="2MiB", memory="8MiB")
    inputs = workload_inputs(plan)
    check_results(plan, ckks.run_local(plan, inputs), workload_results("rstats", inputs))
    with pytest.raises(UsageError, match="needs pages of at least"):
        mage.plan(program("rstats"), page_size="256KiB")


def test_a_run_frees_its_keys_without_waiting_for_the_collector():
    gc.collect()
    gc.disable()
    try:
        check(lambda x: x * x, {"x": 8})
        assert not any(type(each) is Worker for each in gc.get_objects())
    finally:
        gc.enable()
