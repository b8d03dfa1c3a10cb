import mmap
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hushkit import mage
from hushkit.mage.apps import workloads
from hushkit.mage.formats.scratch import scratch_folder
from tests.benchmarks.mage.runs import MIB, outputs_of, run_pair
from tests.mage.workload_data import check_outputs, make_inputs

# Sizes at which each holds 1 GiB of labels, or a little more.
SIZES = {"merge": 262_144, "sort": 262_144, "ljoin": 512, "mvmul": 2900, "binfclayer": 8192}
ALLOWANCE = 100 * MIB


def test_disk_bandwidth(bench):
    page, pages = mmap.mmap(-1, MIB), range(0, 1024 * MIB, MIB)
    page.write(os.urandom(MIB))
    with tempfile.NamedTemporaryFile(dir=scratch_folder()) as file, ThreadPoolExecutor(8) as pool:
        direct = os.open(file.name, os.O_RDWR | os.O_DIRECT)
        os.posix_fallocate(direct, 0, len(pages) * MIB)
        for name, move in (("write", os.pwritev), ("read", os.preadv)):
            started = time.perf_counter()
            moved = sum(pool.map(lambda at, move=move: move(direct, [page], at), pages))
            bench.record(
                f"mage.disk.{name}", moved / MIB / (time.perf_counter() - started), "MiB/s"
            )
        os.close(direct)


def timed(folder, name, plan, **options):
    inputs = make_inputs(name, SIZES[name])
    run = run_pair(folder, plan, inputs, **options)
    check_outputs(name, SIZES[name], inputs, outputs_of(folder))
    return run


@pytest.mark.parametrize("name", SIZES)
def test_a_quarter_of_the_memory(bench, tmp_path, name):
    program = getattr(workloads, name)
    unbounded = mage.plan(program(SIZES[name]))
    assert unbounded.unbounded_bytes >= 1024 * MIB
    budget = unbounded.unbounded_bytes // 4
    limit = budget + ALLOWANCE
    baseline = timed(tmp_path, name, unbounded).seconds
    plan = mage.plan(program(SIZES[name]), memory=budget)
    run = timed(tmp_path, name, plan, limit=limit)
    bench.record(
        f"mage.{name}.quarter",
        run.seconds / baseline,
        "times unbounded",
        at_most=1.15,
        unbounded_seconds=baseline,
        seconds=run.seconds,
        stalled=run.stalled,
        swapped_mib=(plan.swap_ins + plan.swap_outs) * plan.page_size // MIB,
        needs_mib=plan.unbounded_bytes // MIB,
        over_budget_mib=(run.peak_bytes - budget) // MIB,
    )
    paged = timed(tmp_path, name, unbounded, limit=limit, os_paging=True).seconds
    bench.record(f"mage.{name}.os_paging", paged / baseline, "times unbounded", seconds=paged)


@mage.program
def held(n):
    a = mage.shard(mage.input("a", mage.GARBLER, mage.uint(64), n)).map(mage.SecretArray.persist)
    b = mage.shard(mage.input("b", mage.EVALUATOR, mage.uint(64), n)).map(mage.SecretArray.persist)
    mage.output("sum", a.map(lambda x, y: x + y, b))


@pytest.mark.parametrize(("workers", "kind"), [(1, "npy"), (4, "csv")])
def test_peak_memory_with_labels_16_times_the_budget(bench, tmp_path, workers, kind):
    n, budget = 2**21, 256 * MIB
    plan = mage.plan(held(n), memory=budget, workers=workers)
    assert plan.unbounded_bytes >= 16 * budget
    values = np.random.default_rng(0).integers(0, 2**62, n)
    source = values
    if kind == "csv":
        (source := tmp_path / "values.csv").write_text("\n".join(map(str, values.tolist())))
    inputs = {"a": source, "b": source}
    run = run_pair(tmp_path, plan, inputs, limit=budget + ALLOWANCE, tls=True)
    assert np.array_equal(outputs_of(tmp_path)["sum"], 2 * values)
    over = (run.peak_bytes - budget) / MIB
    bench.record(
        f"mage.memory.{workers}_workers.{kind}",
        over,
        "MiB over budget",
        at_most=100,
        reader_mib=run.reader_bytes // MIB,
    )
