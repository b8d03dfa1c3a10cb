"""The steps that need no database: tell a file's format, and part its header from its body."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from hushkit.common.errors import UsageError
from hushkit.common.tables.encoding import as_utf8
from hushkit.common.tables.layout import HEAD_ROWS, Row, find_header
from hushkit.common.tables.options import ReadOptions
from hushkit.common.tables.unpacking import unpack

TOTAL_LABEL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?", re.IGNORECASE)
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"')


def identify(
    path: Path, options: ReadOptions, scratch: Path, warn: Callable[[str], None]
) -> tuple[Literal["parquet", "workbook", "json", "delimited"], Path]:
    """Return the format, and the file unpacked and, if it is text, in UTF-8."""
    path = unpack(path, scratch)
    with path.open("rb") as stream:
        mark = stream.read(4)
    if mark == b"PAR1":
        return "parquet", path
    if mark in _WORKBOOK_MARKS:
        return "workbook", path
    path = as_utf8(path, options.encoding, scratch, warn)
    with path.open("rb") as stream:
        return "json" if _JSON_START.match(stream.read(4096)) else "delimited", path


def header_and_body(
    rows: Iterator[Row],
    options: ReadOptions,
    expected: Collection[str],
    warn: Callable[[str], None],
) -> tuple[Row, Iterator[list[str]]]:
    """The body has no blank rows and no footer, and each row is as wide as the header."""
    head = list(islice(rows, HEAD_ROWS))
    header = find_header(head, options.header_line, expected)
    if options.header_line is None and any(row.filled for row in head if row.line < header.line):
        warn(f"took line {header.line} for the header, and skipped the lines above it")
    return header, _body(chain(head, rows), header, options.footer_rows or 0)


def _body(rows: Iterable[Row], header: Row, footer_rows: int) -> Iterator[list[str]]:
    width, held_back = len(header.cells), deque[Row]()
    for row in rows:
        if row.line > header.line and "".join(row.cells).strip():
            held_back.append(row)
            if len(held_back) > footer_rows:
                kept = held_back.popleft()
                yield kept.cells if len(kept.cells) == width else _fitted(kept, header, width)


def _fitted(row: Row, header: Row, width: int) -> list[str]:
    named = max((i + 1 for i, cell in enumerate(header.cells) if cell.strip()), default=width)
    if len(row.cells) < named or any(cell.strip() for cell in row.cells[width:]):
        raise UsageError(
            f"line {row.line} has {len(row.cells)} cells where the header has {width}",
            hint="Mend that line, or pass --read with separator=, header_line= or footer_rows=N.",
        )
    return row.cells[:width] + [""] * (width - len(row.cells))
