"""The report: one HTML file that needs no other."""

import base64
from pathlib import Path

import jinja2

from tests.support.figures import PAPER_FIGURES
from tests.support.report.plots import distinct


def number(value):
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}".replace("1e+03", "1,000")


def spread(samples):
    if len(samples) < 2:
        return "one run"
    return f"{number(min(samples))} to {number(max(samples))}, {len(samples)} runs"


def table(panel):
    """A row for each `x`, with the paper's column for a series next to ours."""
    points = [*panel["measured"], *panel["quoted"]]
    cells = {(point["x"], point["series"], "source" in point): point for point in points}
    columns = [
        (series, quoted)
        for series in distinct(points, "series")
        for quoted in (False, True)
        if any(key[1:] == (series, quoted) for key in cells)
    ]
    rows = [(x, [cells.get((x, *column)) for column in columns]) for x in distinct(points, "x")]
    return {"columns": columns, "rows": rows}


def page(document, plots):
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"number": number, "spread": spread, "table": table}
    template = environment.from_string(Path(__file__).with_name("report.html").read_text())
    made = {figure["name"]: figure for figure in document["figures"]}
    return template.render(
        runs=document["runs"],
        targets=[result for result in document["results"] if result["met"] is not None],
        others=[result for result in document["results"] if result["met"] is None],
        figures=[(name, made.get(name)) for name in PAPER_FIGURES],
        plots={name: base64.b64encode(svg).decode() for name, svg in plots.items() if svg},
    )
