"""Give each staged column its type, from all of its values and never from a sample.

A column that fits two conventions (1.234, 01/02/2024) follows the file's other columns. If they
are silent too, the reader asks instead of guessing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import duckdb

from hushkit.common.errors import UsageError
from hushkit.common.tables import dates, numbers
from hushkit.common.tables.layout import folded
from hushkit.common.tables.options import ReadOptions
from hushkit.common.tables.sql import literal, matches, one_of
from hushkit.common.tables.staging import STAGED, Staged

_ALWAYS_MISSING = ["NA", "N/A", "n/a", "#N/A", "NULL", "\\N", "<NA>"]
# Ordinary words too, so in text they count only if the file also uses them among numbers.
_SOMETIMES_MISSING = [
    "null",
    "NaN",
    "nan",
    "NaT",
    "None",
    "na",
    "n.a.",
    "-",
    "\u2013",
    "\u2014",
    ".",
]
_TRUE = ["true", "wahr", "vrai", "verdadero"]
_FALSE = ["false", "falsch", "faux", "falso"]
_VALUES = "temp.hushkit_values"
_CELL = "hushkit_cell"
_QUESTIONS = {
    "decimal": ("is the mark a decimal or a thousands separator?", "decimal=. or decimal=,"),
    "date_order": ("is the day or the month first?", "date_order=dmy or date_order=mdy"),
}


@dataclass
class _Column:
    source: str
    name: str
    markers: list[str]
    # The SQL for `_CELL` under each convention that fits. With none, the column is text.
    readings: dict[str, str] = field(default_factory=dict)
    option: str | None = None  # the one that chooses among the readings
    example: str | None = None  # a value on which the readings differ
    reveals_convention: bool = False
    two_letter_codes: bool = False


def typed_columns(
    connection: duckdb.DuckDBPyConnection,
    staged: Staged,
    options: ReadOptions,
    warn: Callable[[str], None],
) -> dict[str, str]:
    """Return the SQL, over the staged table, for each column name."""
    try:
        inspector = _Inspector(connection, staged, options, warn)
        columns = [inspector.inspect(source, name) for source, name in staged.names.items()]
    finally:
        connection.execute(f"DROP TABLE IF EXISTS {_VALUES}")
    expressions = {}
    for column in columns:
        if column.readings:
            reading, markers = _choose_reading(column, columns, staged), column.markers
        else:
            reading, markers = _CELL, _markers_in_text(column, columns, staged, options, warn)
        converted = reading.replace(_CELL, column.source)
        expressions[column.name] = f"if({one_of(column.source, markers)}, NULL, {converted})"
    return expressions


@dataclass
class _Inspector:
    connection: duckdb.DuckDBPyConnection
    staged: Staged
    options: ReadOptions
    warn: Callable[[str], None]

    def inspect(self, source: str, name: str) -> _Column:
        """Each test runs on the column's distinct values, and stops at the first misfit."""
        self.connection.execute(
            f"CREATE OR REPLACE TEMP TABLE {_VALUES} AS "
            f"SELECT DISTINCT {source} AS {_CELL} FROM {STAGED} WHERE {source} IS NOT NULL"
        )
        candidates = self.options.missing
        if candidates is None:
            candidates = (*_ALWAYS_MISSING, *_SOMETIMES_MISSING)
        found = f"DELETE FROM {_VALUES} WHERE {one_of(_CELL, list(candidates))} RETURNING {_CELL}"
        column = _Column(
            source, name, sorted(m for (m,) in self.connection.execute(found).fetchall())
        )
        if self._all("false") or folded(name) in map(folded, self.options.text):
            return column
        if source not in self.staged.strings:
            self._try_boolean(column)
            self._try_numbers(column)
        if not column.readings:
            self._try_dates(column)
        if not column.readings and source not in self.staged.strings:
            column.two_letter_codes = self._all(matches(_CELL, "[A-Z]{2}"))
            self._warn_of_strays(column)
        return column

    def _all(self, condition: str) -> bool:
        misfit = f"SELECT 1 FROM {_VALUES} WHERE NOT ({condition}) LIMIT 1"
        return not self.connection.execute(misfit).fetchall()

    def _aggregate(self, expressions: str, where: str = "true") -> Sequence[Any]:
        query = f"SELECT {expressions} FROM {_VALUES} WHERE {where}"
        return self.connection.execute(query).fetchall()[0]

    def _try_boolean(self, column: _Column) -> None:
        if self._all(one_of(f"lower({_CELL})", _TRUE + _FALSE)):
            column.readings[""] = one_of(f"lower({_CELL})", _TRUE)

    def _try_numbers(self, column: _Column) -> None:
        if self._all(matches(_CELL, numbers.PLAIN_INTEGER)):
            column.readings[""] = f"{_CELL}::BIGINT"
            return
        spellings = {}
        for mark in self.options.decimal or ".,":
            if mark == "." and self._all(matches(_CELL, numbers.PLAIN_NUMBER)):
                spellings[mark] = _CELL
            elif self._all(numbers.is_number(_CELL, mark)):
                spellings[mark] = numbers.canonical(_CELL, mark)
        currency = f"nullif(regexp_extract({_CELL}, {literal(numbers.CURRENCIES)}), '')"
        if not spellings or self._aggregate(f"count(DISTINCT {currency})")[0] > 1:
            return
        for mark, spelling in spellings.items():
            sql_type = numbers.numeric_type(*self._aggregate(numbers.extent(spelling)))
            if sql_type == "DECIMAL(38, 0)" and self._all(
                f"try_cast({spelling} AS BIGINT) NOTNULL"
            ):
                sql_type = "BIGINT"
            if sql_type:
                column.readings[mark] = f"{spelling}::{sql_type}"
        self._note_conventions(column, "decimal", list(spellings.values()))

    def _try_dates(self, column: _Column) -> None:
        for pattern, sql_type in [(dates.ISO_DATE, "DATE"), (dates.ISO_TIMESTAMP, "TIMESTAMP")]:
            if self._all(f"{matches(_CELL, pattern)} AND try_cast({_CELL} AS {sql_type}) NOTNULL"):
                column.readings[""] = f"{_CELL}::{sql_type}"
                return
        if not self._all(matches(_CELL, r".{0,24}\d.{3,48}")):
            return
        convert = dates.as_date if self._all(f"NOT {dates.has_time(_CELL)}") else dates.as_timestamp
        for order in [self.options.date_order] if self.options.date_order else ["dmy", "mdy"]:
            if self._all(f"{convert(_CELL, order)} NOTNULL"):
                column.readings[order] = convert(_CELL, order)
        self._note_conventions(column, "date_order", list(column.readings.values()))
        if column.readings and not self._all(f"NOT {matches(_CELL, dates.SHORT_YEAR)}"):
            self.warn(f"two-digit years in {column.name!r} were read as 1969 to 2068")

    def _note_conventions(self, column: _Column, option: str, results: list[str]) -> None:
        column.option = option
        column.reveals_convention = len(results) == 1
        if len(results) == 2:
            column.example = self._aggregate(f"min({_CELL})", " <> ".join(results))[0]

    def _warn_of_strays(self, column: _Column) -> None:
        """A few odd cells turn a column of numbers or dates into text; say which."""
        figure = matches(_CELL, rf"-?\d+([.,]\d+)?|{dates.ISO_DATE}")
        total, strays, example = self._aggregate(
            f"count(*), count(*) FILTER (NOT {figure}), min({_CELL}) FILTER (NOT {figure})"
        )
        if 0 < strays <= total / 4:
            self.warn(
                f"{column.name!r} is read as text because of {example!r}; "
                "if that means no value, pass it with --read missing=VALUE"
            )


