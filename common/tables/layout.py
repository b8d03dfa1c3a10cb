"""Find the header among a sheet's first rows, and name the columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from hushkit.common.errors import UsageError

HEAD_ROWS = 200
MAX_COLUMNS = 4096
# A spreadsheet's width, to which an export may pad its rows.
MAX_CELLS = 16_384
_FIGURE = re.compile(r"[-+$€£(]*\d[\d\s.,:/'TZ+-]*[%€)]?")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


def is_figure(cell: str) -> bool:
    """Whether a cell looks like a number, date or time rather than a name."""
    return _FIGURE.fullmatch(cell.strip()) is not None


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def find_header(head: Sequence[Row], line: int | None, expected: Collection[str]) -> Row:
    """Return the header. Where there is none, a row of blanks at line 0 stands for it."""
    rows = [row for row in head if row.filled]
    if not rows:
        raise UsageError("it is empty")
    if line == 0:
        return Row(0, [""] * len(rows[0].cells))
    if line is not None:
        for row in rows:
            if row.line == line:
                return row
        raise UsageError(f"line {line} is blank or too far down to be the header")
    if wanted := set(map(folded, expected)):
        for row in rows:
            if wanted <= set(map(folded, row.cells)):
                return row

    fullest = max(row.filled for row in rows)
    usual_width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    before_blank = {row.line for row, below in pairwise(head) if not below.filled}
    while len(rows) > 1 and _is_title(rows, fullest, usual_width, rows[0].line in before_blank):
        del rows[0]
    if _is_data(rows[0], rows[1:]):
        raise UsageError(
            f"line {rows[0].line} looks like data, not column names",
            hint=f"Pass --read header_line={rows[0].line} if it holds the names, "
            "or header_line=0 if no line does.",
        )
    return rows[0]


def _is_title(rows: Sequence[Row], fullest: int, usual_width: int, before_blank: bool) -> bool:
    row, first = rows[0], rows[0].cells[0].strip()
    has_figures = any(map(is_figure, row.cells))
    if row.filled == fullest:
        # As wide as the table: only its wording and a likelier header below can give it away.
        is_phrase = has_figures or (fullest == 1 and " " in first)
        worded_as_title = first.endswith(":") or (before_blank and is_phrase)
        return fullest <= 2 and worded_as_title and not re.search(r"[\d@]", "".join(rows[1].cells))
    if not first and row.filled == fullest - 1:
        return False  # an index column has no name
    if 2 * row.filled <= fullest:
        return True
    if before_blank or first.endswith(":") or first.startswith("#"):
        return True
    # One row that is too long is a fault to report, and no reason to distrust the header.
    return len(row.cells) < usual_width and not any(map(is_figure, rows[1].cells))


def _is_data(header: Row, body: Sequence[Row]) -> bool:
    figures = [cell.strip() for cell in header.cells if is_figure(cell)]
    years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in figures)
    numbered = len(figures) > 1 and figures == [str(n) for n in range(len(figures))]
    if years or numbered:
        return False
    return all(
        is_figure(name) == is_figure(cell)
        for row in body[:5]
        for name, cell in zip(header.cells, row.cells, strict=False)
        if name.strip() and cell.strip()
    )


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UsageError(f"it has {columns} columns; the limit is {MAX_COLUMNS}")


def first_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Those among which the header may be. One that is absurdly wide is the last."""
    for row in islice(rows, HEAD_ROWS):
        yield row
        if len(row.cells) > MAX_CELLS:
            return


def column_names(header: Sequence[str]) -> list[str]:
    """Tidy and distinct, since SQL ignores letter case in names."""
    check_width(len(header))
    tidy = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in header]
    reserved, taken, names = set(map(folded, tidy)), set(), []
    for position, given in enumerate(tidy, 1):
        name = stem = given or f"column{position}"
        copy = 1
        while folded(name) in taken or (name != given and folded(name) in reserved):
            copy += 1
            name = f"{stem}_{copy}"
        taken.add(folded(name))
        names.append(name)
    return names
