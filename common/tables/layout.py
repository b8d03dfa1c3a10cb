"""Find the header among a sheet's first rows, and name the columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from hushkit.common.cells import KEPT, MISSING, Kind, is_figure, kind_of
from hushkit.common.errors import UsageError

HEAD_ROWS = 200
MAX_COLUMNS = 4096
# A spreadsheet's width, to which an export may pad its rows.
MAX_CELLS = 16_384
_COMPARED_ROWS = 5
_YEAR = re.compile(r"(19|20)\d\d")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.removeprefix(KEPT).strip())


class Header(NamedTuple):
    """The body starts after `line`. Where no line holds names, `cells` are blank."""

    line: int
    cells: list[str]


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def find_header(head: Sequence[Row], line: int | None, expected: Collection[str]) -> Header:
    rows = [row for row in head if row.filled]
    if not rows:
        raise UsageError("it is empty")
    if line == 0:
        return Header(0, [""] * len(rows[0].cells))
    if line is not None:
        for row in rows:
            if row.line == line:
                return Header(*row)
        raise UsageError(f"line {line} is blank or too far down to be the header")
    if wanted := set(map(folded, expected)):
        for row in rows:
            if wanted <= set(map(folded, row.cells)):
                return Header(*row)

    fullest = max(row.filled for row in rows)
    usual_width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    before_blank = {row.line for row, below in pairwise(head) if not below.filled}
    title = None
    while len(rows) > 1 and _is_title(rows, fullest, usual_width, rows[0].line in before_blank):
        title = rows.pop(0)
    first, below = rows[0], [row.cells for row in rows[1 : 1 + _COMPARED_ROWS]]
    if title and title.line not in before_blank and _may_be_the_header(title, first, below):
        raise UsageError(
            f"line {title.line} is either a title, or a header that names only some columns",
            hint=f"Pass --read header_line={title.line} if it holds the names, "
            f"or header_line={first.line} if that line does.",
        )
    if _holds_no_names(first.cells, below):
        return Header(first.line - 1, [""] * len(first.cells))
    if are_alike(first.cells, below) and not _names_in_figures(first.cells, below):
        raise UsageError(
            f"line {first.line} looks like data, not column names",
            hint=f"Pass --read header_line={first.line} if it holds the names, "
            "or header_line=0 if no line does.",
        )
    return Header(*first)


def _is_title(rows: Sequence[Row], fullest: int, usual_width: int, before_blank: bool) -> bool:
    row, first = rows[0], rows[0].cells[0].strip()
    if len(row.cells) == len(rows[1].cells) and are_alike(row.cells, [rows[1].cells]):
        return False
    has_figures = any(map(is_figure, row.cells))
    if fullest == 1 and first.startswith("# "):
        return not rows[-1].cells[0].startswith("# ")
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


def _may_be_the_header(title: Row, first: Row, below: list[list[str]]) -> bool:
    """Unless a column has a word above figures, nothing shows that the next row holds names."""
    if title.filled < 2 or len(title.cells) != len(first.cells):
        return False
    if title.cells[0].strip().endswith(":") or any(map(is_figure, title.cells)):
        return False
    return not any(
        not is_figure(cell) and any(map(is_figure, values))
        for cell, values in _columns(first.cells, below)
    )


def _columns(cells: list[str], below: list[list[str]]) -> Iterator[tuple[str, list[str]]]:
    """Each cell that has a value, with the values below it."""

    def has_value(cell: str) -> bool:
        return cell.removeprefix(KEPT).strip() not in ("", *MISSING)

    for at, cell in enumerate(cells):
        if has_value(cell):
            yield (
                cell.strip(),
                [row[at].strip() for row in below if row[at:] and has_value(row[at])],
            )


def are_alike(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row is more than words, and has values of the same kinds as the rows below."""
    telling = False
    for cell, others in _columns(cells, below):
        kind, kinds = kind_of(cell), set(map(kind_of, others))
        if kind is Kind.WORD:
            # Free text holds a number now and then, so only figures and identifiers stand out.
            if kinds and kinds <= {Kind.FIGURE, Kind.IDENTIFIER}:
                return False
        elif kind is Kind.CODE and kinds == {Kind.FIGURE}:
            return False
        elif kind is Kind.CODE:
            telling |= bool(kinds) and Kind.WORD not in kinds
        else:
            telling |= kinds != {Kind.WORD}
    return telling


def second_header(header: Header, head: Sequence[Row]) -> Row | None:
    """A line of units or further names: only words, above columns of figures."""
    rows = [row for row in head if row.line > header.line and row.filled][: 1 + _COMPARED_ROWS]
    if len(rows) < 3 or not any(map(str.strip, header.cells)):
        return None
    columns = list(_columns(rows[0].cells, [row.cells for row in rows[1:]]))
    if any(kind_of(cell) is not Kind.WORD for cell, _ in columns):
        return None
    above_figures = sum(len(others) > 1 and all(map(is_figure, others)) for _, others in columns)
    has_gaps = not all(map(str.strip, (*header.cells[1:], *rows[0].cells)))
    return rows[0] if above_figures + has_gaps >= 2 else None


def _holds_no_names(cells: list[str], below: list[list[str]]) -> bool:
    if len(cells) == 1:
        is_value = kind_of(cells[0]) in (Kind.IDENTIFIER, Kind.FIGURE)
        return is_value and not _names_in_figures(cells, below)
    return are_alike(cells, below) and any(
        kind_of(cell) is Kind.IDENTIFIER and (not others or Kind.IDENTIFIER in map(kind_of, others))
        for cell, others in _columns(cells, below)
    )


def _names_in_figures(cells: list[str], below: list[list[str]]) -> bool:
    """Years over other values, or the numbers that pandas gives to columns without names."""
    figures = [(cell, others) for cell, others in _columns(cells, below) if is_figure(cell)]
    names, values = [cell for cell, _ in figures], [v for _, others in figures for v in others]
    if len(names) > 1 and names == [str(n) for n in range(len(names))]:
        return not cells[0].strip() or not all(map(str.isdigit, values))
    are_years = bool(names) and all(map(_YEAR.fullmatch, names))
    return are_years and not (
        values and all(len(v) == 4 and v.isdigit() and v < "2100" for v in values)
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
    tidy = [" ".join(unicodedata.normalize("NFC", cell).lstrip(KEPT).split()) for cell in header]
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
