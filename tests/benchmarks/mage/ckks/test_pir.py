from contextlib import contextmanager

import numpy as np
import pytest

from hushkit.mage.ckks import pir
from tests.benchmarks.mage.ckks.measuring import ALLOWANCE, Runs, folder_on_disk, in_a_process
from tests.benchmarks.mage.runs import MIB

RECORD_BYTES = 256


@contextmanager
def queried(size):
    """Yield the folder, and a function that times the answer and checks the record in it."""
    data, count = np.random.default_rng(0).bytes(size), size // RECORD_BYTES
    records = [data[k : k + RECORD_BYTES] for k in range(0, size, RECORD_BYTES)]
    index, shape = 2 * count // 3, {"records": count, "record_size": RECORD_BYTES}
    with folder_on_disk() as folder:
        pir.pack(records, output=folder / "database")
        pir.query(index, **shape, secret_key=folder / "secret", output=folder / "query")

        def answer(budget, *, hold=False, os_paging=False, repeats=1):
            options = {"memory": None if os_paging else budget, "hold": hold}
            options |= {"repeats": repeats, "warm_up": 0}
            setting = {"folder": folder, "limit": budget + ALLOWANCE, "os_paging": os_paging}
            runs = Runs(**in_a_process("answer", options, **setting))
            assert pir.read(folder / "answer", secret_key=folder / "secret") == records[index]
            return runs

        yield folder, answer


def test_pir_from_a_database_four_times_the_budget(bench):
    budget = (16 if bench.full else 6) * MIB
    with queried(4 * budget) as (folder, answer):
        runs = answer(budget)
        bench.record(
            f"mage.ckks.pir.{4 * budget // MIB}_mib",
            runs.seconds[0],
            "s",
            over_budget_mib=(runs.peak_bytes - budget) // MIB,
            query_kib=(folder / "query").stat().st_size // 1024,
            answer_kib=(folder / "answer").stat().st_size // 1024,
        )


@pytest.mark.figure("mage-4.13")
def test_pir_as_the_database_grows(bench):
    sizes, budget = ((16, 32, 64, 128), 924 * MIB) if bench.full else ((2, 4, 8), 32 * MIB)
    repeats = 3 if bench.full else 1
    figure = bench.figure(
        "mage-4.13",
        "Scaling single-server PIR",
        method="One query, with the database held as encoded plaintexts, which take 24 times its "
        f"size. MAGE has a budget of {budget // MIB} MiB; it and OS paging run in a cgroup of "
        f"100 MiB more. Each point is {repeats} run(s), and each record is checked.",
        differs="Memory is limited by a cgroup, where the paper fills a 64 GiB machine. Encoding "
        "the database is timed too, and the paper leaves it out. OS paging is the unbounded plan "
        "over a mapped file.",
    )
    panel = figure.panel("records of 256 bytes", "seconds", kind="line")
    panel.quote("MAGE ÷ OS", "elements in a given time", "about 5", source="§4.8.8.2")
    for mebibytes in sizes:
        with queried(mebibytes * MIB) as (_, answer):
            for series, os_paging in (("MAGE", False), ("OS paging", True)):
                runs = answer(budget, hold=True, os_paging=os_paging, repeats=repeats)
                panel.add(series, mebibytes * MIB // RECORD_BYTES, runs.seconds)
