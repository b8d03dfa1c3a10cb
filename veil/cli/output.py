"""How Veil's commands write their results."""

import io
from collections import Counter
from collections.abc import Sequence

import msgspec

from hushkit.common.console.csv_output import write_csv
from hushkit.common.console.messages import printable
from hushkit.veil.compiler.report import OUTSIDE_LINK, Finding


def findings_text(findings: list[Finding]) -> str:
    lines = [printable(str(finding)) for finding in findings if finding.kind != OUTSIDE_LINK]
    if links := Counter(finding.kind for finding in findings)[OUTSIDE_LINK]:
        lines.append(f"links that lead outside, with a warning: {links} (--format csv lists them)")
    return "".join(f"{line}\n" for line in lines)


def as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def as_csv(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    text = io.StringIO()
    write_csv(text, header, rows)
    return text.getvalue()
