import time

from hushkit import mage
from hushkit.mage.apps import workloads
from tests.benchmarks.mage.runs import MIB, run_commands, run_pair
from tests.mage.workload_data import make_inputs

ROWS = 1_000_000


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
    bench.record("mage.match.gates", run.and_gates / 1e9, "G AND gates", at_most=5)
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
