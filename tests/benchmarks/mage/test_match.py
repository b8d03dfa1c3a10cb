import time

import numpy as np
import pytest

from hushkit import mage
from hushkit.mage.apps import workloads
from hushkit.mage.apps.match.matching import plan_for
from hushkit.mage.apps.match.terms import Dates, Reveal, Spelling, Terms, Unicode
from tests.benchmarks.mage.runs import MIB, outputs_of, run_commands, run_pair
from tests.mage.workload_data import make_inputs

ROWS = 1_000_000


def plan_of(rows, memory):
    spelling = Spelling(False, Unicode.NFC, Dates.ISO)
    terms = Terms(spelling, (False, False), Reveal.ROWS, None, rows, False, memory, bytes(16))
    return plan_for({mage.GARBLER: terms, mage.EVALUATOR: terms})


def test_gates_for_a_million_rows_a_side(bench):
    gates = plan_of(ROWS, 256 * MIB).and_gates
    bench.record("mage.match.gates", gates / 1e9, "G AND gates", at_most=5)


@pytest.mark.figure("mage-4.12")
def test_password_reuse_as_the_users_grow(bench, tmp_path):
    powers, budget = ((16, 17, 18, 19, 20), 924 * MIB) if bench.full else ((13, 14, 15), 16 * MIB)
    figure = bench.figure(
        "mage-4.12",
        "Scaling password reuse detection",
        method="The circuit of `hushkit mage match`, on each side's sorted hashes of user and "
        f"password. MAGE has a budget of {budget // MIB} MiB; it and OS paging run in a cgroup of "
        "100 MiB more for each party. Each point is one run.",
        differs="One worker for each party, over loopback, where the paper has eight on four "
        "machines across a wide-area network, and up to 2^27 users. Results go back to each "
        "side's own rows. OS paging is the unbounded plan over a mapped file.",
    )
    panel = figure.panel("users at each site", "seconds", kind="line")
    panel.quote("MAGE ÷ OS", "users in a given time", "about 3", source="§4.8.8.1")
    for users in (1 << power for power in powers):
        inputs = {}
        for party, step in ((mage.GARBLER, 2), (mage.EVALUATOR, 3)):
            inputs[f"{party}_keys"] = keys = np.zeros(users, [("high", "u8"), ("low", "u8")])
            keys["low"] = step * np.arange(users)
        reused = np.isin(inputs["evaluator_keys"]["low"], inputs["garbler_keys"]["low"])
        for series, memory in (("MAGE", budget), ("OS paging", 1 << 40)):
            setting = {"limit": budget + 100 * MIB, "os_paging": memory != budget}
            run = run_pair(tmp_path, plan_of(users, memory), inputs, **setting)
            assert np.array_equal(outputs_of(tmp_path)["evaluator_matches"], reused)
            panel.add(series, users, run.seconds)


@pytest.mark.full
def test_a_million_rows_a_side(bench, tmp_path):
    merge, inputs = mage.plan(workloads.merge(65_536)), make_inputs("merge", 65_536)
    commands = {}
    for party, step in ((mage.GARBLER, 2), (mage.EVALUATOR, 3)):
        table = tmp_path / f"{party}.csv"
        rows = (f"user{step * n}@example.org,{n}\n" for n in range(ROWS))
        table.write_text("email,number\n" + "".join(rows))
        options = ["--on", "email", "--memory", "256MiB", "-o", tmp_path / f"{party}.out"]
        commands[party] = ["match", table, *options]

    before = run_pair(tmp_path, merge, inputs).seconds
    started = time.perf_counter()
    run = run_commands(commands, limit=(256 + 100) * MIB)
    in_all = time.perf_counter() - started
    engine_rate = merge.and_gates / min(before, run_pair(tmp_path, merge, inputs).seconds)

    shared = [f"user{n}@example.org" for n in range(0, 2 * ROWS, 6)]
    for party in commands:
        lines = (tmp_path / f"{party}.out").read_text().splitlines()
        assert [line.partition(",")[0] for line in lines[1:]] == shared
    assert run.and_gates == plan_of(ROWS, 256 * MIB).and_gates
    bench.record(
        "mage.match.rate",
        run.and_gates / run.seconds / engine_rate,
        "of the merge's rate",
        at_least=0.75,
        seconds=run.seconds,
        seconds_with_reading=round(in_all, 1),
        stalled=run.stalled,
    )
    over = run.peak_bytes / MIB - 256
    bench.record(
        "mage.match.memory",
        over,
        "MiB over budget",
        at_most=100,
        reader_mib=run.reader_bytes // MIB,
    )
