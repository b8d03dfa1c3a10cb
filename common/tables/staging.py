"""Bring the rows of one or more files into a DuckDB table of text, in the files' order."""

import csv
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from hushkit.common.cells import KEPT, SPACES, tidy
from hushkit.common.errors import UsageError
from hushkit.common.tables.delimited import MAX_ROW_BYTES, Delimited
from hushkit.common.tables.layout import check_width, column_names, folded
from hushkit.common.tables.options import ReadOptions
from hushkit.common.tables.rows import Sheet, Traits, delimited_sheet, workbook_sheet
from hushkit.common.tables.sources import Format
from hushkit.common.tables.sql import file_literal, identifier, literal
from hushkit.common.tables.totals import FOOTER_ROWS, TOTAL_LABEL

STAGED = "temp.hushkit_staged"
PART = "temp.hushkit_part"


@dataclass
class Staged:
    """What is known of the staged table besides its text."""

    columns: dict[str, str] = field(default_factory=dict)  # c0, c1 and so on, by their names
    traits: Traits = field(default_factory=Traits)

    def as_written(self, column: str) -> str:
        return f"ltrim({column}, '{KEPT}')" if self.traits.has_kept_cells else column

    def bare(self, column: str) -> str:
        """Quotes keep only text as it is: among numbers, "" and "NA" are still no value."""
        trimmed = f"nullif(trim({column}, {literal(KEPT + SPACES)}), '')"
        return trimmed if self.traits.has_kept_cells else column


