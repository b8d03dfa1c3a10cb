"""Flows from a user's bytes, and controls that must stay clean beside them.

Each entry is an expression, or statements that set `out`. They see the user's bytes as `b`, her
text "Secret-42" as `s`, its number as `n`, a scratch folder as `tmp`, and `fixtures/subjects.py`.
"""

from tests.riverbed.runtime.harness import FIXTURES


def _entries(name):
    """One entry a line; a line that begins with a space or a bar continues the one before."""
    entries = []
    for line in (FIXTURES / name).read_text().splitlines():
        if line.startswith((" ", "|")):
            entries[-1] += "\n" + line.removeprefix("|")
        elif line and not line.startswith("#"):
            entries.append(line)
    return entries


FLOWS = _entries("flows.txt")
CONTROLS = _entries("controls.txt")
