"""The newest measurement of each result and figure, so that one can be run again alone."""

import json

from tests.support.benchmark import FORMAT_VERSION


def latest(folder):
    """Each result and figure names its `run`, the time at which that run started."""
    runs, newest = {}, {"results": {}, "figures": {}}
    for path in sorted(folder.glob("[0-9]*.json")):
        run = json.loads(path.read_text())
        assert run["format"] == FORMAT_VERSION, f"{path} is from a newer Hushkit"
        for kind, entries in newest.items():
            entries |= {each["name"]: each | {"run": run["started"]} for each in run.pop(kind, [])}
        runs[run["started"]] = {"full": False} | run
    used = {entry["run"] for entries in newest.values() for entry in entries.values()}
    return {
        "format": FORMAT_VERSION,
        "runs": [runs[started] for started in sorted(used)],
        **{kind: list(entries.values()) for kind, entries in newest.items()},
    }
