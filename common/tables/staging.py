"""Bring rows into a DuckDB table of text, with columns c0, c1 and so on, in the file's order."""

import csv
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from hushkit.common.errors import UsageError
from hushkit.common.tables.delimited import MAX_ROW_BYTES, find_separator, read_rows
from hushkit.common.tables.layout import Row, column_names
from hushkit.common.tables.options import ReadOptions
from hushkit.common.tables.rows import TOTAL_LABEL, header_and_body
from hushkit.common.tables.sql import file_literal, identifier, literal

STAGED = "temp.hushkit_staged"
_SPACES = literal(" \t\r\n\u00a0\u202f\ufeff")


@dataclass
class Staged:
    """What is known of the staged table besides its text."""

    names: dict[str, str]
    decimal_point_is_usual: bool = True
    strings: set[str] = field(default_factory=set)  # columns that the file itself marks as such


@dataclass
class Stager:
    connection: duckdb.DuckDBPyConnection
    options: ReadOptions
    scratch: Path
    warn: Callable[[str], None]
    expected: Collection[str] = ()

    def delimited(self, path: Path) -> Staged:
        separator = self.options.separator or find_separator(path)
        staged = self.rows(read_rows(path, separator), original=(path, separator))
        staged.decimal_point_is_usual = separator != ";"
        return staged

    def rows(self, rows: Iterator[Row], original: tuple[Path, str] | None = None) -> Staged:
        header, body = header_and_body(rows, self.options, self.expected, self.warn)
        names = {f"c{i}": name for i, name in enumerate(column_names(header.cells))}

        # DuckDB parses a tidy file many times faster; the slow path mends the rest or names a line.
        loaded = False
        if original and header.line == 1 and not self.options.footer_rows:
            with suppress(duckdb.InvalidInputException):
                self._read_csv(*original, header)
                loaded = True
        if not loaded:
            self._read_csv(self._write_tidy(header, body), ",", header)

        for column, cell in zip(list(names), header.cells, strict=True):
            if not cell.strip() and header.line and self._is_empty(column):
                del names[column]
        if self.options.footer_rows is None:
            self._refuse_total_row()
        return Staged(names)

    def json_lines(self, path: Path) -> Staged:
        source = (
            f"read_json({file_literal(path)}, records = true, sample_size = -1, maximum_depth = 1, "
            "map_inference_threshold = -1, field_appearance_threshold = 0, "
            "compression = 'uncompressed', hive_partitioning = false)"
        )
        keys = [row[0] for row in self.connection.execute(f"DESCRIBE FROM {source}").fetchall()]
        fields = {f"c{i}": f"{identifier(name)}::JSON" for i, name in enumerate(keys)}
        texts = ", ".join(f"{value} ->> '$' AS {column}" for column, value in fields.items())
        self.connection.execute(f"CREATE TEMP TABLE {STAGED} AS SELECT {texts} FROM {source}")
        tests = ", ".join(f"bool_or(json_type({value}) = 'VARCHAR')" for value in fields.values())
        quoted = self.connection.execute(f"SELECT {tests} FROM {source}").fetchall()[0]
        strings = {column for column, is_string in zip(fields, quoted, strict=True) if is_string}
        return Staged(dict(zip(fields, column_names(keys), strict=True)), True, strings)

    def _write_tidy(self, header: Row, body: Iterable[list[str]]) -> Path:
        path = self.scratch / "tidy.csv"
        with path.open("w", encoding="utf-8", newline="") as stream:
            writer = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_ALL)
            writer.writerow(header.cells)
            writer.writerows(body)
        return path

    def _read_csv(self, path: Path, separator: str, header: Row) -> None:
        columns = [f"c{i}" for i in range(len(header.cells))]
        types = ", ".join(f"{column}: 'VARCHAR'" for column in columns)
        source = (
            f"read_csv({file_literal(path)}, auto_detect = false, header = true, "
            f"delim = {literal(separator)}, quote = '\"', escape = '\"', columns = {{{types}}}, "
            f"strict_mode = true, max_line_size = {MAX_ROW_BYTES}, buffer_size = {4 << 20}, "
            "compression = 'none', hive_partitioning = false)"
        )
        cells = ", ".join(f"{_tidy_cell(column)} AS {column}" for column in columns)
        # Files joined end to end repeat their header. With one column that could be a value.
        repeats_header = " AND ".join(
            f"coalesce({column}, '') = {literal(cell.strip())}"
            for column, cell in zip(columns, header.cells, strict=True)
        )
        self.connection.execute(
            f"CREATE TEMP TABLE {STAGED} AS FROM (SELECT {cells} FROM {source}) "
            f"WHERE coalesce({', '.join(columns)}) IS NOT NULL "
            f"AND NOT ({repeats_header if len(columns) > 1 else 'false'})"
        )

    def _is_empty(self, column: str) -> bool:
        return self.connection.execute(f"SELECT count({column}) FROM {STAGED}").fetchone() == (0,)

    def _refuse_total_row(self) -> None:
        last = (
            self.connection.execute(f"FROM {STAGED} ORDER BY rowid DESC LIMIT 1").fetchone() or ()
        )
        for index, label in enumerate(last):
            if label is not None and len(last) > 1 and TOTAL_LABEL.fullmatch(label):
                uses = f"SELECT count(*) FROM {STAGED} WHERE c{index} = {literal(label)}"
                if self.connection.execute(uses).fetchone() == (1,):
                    raise UsageError(
                        f"its last row, {label!r}, looks like a total that would count twice",
                        hint="Pass --read footer_rows=1 to drop it, or footer_rows=0 to keep it.",
                    )


def _tidy_cell(column: str) -> str:
    """Trim, make line ends alike, and unwrap ="007", with which exports keep Excel off zeros."""
    unwrapped = f"""regexp_replace(trim({column}, {_SPACES}), '^="(.*)"$', '\\1')"""
    tidied = f"nullif(replace({unwrapped}, chr(13) || chr(10), chr(10)), '')"
    # Most cells need none of that, and testing their ends is much cheaper.
    plain = f"{column} >= '!' AND {column} < '~' AND {column}[-1] BETWEEN '#' AND '~'"
    return f"CASE WHEN {plain} AND NOT contains({column}, chr(13)) THEN {column} ELSE {tidied} END"
