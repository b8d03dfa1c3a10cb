"""Plan and time the paper's CKKS workloads: unbounded, under a budget, and paged by the kernel."""

import json
import math
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hushkit import mage
from hushkit.mage import ckks
from hushkit.mage.ckks.owner import read_results
from hushkit.mage.files.scratch import disk_folder
from tests.benchmarks.mage.runs import MIB, memory_limit
from tests.mage.ckks import paper_workloads as workloads
from tests.mage.ckks.checks import check_results, workload_inputs, workload_results
from tests.support.manual import ROOT

NAMES = ("rsum", "rstats", "rmvmul", "n_rmatmul", "t_rmatmul")
ALLOWANCE = 100 * MIB
"""Beside the budget, for each process of the server."""
_SERVER = Path(__file__).with_name("measured_server.py")


class Runs(NamedTuple):
    """An entry for each repeat. The peak is that of the first process, so of a lone worker."""

    seconds: list[float]
    stalled: list[float]
    peak_bytes: int


class Planning(NamedTuple):
    seconds: float
    plan_bytes: int
    peak_bytes: int
    """Of the whole process, Python included."""


def size_for(name, mebibytes):
    """The least `n` whose inputs take that much as ciphertexts."""
    count = math.ceil(mebibytes * 1024 / {"rsum": 128, "rstats": 384}.get(name, 256))
    if name in ("rsum", "rstats"):
        return count
    return math.ceil(math.sqrt(count if name == "rmvmul" else count / 2))


def in_a_process(task, arguments, *, folder=None, limit=None, os_paging=False):
    environment = os.environ | {"OS_PAGING": "1" if os_paging else "", "PYTHONPATH": str(ROOT)}
    with memory_limit(limit) if limit else nullcontext([]) as prefix:
        command = [*prefix, sys.executable, "-P", _SERVER, task, json.dumps(arguments)]
        ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr or "killed, probably by its memory limit"
    return json.loads(ended.stdout)


def planning(name, n, *, memory=None, workers=1):
    arguments = {"name": name, "n": n, "memory": memory, "workers": workers}
    return Planning(**in_a_process("plan", arguments))


@contextmanager
def folder_on_disk():
    """It is removed at once, since it may hold gigabytes."""
    with tempfile.TemporaryDirectory(dir=disk_folder()) as name:
        yield Path(name)


@contextmanager
def encrypted(name, n):
    """Yield a `Workload`. Encrypting is the slow part, so take all measurements from one."""
    with folder_on_disk() as folder:
        yield Workload(name, n, folder)


class Workload:
    """Every run's results are checked against numpy."""

    def __init__(self, name, n, folder):
        self.folder, self._program = folder, getattr(workloads, name)(n)
        plan = self.plan()
        self.needs_bytes = plan.unbounded_bytes
        self.inputs = workload_inputs(plan)
        self.expected = workload_results(name, self.inputs)
        self.largest_error = 0.0
        ckks.keygen(plan, secret_key=folder / "secret", server_key=folder / "key")
        ckks.encrypt(plan, self.inputs, secret_key=folder / "secret", output=folder / "in")

    def plan(self, memory=None, workers=1):
        return mage.plan(self._program, memory=memory, workers=workers)

    def unbounded(self, *, workers=1, **turns):
        return self.run(self.plan(None, workers), **turns)

    def planned(self, budget, *, workers=1, **turns):
        """All workers share `budget`, in one cgroup that also has room for each one's Python."""
        return self.run(self.plan(budget, workers), limit=_limit(budget, workers), **turns)

    def os_paging(self, budget, *, workers=1, **turns):
        """The unbounded plan over a mapped file, in the same cgroup as `planned`."""
        limit = _limit(budget, workers)
        return self.run(self.plan(None, workers), limit=limit, os_paging=True, **turns)

    def run(self, plan, *, repeats=3, warm_up=0, **setting):
        """Back to back in one process, each from loading the keys to the last result written."""
        plan.save(self.folder / "plan")
        turns = {"repeats": repeats, "warm_up": warm_up}
        runs = Runs(**in_a_process("run", turns, folder=self.folder, **setting))
        results = read_results(self.folder / "out", self.folder / "secret")
        check_results(plan, results, self.expected)
        errors = (np.abs(results[name] - self.expected[name]).max() for name in results)
        self.largest_error = max(self.largest_error, *errors)
        return runs


def _limit(budget, workers):
    return budget + ALLOWANCE * (1 if workers == 1 else 1 + workers)