def _choose_reading(column: _Column, columns: list[_Column], staged: Staged) -> str:
    if column.option is None or column.example is None or len(column.readings) == 1:
        return next(iter(column.readings.values()))
    shown = {
        convention
        for other in columns
        if other.option == column.option and other.reveals_convention
        for convention in other.readings
    }
    if len(shown) == 1:
        return column.readings[shown.pop()]
    plain_point = column.option == "decimal" and column.readings["."].startswith(_CELL)
    if plain_point and staged.decimal_point_is_usual and not shown:
        return column.readings["."]
    question, answers = _QUESTIONS[column.option]
    raise UsageError(
        f"{column.example!r} in column {column.name!r} is ambiguous: {question}",
        hint=f"Pass --read with {answers} (or text={column.name} to keep it as text).",
    )


def _markers_in_text(
    column: _Column,
    columns: list[_Column],
    staged: Staged,
    options: ReadOptions,
    warn: Callable[[str], None],
) -> list[str]:
    if options.missing is not None:
        return column.markers
    if column.source in staged.strings or folded(column.name) in map(folded, options.text):
        return []
    in_use = {marker for other in columns if other.readings for marker in other.markers}
    markers = [m for m in column.markers if m in in_use or m in _ALWAYS_MISSING]
    if "NA" in markers and column.two_letter_codes:
        if "NA" in in_use:
            raise UsageError(
                f"'NA' in column {column.name!r} is ambiguous: a code, or no value?",
                hint=f"Pass --read text={column.name} for a code, or --read missing=NA.",
            )
        warn(f"'NA' in {column.name!r} was kept as a code; --read missing=NA makes it NULL")
        markers.remove("NA")
    for marker in set(markers) - in_use:
        warn(f"{marker!r} in {column.name!r} was read as NULL; --read text={column.name} keeps it")
    return markers
