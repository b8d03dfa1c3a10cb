"""The paper's three scenarios (unbounded, planned, paged by the OS) for each of its workloads."""

import math
from functools import cache
from statistics import median
from typing import NamedTuple

from hushkit import mage
from hushkit.mage.apps import workloads
from tests.benchmarks.mage import forked
from tests.benchmarks.mage.ckks import measuring
from tests.benchmarks.mage.runs import MIB, outputs_of
from tests.mage.workload_data import check_outputs, make_inputs

GARBLED = ("merge", "sort", "ljoin", "mvmul", "binfclayer")
SERIES = UNBOUNDED, PLANNED, OS_PAGING = ("Unbounded", "MAGE", "OS paging")
BUFFERS = 32 * MIB
"""What a forked party's cgroup allows beyond the budget: buffers, sockets and its files' cache."""
PYTHON = 48 * MIB
"""The same for each process of a CKKS server, which loads Python inside the cgroup."""


class Comparison(NamedTuple):
    n: int
    needs_bytes: int
    swapped_bytes: int
    seconds: dict[str, list[float]]
    stalled: float

    def ratios(self, series):
        return [each / median(self.seconds[UNBOUNDED]) for each in self.seconds[series]]


def size_for(name, mebibytes):
    """The `n` at which a workload holds that much, or a little more."""
    if name not in GARBLED:
        return measuring.size_for(name, mebibytes)
    labels = mebibytes * MIB // 16
    if name in ("merge", "sort"):
        return labels // 256
    return math.ceil(math.sqrt(labels / {"ljoin": 256, "mvmul": 8, "binfclayer": 1}[name]))


@cache
def compare(name, mebibytes, *, budget=None, workers=1, repeats=1):
    """`budget` is by default a quarter of the need. Every scenario's results are checked."""
    measure = _compare_garbled if name in GARBLED else _compare_ckks
    return measure(name, size_for(name, mebibytes), budget, workers, repeats)


def _swapped(plan):
    return (plan.swap_ins + plan.swap_outs) * plan.page_size


def _compare_garbled(name, n, budget, workers, repeats):
    program, inputs = getattr(workloads, name)(n), make_inputs(name, n)
    unbounded = mage.plan(program, workers=workers)
    budget = budget or unbounded.unbounded_bytes // 4
    planned = mage.plan(program, memory=budget, workers=workers)
    settings = {
        UNBOUNDED: (unbounded, {}),
        PLANNED: (planned, {"limit": budget + BUFFERS}),
        OS_PAGING: (unbounded, {"limit": budget + BUFFERS, "os_paging": True}),
    }
    reports = {series: [] for series in SERIES}
    with measuring.folder_on_disk() as folder:
        for turn in range(repeats):
            for series, (plan, options) in settings.items():
                forked.store(folder, plan, inputs)
                reports[series].append(forked.run_stored(folder, **options))
                if turn == 0:
                    check_outputs(name, n, inputs, outputs_of(folder))
    seconds = {series: [report.seconds for report in reports[series]] for series in SERIES}
    stalled = median(report.effort.seconds_stalled for report in reports[PLANNED])
    return Comparison(n, unbounded.unbounded_bytes, _swapped(planned), seconds, stalled)


def _compare_ckks(name, n, budget, workers, repeats):
    if workers == 1:
        # These are so short that one slow supply of fresh memory would decide a ratio.
        repeats = max(repeats, 3 if "matmul" in name else 5)
    with measuring.encrypted(name, n) as workload:
        unbounded = workload.plan(None, workers)
        budget = budget or unbounded.unbounded_bytes // 4
        limit = budget + PYTHON * (1 if workers == 1 else 1 + workers)
        runs = {
            UNBOUNDED: workload.run(unbounded, repeats=repeats, warm_up=1),
            PLANNED: workload.planned(budget, workers=workers, repeats=repeats, warm_up=1),
            OS_PAGING: workload.run(unbounded, repeats=repeats, limit=limit, os_paging=True),
        }
        swapped = _swapped(workload.plan(budget, workers))
    seconds = {series: each.seconds for series, each in runs.items()}
    return Comparison(n, unbounded.unbounded_bytes, swapped, seconds, median(runs[PLANNED].stalled))
