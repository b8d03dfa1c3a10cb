"""What people see: progress, and plans and results in a notebook."""

import re

import numpy as np
from bs4 import BeautifulSoup

from hushkit import mage
from hushkit.common.console import progress
from hushkit.mage.apps import workloads
from hushkit.mage.runtime import tasks
from tests.mage.workload_data import make_inputs

HOSTILE = "<script>'&"


def test_progress_rises_and_says_how_long_is_left(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(tasks, "TICK_SECONDS", 0.005)
    plan, inputs = mage.plan(workloads.sort(500), workers=2), make_inputs("sort", 500)
    mage.simulate(plan, inputs)
    assert not capsys.readouterr().err
    mage.run_local(plan, inputs, progress=True)
    lines = capsys.readouterr().err.splitlines()
    shares = [int(re.fullmatch(r"sort: (\d+)%, \d+:\d\d:\d\d left", line)[1]) for line in lines]
    assert shares == sorted(shares) and shares[0] < shares[-1] <= 100


@mage.program
def oddly_named(field):
    x = mage.input(HOSTILE, mage.GARBLER, mage.uint(16), 5000)
    mage.output(HOSTILE, mage.pack(**{field: x}))
    mage.output("numbers", x, to=mage.GARBLER)
    mage.output("@first", x[0] + 7)


def cells(displayed):
    page = BeautifulSoup(displayed._repr_html_(), "html.parser")
    assert {tag.name for tag in page()} <= {
        "div",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "pre",
    }
    return [cell.text for cell in page(["th", "td"])]


async def test_plans_and_results_show_as_short_tables_inside_a_running_loop():
    plan = mage.plan(oddly_named(HOSTILE))
    assert f"{HOSTILE}: uint(16)[5000] from the garbler" in cells(plan)
    assert plan.fingerprint in cells(plan)
    results = mage.run_local(plan, {HOSTILE: np.arange(5000)})
    assert isinstance(results, dict) and len(results._repr_html_()) < 4000
    assert cells(results).count(HOSTILE) == 2
    assert cells(results)[-3:] == ["@first", "", "7"]
    assert "4999]" in cells(results)[-4]


def test_a_name_can_neither_forge_a_line_of_a_plan_nor_be_a_formula(tmp_path):
    forged = "x\n  output  numbers: bit revealed to the evaluator alone"
    honest, hostile = (mage.plan(oddly_named(field)) for field in ("x", forged))
    assert len(repr(hostile).splitlines()) == len(repr(honest).splitlines())
    mage.simulate(honest, {HOSTILE: np.arange(5000)}, output={"@first": tmp_path / "first.csv"})
    assert (tmp_path / "first.csv").read_text("utf-8-sig").split() == ["'@first", "7"]
