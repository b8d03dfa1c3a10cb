"""The paper's Figure 6: programs with no tainted data, with the runtime and without."""

import json
import statistics

import pytest

from tests.benchmarks.riverbed.runtime.test_value_tracking import FIXTURES, tuned, with_bytecode
from tests.riverbed.runtime.harness import interpreter_path, workshop_for

# Our workload -> the paper's benchmark of that kind, and its overhead.
KINDS = {
    "web_templates": ("Django", 1.14),
    "html_table": ("Render HTML table", 1.16),
    "interpreter": ("Code run in PyPy interpreter", 1.08),
    "json_parsing": ("JSON parsing", 1.13),
    "git_objects": ("Python git operations", 1.01),
    "sql": ("SQLAlchemy", 1.05),
    "string_building": ("Spitfire", 1.19),
    "event_loop": ("Twisted", 1.17),
    "fractal": ("Fractal Generation", 1.18),
    "spectral_norm": ("Spectral Norm", 1.10),
    "raytracing": ("Raytracing", 1.19),
}


def overheads(shop, warm_up, seconds):
    """Each workload's tracked times, over the median of its plain ones."""
    runs = []
    for tracked in (False, True):
        options = [] if tracked else tuned(shop)
        arguments = *options, FIXTURES / "workloads.py", warm_up, seconds, *KINDS
        run = shop.run(*arguments, tracked=tracked, variables=with_bytecode(shop))
        runs.append([json.loads(line) for line in run.stdout.splitlines()])
        assert len(runs[-1]) == len(KINDS), run.stderr
    for (name, plain, expected), (_, times, result) in zip(*runs, strict=True):
        assert result == expected
        yield name, [each / statistics.median(plain) for each in times]


@pytest.mark.figure("riverbed-6")
def test_figure_6(bench, tmp_path_factory):
    warm_up, seconds = (8, 0.5) if bench.full else (0.9, 0.08)
    figure = bench.figure(
        "riverbed-6",
        "The runtime's overhead with no tainted data",
        method=f"CPU time for one run of each workload, in a process of its own: three slices "
        f"after a warm-up of {warm_up} s on PyPy, against the same interpreter without the "
        "runtime, and with `--jit decay=0` as the runtime has. The results must be equal.",
        differs="The workloads are small programs of our own, one for each kind in the paper, "
        "not the Performance suite. The paper patches PyPy; we rewrite the program. "
        + ("" if bench.full else "The short warm-up counts some JIT compiling; FULL=1 does not."),
    )
    panel = figure.panel("workload", "time, as a multiple of the plain interpreter's")
    for label, timing in (("PyPy", (warm_up, seconds)), ("CPython", (seconds / 4, seconds / 2))):
        shop = workshop_for(interpreter_path(label.lower()), tmp_path_factory)
        for name, ratios in overheads(shop, *timing):
            panel.add(label, name.replace("_", " "), ratios)
    for name, (benchmark, overhead) in KINDS.items():
        panel.quote("PyRB", name.replace("_", " "), overhead, source=f"Figure 6, {benchmark}")
