import numpy as np

from hushkit import mage
from tests.mage.parties import both_parties, finish
from tests.support.commands import run_hushkit

MERGE = """
from hushkit import mage

@mage.program
def both(n, m):
    a = mage.input("a", mage.GARBLER, mage.uint(32), n)
    b = mage.input("b", mage.EVALUATOR, mage.uint(32), m)
    mage.output("merged", mage.merge(a, b))
"""


def test_two_processes_merge_lists_larger_than_their_memory(tmp_path):
    (tmp_path / "lists.py").write_text(MERGE)
    a, b = (np.sort(np.random.default_rng(n).integers(0, 2**32, n)) for n in (3000, 2500))
    np.save(tmp_path / "a.npy", a)
    np.savetxt(tmp_path / "b.csv", b, fmt="%d")
    sizes = ("--arg", "n=3000", "--arg", "m=2500", "--memory", "1MiB")
    run_hushkit("mage", "plan", "lists.py:both", *sizes, "-o", "p.plan", cwd=tmp_path)
    plan = mage.load_plan(tmp_path / "p.plan")
    assert plan.memory_bytes <= 2**20 < plan.unbounded_bytes
    assert plan.swap_outs > 0

    garbler = ("--input", "a=a.npy", "--output", "out.npz")
    evaluator = ("--input", "b=b.csv", "--output", "out.csv")
    with both_parties("p.plan", garbler, evaluator, cwd=tmp_path) as parties:
        finish(*parties)

    expected = np.sort(np.concatenate([a, b]))
    assert np.array_equal(np.load(tmp_path / "out.npz")["merged"], expected)
    assert np.array_equal(np.loadtxt(tmp_path / "out.csv", skiprows=1), expected)
    for child in parties:
        assert "merged: uint(32)[5500] revealed to both parties" in child.log
