import json
import runpy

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


def test_inspect_shows_who_learns_what_and_the_costs(tmp_path):
    options = ("--arg", "n=500", "--memory", "1MiB", "--workers", 2, "-o", "p.plan")
    run_hushkit("mage", "plan", "merge", *options, cwd=tmp_path)
    text = run_hushkit("mage", "inspect", "p.plan", "--plot", "memory.png", cwd=tmp_path).stdout
    for wanted in ("from the evaluator", "to both parties", "AND gates", "traffic", "disk needed"):
        assert wanted in text
    assert (tmp_path / "memory.png").read_bytes().startswith(b"\x89PNG")
    result = run_hushkit("mage", "inspect", "p.plan", "--format", "json", cwd=tmp_path)
    figures = json.loads(result.stdout)
    assert figures["swap_outs"] > 0 and figures["workers"] == 2
    assert figures["traffic_bytes"] > 32 * figures["and_gates"] > 0


def test_a_fault_in_the_users_file_is_one_line_without_a_traceback(tmp_path):
    (tmp_path / "lists.py").write_text(MERGE.replace("merge(a, b)", "merge(a, c)"))
    command = ("mage", "plan", "lists.py:both", "-o", "p.plan", "--arg", "n=3")
    assert "argument: 'm'" in run_hushkit(*command, cwd=tmp_path, status=2).stderr
    result = run_hushkit(*command, "--arg", "m=3", cwd=tmp_path, status=2)
    assert "lists.py:8: NameError" in result.stderr


def test_simulate_prints_or_writes_the_outputs_and_names_a_bad_input(tmp_path):
    (tmp_path / "lists.py").write_text(MERGE)
    mage.plan(runpy.run_path(tmp_path / "lists.py")["both"](2, 2)).save(tmp_path / "p.plan")
    np.save(tmp_path / "a.npy", [1, 5000])
    (tmp_path / "b.csv").write_text("who;pay\nann;7\nbob;1.200\n")
    command = ("mage", "simulate", "p.plan", "--input", "a=a.npy", "--input", "b=b.csv:pay")
    refused = run_hushkit(*command, "-o", "out.npy", cwd=tmp_path, status=2)
    assert "lists.py:7: input 'b'" in refused.stderr and "ambiguous" in refused.stderr
    assert not (tmp_path / "out.npy").exists()

    command += ("--read", "decimal=,")
    printed = json.loads(run_hushkit(*command, "--format", "json", cwd=tmp_path).stdout)
    assert [row["merged"] for row in printed] == [1, 7, 1200, 5000]
    assert not run_hushkit(*command, "-o", "out.npy", cwd=tmp_path).stdout
    assert np.load(tmp_path / "out.npy").tolist() == [1, 7, 1200, 5000]
