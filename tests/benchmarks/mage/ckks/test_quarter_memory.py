import mmap
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import seal

from hushkit import mage
from hushkit.mage import ckks
from hushkit.mage.ckks import pir, workloads
from hushkit.mage.ckks.scheme import Scheme
from hushkit.mage.formats.scratch import scratch_folder
from tests.benchmarks.mage.runs import MIB, memory_limit
from tests.mage.ckks.checks import check_results, workload_inputs, workload_results

# Sizes at which each holds 1 GiB of ciphertexts; half that for the cubic matrix products.
SIZES = {"rsum": 8192, "rstats": 2736, "rmvmul": 64, "n_rmatmul": 32, "t_rmatmul": 32}
ALLOWANCE = 100 * MIB
MEASURED = Path(__file__).parents[1] / "measured_party.py"


@pytest.fixture
def folder(monkeypatch):
    """The working folder: on a disk, and removed at once, since it holds gigabytes."""
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as name, monkeypatch.context() as patch:
        patch.chdir(name)
        yield Path(name)


def disk_bandwidth(size=768 * MIB):
    """Bytes a second written and then read, in a new file and past the page cache, as swap is."""
    page, places, rates = mmap.mmap(-1, MIB), range(0, size, MIB), []
    page.write(os.urandom(MIB))
    with tempfile.NamedTemporaryFile(dir=scratch_folder()) as file, ThreadPoolExecutor(8) as pool:
        direct = os.open(file.name, os.O_RDWR | os.O_DIRECT)
        os.posix_fallocate(direct, 0, size)
        for move in (os.pwritev, os.preadv):
            started = time.perf_counter()
            moved = sum(pool.map(lambda at, move=move: move(direct, [page], at), places))
            rates.append(moved / (time.perf_counter() - started))
        os.close(direct)
    return rates


def measured(*arguments, limit):
    """The seconds that a command reports, and its peak resident bytes."""
    with memory_limit(limit) as prefix:
        command = [*prefix, sys.executable, "-P", MEASURED, "mage", "ckks", *map(str, arguments)]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    seconds, peak = (re.search(each, log)[1] for each in (r"done in ([\d.]+)", r"VmHWM:\s*(\d+)"))
    return float(seconds), int(peak) * 1024


def prepare(plan):
    inputs = workload_inputs(plan)
    ckks.keygen(plan, secret_key="secret", server_key="key")
    ckks.encrypt(plan, inputs, secret_key="secret", output="in")
    return inputs


def test_rstats_against_seal_itself(bench, folder):
    n = 1024
    plan = mage.plan(workloads.rstats(n))
    inputs = prepare(plan)
    scheme = Scheme(plan.ckks.parameters)
    keys, evaluator = seal.KeyGenerator(scheme.context), seal.Evaluator(scheme.context)
    encryptor = seal.Encryptor(scheme.context, keys.secret_key())
    relinearization = keys.create_relin_keys()
    with open("seal", "wb") as file:
        for row in inputs["x"]:
            encrypted = encryptor.encrypt_symmetric(scheme.encoder.encode(row, 2.0**40))
            size = file.write(encrypted.to_string())

    def load():
        with open("seal", "rb", buffering=0) as file:
            rows = [seal.Ciphertext() for _ in range(n)]
            for row in rows:
                row.load_bytes(scheme.context, file.read(size))
            return rows

    def divided(value):
        share = scheme.encoder.encode(1 / n, 2.0**40)
        evaluator.mod_switch_to_inplace(share, value.parms_id())
        return evaluator.rescale_to_next(evaluator.multiply_plain(value, share))

    def statistics(rows):
        total, squares = evaluator.add_many(rows), evaluator.square(rows[0])
        for row in rows[1:]:
            evaluator.add_inplace(squares, evaluator.square(row))
        mean = divided(total)
        squares, squared = (
            evaluator.rescale_to_next(evaluator.relinearize(each, relinearization))
            for each in (squares, evaluator.square(mean))
        )
        squares = divided(squares)
        squares.scale(squared.scale())
        variance = evaluator.sub(squares, squared)
        Path("seal.out").write_bytes(mean.to_string() + variance.to_string())
        return variance

    rows, ours, theirs, computing = load(), [], [], []
    for _ in range(5):
        ours.append(ckks.run(plan, "in", server_key="key", output="out").seconds)
        theirs += bench.time(lambda: statistics(load()), repeats=1, warm_up=0).seconds
        computing += bench.time(lambda: statistics(rows), repeats=1, warm_up=0).seconds
    expected = workload_results("rstats", inputs)
    check_results(plan, ckks.decrypt("out", secret_key="secret"), expected)
    plain = seal.Decryptor(scheme.context, keys.secret_key()).decrypt(statistics(rows))
    assert np.allclose(scheme.encoder.decode(plain), expected["variance"], atol=1e-5)
    bench.record(
        "mage.ckks.rstats.in_memory",
        min(ours) / min(theirs),
        "times SEAL called directly",
        at_most=1,
        quoted=1.2,
        seconds=round(min(ours), 3),
        seal_seconds=round(min(theirs), 3),
        seal_seconds_without_reading=round(min(computing), 3),
    )


