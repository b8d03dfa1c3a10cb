"""Turn the runs in a folder of benchmark results into `latest.json`, plots and one HTML report."""

import json

from hushkit.common.host.files import write_atomically
from tests.support.report.latest import latest
from tests.support.report.page import page
from tests.support.report.plots import plot


def write_report(folder):
    document = latest(folder)
    plots = {figure["name"]: plot(figure) for figure in document["figures"]}
    (folder / "plots").mkdir(exist_ok=True)
    for name, svg in plots.items():
        path = folder / "plots" / f"{name}.svg"
        if svg:
            write_atomically(path, svg)
        else:
            path.unlink(missing_ok=True)
    write_atomically(folder / "latest.json", json.dumps(document, indent=1).encode())
    write_atomically(folder / "report.html", page(document, plots).encode())
    return folder / "report.html"
