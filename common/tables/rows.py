"""Part a file's header from its body, and give the body as tidy rows of text."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import dropwhile, islice
from pathlib import Path

from hushkit.common.cells import KEPT, SPACES, tidy
from hushkit.common.errors import UsageError
from hushkit.common.tables.delimited import Delimited
from hushkit.common.tables.layout import (
    MAX_CELLS,
    Row,
    check_width,
    column_names,
    find_header,
    first_rows,
    second_header,
)
from hushkit.common.tables.options import ReadOptions
from hushkit.common.tables.totals import FOOTER_ROWS, labelled, refuse_footer, refuse_subtotals


@dataclass
class Traits:
    """What a file says of its columns, beyond their text."""

    point_is_usual: bool = True
    strings: set[str] = field(default_factory=set)
    numbers: set[str] = field(default_factory=set)  # held as such, and spelled by us with a point
    has_kept_cells: bool = False


class Sheet:
    """`read` gives the file's rows from the top, each time that it is called."""

    def __init__(
        self,
        read: Callable[[], Iterator[Row]],
        options: ReadOptions,
        expected: Collection[str],
        warn: Callable[[str], None],
    ) -> None:
        self._read, self._footer_rows, self._totals = read, options.footer_rows, options.totals
        head = list(first_rows(read()))
        if head and len(head[-1].cells) > MAX_CELLS:
            check_width(len(head[-1].cells))
        self.header = header = find_header(head, options.header_line, expected)
        self.has_names = any(map(str.strip, header.cells))
        names = column_names(header.cells)
        self._skip_rows = options.skip_rows or 0
        is_settled = options.header_line is not None or options.skip_rows is not None
        if not is_settled and (second := second_header(header, head)):
            raise UsageError(
                f"line {second.line} looks like units or a second header, not data",
                hint=f"Pass --read skip_rows=1 to drop it, header_line={second.line} if it holds "
                "the names, or skip_rows=0 if it is data.",
            )
        if options.header_line is None:
            above = any(row.filled for row in head if row.line <= header.line - self.has_names)
            if not self.has_names:
                skipped = ", and skipped the lines above it" * above
                warn(f"took line {header.line + 1} for data, in {', '.join(names):.40}{skipped}")
            elif above:
                warn(f"took line {header.line} for the header, and skipped the lines above it")
        unused = self._unnamed_and_empty()
        self.positions = {name: at for at, name in enumerate(names) if at not in unused}
        self.traits = Traits()
        if self._totals is None and len(names) > 1:
            refuse_subtotals(self._body())
        elif self._totals == "drop":
            labels = Counter(label for _, label in labelled(self._body()) if label)
            if labels:
                warn(f"left out rows of totals, {labels.total():,} in all: {', '.join(labels):.80}")

    def rows(self) -> Iterator[list[str]]:
        """As wide as the header, without blank rows, repeated headers or the footer."""
        if self._totals == "drop":
            yield from (row for row, label in labelled(self._body()) if label is None)
            return
        last = deque[list[str]](maxlen=FOOTER_ROWS)
        for row in self._body():
            last.append(row)
            yield row
        if self._footer_rows is None and self._totals is None and len(self.header.cells) > 1:
            refuse_footer(last, self._body)

    def _body(self) -> Iterator[list[str]]:
        header, width = self.header, len(self.header.cells)
        # Files joined end to end repeat their header. With one column that could be a value.
        repeated = list(map(tidy, header.cells)) if width > 1 else None
        held_back, footer_rows = deque[tuple[int, list[str]]](), self._footer_rows or 0
        below = dropwhile(lambda row: row.line <= header.line or not any(row.cells), self._read())
        for line, cells in islice(below, self._skip_rows, None):
            whole = "".join(cells)
            if KEPT in whole or '="' in whole:
                cells = [cell if cell.startswith(KEPT) else tidy(cell) for cell in cells]
            else:
                cells = [cell.strip(SPACES) for cell in cells]
            if any(cells) and cells != repeated:
                held_back.append((line, cells))
                if len(held_back) > footer_rows:
                    line, cells = held_back.popleft()
                    yield cells if len(cells) == width else self._fitted(line, cells)

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.header.cells)
        named = max(
            (i + 1 for i, name in enumerate(self.header.cells) if name.strip()), default=width
        )
        if len(cells) < named or any(cells[width:]):
            raise UsageError(
                f"line {line} has {len(cells)} cells where the header has {width}",
                hint="Mend that line, or pass --read with separator=, header_line=, comment= "
                "or footer_rows=N.",
            )
        return cells[:width] + [""] * (width - len(cells))

    def _unnamed_and_empty(self) -> set[int]:
        blank = {at for at, cell in enumerate(self.header.cells) if not cell.lstrip(KEPT).strip()}
        if not blank or not self.has_names:
            return set()
        for cells in self._body():
            blank -= {at for at in blank if cells[at].lstrip(KEPT)}
            if not blank:
                break
        return blank


def delimited_sheet(
    file: Delimited, options: ReadOptions, expected: Collection[str], warn: Callable[[str], None]
) -> Sheet:
    sheet = Sheet(file.rows, options, expected, warn)
    sheet.traits = Traits(point_is_usual=file.separator != ";", has_kept_cells=file.quotes_keep)
    return sheet


def workbook_sheet(
    path: Path, options: ReadOptions, expected: Collection[str], warn: Callable[[str], None]
) -> Sheet:
    from hushkit.common.tables.workbook import Worksheet

    worksheet = Worksheet(path, options.sheet)
    sheet = Sheet(worksheet.rows, options, expected, warn)
    strings, numbers = worksheet.typed_columns(below=sheet.header.line)
    sheet.traits = Traits(
        strings={name for name, at in sheet.positions.items() if at in strings},
        numbers={name for name, at in sheet.positions.items() if at in numbers},
    )
    return sheet
