import json
import re
import subprocess
import sys

import numpy as np

from hushkit import mage
from tests.mage.manual import code_blocks, shell_commands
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


def test_the_guide_runs_as_written(tmp_path):
    blocks = code_blocks("guide.md", "python")
    (tmp_path / "payroll.py").write_text(blocks[0])
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, check=True)
    (tmp_path / "staff.csv").write_text("name,salary\nann,50\nbob,70\ncy,10\n")
    (tmp_path / "theirs.csv").write_text("salary\n60\n90\n")
    runs = []
    for arguments in shell_commands("guide.md"):
        if arguments[1] == "run":
            runs.append(arguments[7:])
        else:
            run_hushkit(*arguments, cwd=tmp_path)
    with both_parties("payroll.plan", *runs, cwd=tmp_path) as parties:
        finish(*parties)
    assert np.load(tmp_path / "result.npz")["median"] == 60
    assert re.search(r"^ *60 +280$", parties[1].log, re.M)
