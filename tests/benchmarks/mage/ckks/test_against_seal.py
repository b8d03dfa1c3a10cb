from pathlib import Path

import numpy as np
import pytest
import seal

from hushkit.mage.ckks.files import Kind, StoredFile
from hushkit.mage.ckks.owner import Owner
from hushkit.native.ckks.machine import Value
from tests.benchmarks.mage.ckks.measuring import ALLOWANCE, encrypted
from tests.benchmarks.mage.runs import MIB


class OnSeal:
    """The steps of rstats called on SEAL, with a workload's ciphertexts in SEAL's own form."""

    def __init__(self, workload):
        owner = Owner.with_key(StoredFile(workload.folder / "secret", Kind.SECRET_KEY))
        self.scheme = scheme = owner._scheme
        self.evaluator = seal.Evaluator(scheme.context)
        self.decryptor = seal.Decryptor(scheme.context, owner._secret)
        self.keys = seal.KeyGenerator(scheme.context, owner._secret).create_relin_keys()
        stored = StoredFile(workload.folder / "in", Kind.INPUTS)
        (array,), self.path = stored.arrays, workload.folder / "seal"
        value = Value(memoryview(bytearray(array.size)), 2, len(scheme.parameters.primes))
        self.n = array.count
        with self.path.open("wb") as file:
            for number in range(self.n):
                array.read_into(value, number, scheme.ring)
                ciphertext = scheme.to_seal(value, scheme.parameters.scale(0))
                self.size = file.write(ciphertext.to_string())

    def load(self):
        with self.path.open("rb", buffering=0) as file:
            rows = [seal.Ciphertext() for _ in range(self.n)]
            for row in rows:
                row.load_bytes(self.scheme.context, file.read(self.size))
            return rows

    def divided(self, value):
        share = self.scheme.encoder.encode(1 / self.n, value.scale())
        self.evaluator.mod_switch_to_inplace(share, value.parms_id())
        return self.evaluator.rescale_to_next(self.evaluator.multiply_plain(value, share))

    def variance(self, rows):
        evaluator = self.evaluator
        total, squares = evaluator.add_many(rows), evaluator.square(rows[0])
        for row in rows[1:]:
            evaluator.add_inplace(squares, evaluator.square(row))
        mean = self.divided(total)
        squares, squared = (
            evaluator.rescale_to_next(evaluator.relinearize(each, self.keys))
            for each in (squares, evaluator.square(mean))
        )
        squares = self.divided(squares)
        squares.scale(squared.scale())
        variance = evaluator.sub(squares, squared)
        Path(f"{self.path}.out").write_bytes(mean.to_string() + variance.to_string())
        return variance


def seconds_on_seal(bench, workload):
    """With reading the ciphertexts, and without."""
    direct = OnSeal(workload)
    rows = direct.load()
    computing = bench.time(lambda: direct.variance(rows), repeats=1, warm_up=0)
    variance = direct.scheme.encoder.decode(direct.decryptor.decrypt(direct.variance(rows)))
    assert np.allclose(variance, workload.expected["variance"], atol=1e-5)
    # SEAL keeps the memory of these rows for the next, so its runs are warm too.
    rows.clear()
    return bench.time(lambda: direct.variance(direct.load()), repeats=3, warm_up=0), computing


@pytest.mark.figure("mage-4.7")
def test_rstats_against_seal_itself(bench):
    sizes = (1024, 2048, 4096, 8192) if bench.full else (128, 384, 768)
    budget = 1024 * MIB - ALLOWANCE if bench.full else 96 * MIB
    figure = bench.figure(
        "mage-4.7",
        "rstats on MAGE and on SEAL directly",
        method="From reading the ciphertexts to writing the results. MAGE has a budget of "
        f"{budget // MIB} MiB; it and OS paging run in a cgroup of 100 MiB more.",
        differs="SEAL is called through seal-python, and only with enough memory: paging its heap "
        "would need swap on the machine. OS paging is the unbounded plan over a mapped file."
        + ("" if bench.full else " The paper's limit is 1 GiB."),
    )
    panel = figure.panel("ciphertexts, of 384 KiB each", "seconds", kind="line")
    panel.quote("OS ÷ SEAL", "in memory", "under 1.2", source="§4.8.3")
    panel.quote("OS ÷ SEAL", "beyond memory", "under 2", source="§4.8.3")
    for n in sizes:
        with encrypted("rstats", n) as workload:
            ours = workload.unbounded(warm_up=1).seconds
            theirs, computing = seconds_on_seal(bench, workload)
            panel.add("Unbounded", n, ours)
            panel.add("SEAL, unbounded", n, theirs.seconds)
            panel.add("MAGE", n, workload.planned(budget).seconds)
            panel.add("OS paging", n, workload.os_paging(budget, repeats=2).seconds)
    bench.record(
        "mage.ckks.rstats.in_memory",
        min(ours) / theirs.best,
        "times SEAL called directly",
        at_most=1,
        quoted=1.2,
        n=n,
        seconds=round(min(ours), 3),
        seal_seconds=round(theirs.best, 3),
        seal_seconds_without_reading=round(computing.best, 3),
    )