@pytest.mark.parametrize("name", SIZES)
def test_a_quarter_of_the_memory(bench, folder, name):
    program = getattr(workloads, name)(SIZES[name])
    unbounded = mage.plan(program)
    assert unbounded.unbounded_bytes >= 512 * MIB
    budget = unbounded.unbounded_bytes // 4
    plan, inputs = mage.plan(program, memory=budget), prepare(unbounded)
    plan.save("quarter")

    def timed(chosen):
        # Back to back in one process. A virtual machine can be so slow to supply untouched memory
        # that a first unbounded run loses to swapping, which would flatter the ratio.
        repeats = 2 if "matmul" in name else 4
        runs = (ckks.run(chosen, "in", server_key="key", output="out") for _ in range(repeats))
        return sorted(runs)

    baselines, runs = timed(unbounded), timed(plan)
    rates = [disk_bandwidth() for _ in range(2)]
    disks = [plan.page_size * (plan.swap_outs / out + plan.swap_ins / back) for out, back in rates]
    arguments = ("quarter", "in", "--server-key", "key", "-o", "out")
    limited, peak = measured("run", *arguments, limit=budget + ALLOWANCE)
    results, expected = ckks.decrypt("out", secret_key="secret"), workload_results(name, inputs)
    check_results(plan, results, expected)
    bench.record(
        f"mage.ckks.{name}.quarter",
        runs[0].seconds / max(baselines[0].seconds, min(disks)),
        "times the larger of unbounded and the disk",
        at_most=1.15,
        seconds=[round(each.seconds, 3) for each in runs],
        stalled=round(runs[0].seconds_stalled, 3),
        unbounded_seconds=[round(each.seconds, 3) for each in baselines],
        seconds_as_a_limited_command=limited,
        disk_seconds=[round(each, 3) for each in disks],
        swapped_mib=(plan.swap_ins + plan.swap_outs) * plan.page_size // MIB,
        over_budget_mib=(peak - budget) // MIB,
        error=f"{max(np.abs(results[k] - expected[k]).max() for k in results):.1e}",
        stated_error=f"{max(each.error for each in plan.ckks.outputs):.1e}",
    )


def test_pir_from_a_database_four_times_the_budget(bench, folder):
    budget, size, index = 16 * MIB, 256, 200_003
    data = np.random.default_rng(0).bytes(4 * budget)
    count, _ = pir.pack((data[k : k + size] for k in range(0, len(data), size)), output="db")
    pir.query(index, records=count, record_size=size, secret_key="secret", output="query")
    arguments = ("db", "query", "--memory", budget, "-o", "answer")
    seconds, peak = measured("pir", "answer", *arguments, limit=budget + ALLOWANCE)
    assert pir.read("answer", secret_key="secret") == data[index * size :][:size]
    bench.record(
        "mage.ckks.pir.64_mib",
        seconds,
        "s",
        over_budget_mib=(peak - budget) // MIB,
        query_kib=os.path.getsize("query") // 1024,
        answer_kib=os.path.getsize("answer") // 1024,
    )
