"""Rows of totals and subtotals, which a sum over the table would count twice."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Reversible

from hushkit.common.errors import UsageError
from hushkit.common.tables import numbers

FOOTER_ROWS = 20
"""How far from the end a total is looked for."""
_TOTAL = r"(?:grand |sub[- ]?)?totals?|sum|(?:zwischen|gesamt)?summe|gesamt(?:ergebnis)?"
TOTAL_LABEL = re.compile(rf"(?:{_TOTAL}):?", re.IGNORECASE)
_OF_GROUP = rf"{_TOTAL}|ergebnis"
# Spreadsheets write "East Total" below the rows of East.
_GROUP_LABEL = re.compile(
    rf"(.+?):? (?:{_OF_GROUP}):?|(?:{_TOTAL})(?: for|:)? (.+?):?", re.IGNORECASE
)
_LONGEST_LABEL = 200
_SEARCHED_CELLS, _SEARCHED_CHARACTERS = 100_000, 2_000_000
_JUDGED_LABELS = 3  # of many, one would add up by chance
_ROUNDING = 1e-3


def labelled(rows: Iterable[list[str]]) -> Iterator[tuple[list[str], str | None]]:
    """Each row, with the cell that calls it a total if there is one."""
    above: dict[int, str] = {}
    for row in rows:
        if (label := _label(row, above)) is None:
            above |= {at: cell for at, cell in enumerate(row) if cell}
        yield row, label


def _label(row: list[str], above: dict[int, str]) -> str | None:
    for at, cell in enumerate(row):
        if len(cell) > _LONGEST_LABEL:
            continue
        if TOTAL_LABEL.fullmatch(cell):
            return cell
        if of_group := _GROUP_LABEL.fullmatch(cell):
            # "Q1 Total" has only figures beside it, where "Total Recall" has its director.
            is_alone = not any(map(str.isalpha, "".join(row).replace(cell, "")))
            if is_alone or above.get(at) == (of_group[1] or of_group[2]):
                return cell
    return None


def _may_be_a_footnote(row: list[str]) -> bool:
    return sum(map(bool, row)) <= 1


def refuse_footer(last: Reversible[list[str]], body: Callable[[], Iterable[list[str]]]) -> None:
    """A label that other rows have too is a category."""
    for from_the_end, cells in enumerate(reversed(last), 1):
        for at, label in enumerate(cells):
            if TOTAL_LABEL.fullmatch(label) and sum(row[at] == label for row in body()) == 1:
                raise UsageError(
                    f"the row {label!r} at its end looks like a total that would count twice",
                    hint=f"Pass --read footer_rows={from_the_end} to drop it, or footer_rows=0 to "
                    "keep it.",
                )
        if not _may_be_a_footnote(cells):
            return


def _head(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    """A report shows its first subtotal early, and Python would be slow over a large table."""
    cells = characters = 0
    for row in rows:
        yield row
        cells, characters = cells + len(row), characters + sum(map(len, row))
        if cells >= _SEARCHED_CELLS or characters >= _SEARCHED_CHARACTERS:
            return


def refuse_subtotals(body: Iterable[list[str]]) -> None:
    """Only one that adds up, since a product or a category may have such a name."""
    rows = list(_head(body))
    if not re.search(_OF_GROUP, "".join(map("".join, rows)).lower()):
        return
    places = [(at, label) for at, (_, label) in enumerate(labelled(rows)) if label]
    start = 0
    for at, label in places[:_JUDGED_LABELS]:
        row, group, start = rows[at], rows[start:at], at + 1
        # With only footnotes below, a plain total is the table's footer instead.
        is_last = all(map(_may_be_a_footnote, rows[start:]))
        if len(group) < 2 or (is_last and TOTAL_LABEL.fullmatch(label)):
            continue
        if not _is_category(label, row, group[-1]) and _adds_up(row, group):
            raise UsageError(
                f"the row {label!r} is a subtotal of the rows above it, which would count twice",
                hint="Pass --read totals=drop to leave out all totals, or totals=keep.",
            )


def _is_category(label: str, row: list[str], above: list[str]) -> bool:
    """As in statistics, where each year has a row for Male, Female and Total."""
    repeats = any(cell and cell == other for cell, other in zip(row, above, strict=True))
    return repeats and label.lower() in ("total", "gesamt")


def _adds_up(row: list[str], group: list[list[str]]) -> bool:
    return any(
        math.isclose(total, sum(_value(each[at], mark) for each in group), rel_tol=_ROUNDING)
        for at, cell in enumerate(row)
        for mark in ".,"
        if (total := _value(cell, mark))
    )


def _value(cell: str, mark: str) -> float:
    return float(numbers.parse(cell, mark) or 0)
