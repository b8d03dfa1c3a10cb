"""What the compiler could not blind."""

import html
from typing import NamedTuple

THIRD_PARTY = "third-party"
MISSING = "missing"
UNSUPPORTED = "unsupported"
SKIPPED = "skipped"
OUTSIDE_LINK = "outside-link"
NOTE = "note"
_MOST_SHOWN = 50


class Finding(NamedTuple):
    """A reference that was not blinded, or a file that needs the publisher's attention."""

    file: str
    line: int
    kind: str
    reference: str
    reason: str

    def __str__(self) -> str:
        subject = f"{self.reference}: " if self.reference else ""
        text = f"{self.file}:{self.line}: {self.kind}: {subject}{self.reason}"
        return text.replace("\n", "\\n")


def as_html(findings: list[Finding]) -> str:
    """Outside links come last, since they ask nothing of the publisher."""
    if not findings:
        return ""
    shown = sorted(findings, key=lambda finding: finding.kind == OUTSIDE_LINK)[:_MOST_SHOWN]
    head = "".join(f"<th>{name}</th>" for name in Finding._fields)
    cells = ("".join(f"<td>{html.escape(str(cell))}</td>" for cell in row) for row in shown)
    rows = "".join(f"<tr>{row}</tr>" for row in cells)
    rest = len(findings) - len(shown)
    more = f"<p>{rest:,} more are in <code>findings</code>.</p>" if rest else ""
    return f"<table><tr>{head}</tr>{rows}</table>{more}"
