"""Split CSV and TSV text into rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hushkit.common.errors import UsageError
from hushkit.common.tables.layout import MAX_CELLS, Row, first_rows, is_figure

MAX_ROW_BYTES = 2_000_000
# A comma is the likeliest to be part of a value, so it loses a tie.
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


def read_rows(path: Path, separator: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    line = 1
    with path.open(encoding="utf-8", newline=None) as stream:
        lines = iter(lambda: stream.readline(MAX_ROW_BYTES + 1), "")
        tidy = _tidy_lines(lines, separator)
        reader = csv.reader(tidy, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise UsageError(
                f"the row at line {line} is not valid CSV: {error}",
                hint="Look for a quotation mark that is not closed, or not doubled inside a value.",
            ) from None


def _tidy_lines(lines: Iterator[str], separator: str) -> Iterator[str]:
    """Remove what strict CSV would trip on: Excel's hint, DOS's end mark, padding after quotes."""
    closing = re.escape(separator)
    padded = re.compile(f'((?:^|{closing}) *"[^"]*(?:""[^"]*)*") +(?={closing}|$)')
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_ROW_BYTES:
            raise UsageError(f"line {number} is longer than the limit of {MAX_ROW_BYTES} bytes")
        if line == "\x1a" or (number == 1 and _EXCEL_HINT.fullmatch(line)):
            yield "\n"
        else:
            yield padded.sub(r"\1", line) if '" ' in line and '"" ' not in line else line


def find_separator(path: Path) -> str:
    with path.open(encoding="utf-8") as stream:
        if hint := _EXCEL_HINT.fullmatch(stream.readline(16)):
            return hint[1]
    agreement, _, separator = max(
        (_agreement(path, candidate), -rank, candidate)
        for rank, candidate in enumerate(_SEPARATORS)
    )
    return separator if agreement[0] else _NO_SEPARATOR


def _agreement(path: Path, separator: str) -> tuple[int, int]:
    """How many of the first rows split into the same number of cells, and that number."""
    rows: list[Row] = []
    with suppress(UsageError):
        head = first_rows(read_rows(path, separator))
        rows.extend(row for row in head if len(row.cells) > MAX_CELLS or row.filled)
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    if not widths:
        return 0, 0
    width, count = max(widths.items(), key=lambda item: item[::-1])
    first = next(row for row in rows if len(row.cells) > 1)
    if first is not rows[0]:
        # Either a title stands above a table, or this is one column with the mark in its values.
        unsplit_below = sum(len(row.cells) == 1 for row in rows if row.line > first.line)
        if all(map(is_figure, first.cells)) or 4 * unsplit_below > count:
            return 0, 0
    return count, 0 if separator == "," else width