@dataclass
class Stager:
    connection: duckdb.DuckDBPyConnection
    options: ReadOptions
    expected: Collection[str] = ()
    staged: Staged = field(default_factory=Staged)

    def add(self, kind: Format, path: Path, scratch: Path, warn: Callable[[str], None]) -> None:
        table = PART if self.staged.columns else STAGED
        if kind == "json":
            part = self._json_lines(table, path)
        elif kind == "workbook":
            part = self._sheet(
                table, workbook_sheet(path, self.options, self.expected, warn), scratch
            )
        else:
            file = Delimited.examine(path, self.options)
            part = self._sheet(
                table, delimited_sheet(file, self.options, self.expected, warn), scratch, file
            )
        if table == STAGED:
            self.staged = part
        else:
            self._append(part)

    def _append(self, part: Staged) -> None:
        """Types are then judged over all the files, as if they were one."""
        check_same_columns(self.staged.columns, part.columns)
        names = {folded(name): name for name in part.columns}
        theirs = {name: names[folded(name)] for name in self.staged.columns}
        self.connection.execute(
            f"INSERT INTO {STAGED} ({', '.join(self.staged.columns.values())}) "
            f"SELECT {', '.join(part.columns[name] for name in theirs.values())} FROM {PART}; "
            f"DROP TABLE {PART}"
        )
        traits, added = self.staged.traits, part.traits
        traits.point_is_usual &= added.point_is_usual
        traits.has_kept_cells |= added.has_kept_cells
        traits.strings |= {ours for ours, name in theirs.items() if name in added.strings}
        traits.numbers &= {ours for ours, name in theirs.items() if name in added.numbers}

    def _sheet(
        self, table: str, sheet: Sheet, scratch: Path, file: Delimited | None = None
    ) -> Staged:
        width = len(sheet.header.cells)
        if not (file and self._read_directly(table, sheet, file)):
            path = scratch / "tidy.csv"
            with path.open("w", encoding="utf-8", newline="") as stream:
                writer = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_ALL)
                writer.writerow([""] * width)
                writer.writerows(sheet.rows())
            self._read_csv(table, Delimited(path, ","), width, has_header=True)
        return Staged({name: f"c{at}" for name, at in sheet.positions.items()}, sheet.traits)

    def _read_directly(self, table: str, sheet: Sheet, file: Delimited) -> bool:
        """DuckDB is many times faster. Its rows stand only if `sheet` would have changed none."""
        header = [tidy(cell) for cell in sheet.header.cells]
        drops_rows = file.comment or self.options.skip_rows or self.options.footer_rows
        drops_rows = drops_rows or self.options.totals == "drop"
        if drops_rows or file.quotes_keep or sheet.header.line != sheet.has_names:
            return False
        with suppress(duckdb.InvalidInputException):
            self._read_csv(table, file, len(header), has_header=sheet.has_names)
            untidy = " OR ".join(_is_untidy(f"c{at}") for at in range(len(header)))
            repeated = " AND ".join(
                f"coalesce(c{at}, '') = {literal(n)}" for at, n in enumerate(header)
            )
            odd = self.connection.execute(
                f"FROM {table} WHERE {untidy} OR ({repeated}) LIMIT 1"
            ).fetchone()
            end = f"FROM {table} ORDER BY rowid DESC LIMIT {FOOTER_ROWS}"
            last = (cell for row in self.connection.execute(end).fetchall() for cell in row)
            if not odd and not any(TOTAL_LABEL.fullmatch(cell or "") for cell in last):
                return True
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        return False

    def _read_csv(self, table: str, file: Delimited, width: int, *, has_header: bool) -> None:
        columns = [f"c{at}" for at in range(width)]
        types, quote = ", ".join(f"{c}: 'VARCHAR'" for c in columns), literal(file.quote or "")
        self.connection.execute(
            f"CREATE TEMP TABLE {table} AS FROM read_csv({file_literal(file.path)}, "
            f"auto_detect = false, header = {has_header}, delim = {literal(file.separator)}, "
            f"quote = {quote}, escape = {quote}, columns = {{{types}}}, strict_mode = true, "
            f"max_line_size = {MAX_ROW_BYTES}, buffer_size = {4 << 20}, compression = 'none', "
            f"hive_partitioning = false) WHERE coalesce({', '.join(columns)}) IS NOT NULL"
        )

    def _json_lines(self, table: str, path: Path) -> Staged:
        plainly = "compression = 'uncompressed', hive_partitioning = false"
        # Counted first, since working out the columns takes their number times the rows.
        objects = f"read_json_objects({file_literal(path)}, format = 'auto', {plainly})"
        count = (
            f"SELECT count(DISTINCT key) FROM (SELECT unnest(json_keys(json)) key FROM {objects})"
        )
        check_width(self.connection.execute(count).fetchall()[0][0])
        source = (
            f"read_json({file_literal(path)}, records = true, sample_size = -1, maximum_depth = 1, "
            f"map_inference_threshold = -1, field_appearance_threshold = 0, {plainly})"
        )
        keys = [row[0] for row in self.connection.execute(f"DESCRIBE FROM {source}").fetchall()]
        fields = {f"c{i}": f"{identifier(name)}::JSON" for i, name in enumerate(keys)}
        texts = ", ".join(f"{value} ->> '$' AS {column}" for column, value in fields.items())
        self.connection.execute(f"CREATE TEMP TABLE {table} AS SELECT {texts} FROM {source}")
        tests = ", ".join(f"bool_or(json_type({value}) = 'VARCHAR')" for value in fields.values())
        quoted = self.connection.execute(f"SELECT {tests} FROM {source}").fetchall()[0]
        names = column_names(keys)
        strings = {name for name, is_string in zip(names, quoted, strict=True) if is_string}
        traits = Traits(strings=strings, numbers=set(names) - strings)
        return Staged(dict(zip(names, fields, strict=True)), traits)


def check_same_columns(first: Collection[str], other: Collection[str]) -> None:
    if odd := set(map(folded, first)) ^ set(map(folded, other)):
        raise UsageError(
            f"its columns are not those of the table's first file: {min(odd)!r} differs"
        )


def _is_untidy(cell: str) -> str:
    # Most cells are told by their ends, which is much cheaper than trimming.
    plain = f"{cell} >= '!' AND {cell} < '~' AND {cell}[-1] BETWEEN '#' AND '~'"
    padded = f"{cell} <> trim({cell}, {literal(SPACES + chr(26))}) OR starts_with({cell}, '=\"')"
    spans_lines = f"contains({cell}, chr(10)) OR contains({cell}, chr(13))"
    return f"CASE WHEN {plain} THEN false ELSE {padded} END OR {spans_lines}"
