"""Write CSV that a spreadsheet opens as data, never as formulas."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-[$€£]?\d+([., \xa0]\d+)*([ \xa0]?[$€£%])?")


def spreadsheet_safe(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def write_csv(stream: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    # Where the list separator is a semicolon, an unquoted one would start a new cell.
    quoting_writer = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_ALL)

    def write(row: Sequence[object]) -> None:
        splits = any(isinstance(cell, str) and re.search("[;\t\r]", cell) for cell in row)
        (quoting_writer if splits else writer).writerow(map(spreadsheet_safe, row))

    write(columns)
    for row in rows:
        write(row)
