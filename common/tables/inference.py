"""Give each staged column its type, from all of its values and never from a sample.

A type never makes two different cells equal, unless they are plainly the same quantity.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import duckdb

from hushkit.common import cells
from hushkit.common.errors import UsageError
from hushkit.common.tables import dates, numbers
from hushkit.common.tables.conventions import Fit, choose, is_named_as, mentions_birth
from hushkit.common.tables.options import ColumnType, ReadOptions
from hushkit.common.tables.sql import literal, matches, one_of
from hushkit.common.tables.staging import STAGED, Staged

_VALUES = "temp.hushkit_values"
_CELL = "hushkit_cell"
_SQL_TYPES = {"integer": "BIGINT", "decimal": "DECIMAL(18, 0)"}


@dataclass
class _Column:
    source: str
    name: str
    stated: ColumnType | None
    markers: list[str]
    # The SQL for `_CELL` under each convention that fits. With none, the column is text.
    readings: dict[str, str] = field(default_factory=dict)
    fit: Fit | None = None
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
        columns = [inspector.inspect(source, name) for name, source in staged.columns.items()]
    finally:
        connection.execute(f"DROP TABLE IF EXISTS {_VALUES}")
    fits, expressions = [column.fit for column in columns if column.fit], {}
    for column in columns:
        if column.readings:
            usual = staged.traits.point_is_usual
            convention = choose(column.fit, fits, point_is_usual=usual) if column.fit else ""
            cell, markers = staged.bare(column.source), column.markers
            value = column.readings[convention].replace(_CELL, cell)
        else:
            cell, markers = column.source, _markers_in_text(column, columns, staged, options, warn)
            value = staged.as_written(column.source)
        expressions[column.name] = f"if({one_of(cell, markers)}, NULL, {value})"
    return expressions


@dataclass
class _Inspector:
    connection: duckdb.DuckDBPyConnection
    staged: Staged
    options: ReadOptions
    warn: Callable[[str], None]
    misfit: str | None = None  # the last value that failed a test

    def inspect(self, source: str, name: str) -> _Column:
        """Each test runs on the column's distinct values, and stops at the first misfit."""
        self.connection.execute(
            f"CREATE OR REPLACE TEMP TABLE {_VALUES} AS SELECT DISTINCT "
            f"{self.staged.bare(source)} AS {_CELL} FROM {STAGED} WHERE {_CELL} IS NOT NULL"
        )
        missing = cells.MISSING if self.options.missing is None else self.options.missing
        found = f"DELETE FROM {_VALUES} WHERE {one_of(_CELL, missing)} RETURNING {_CELL}"
        markers = sorted(marker for (marker,) in self.connection.execute(found).fetchall())
        column = _Column(source, name, self.options.type_of(name), markers)
        if column.stated not in (None, "text"):
            self._read_as_stated(column)
        elif column.stated is None and not self._all("false"):
            self._infer(column)
        return column

    def _infer(self, column: _Column) -> None:
        is_string = column.name in self.staged.traits.strings
        if not is_string and (self._try_boolean(column) or self._try_numbers(column)):
            return
        if not self._try_dates(column) and not is_string:
            if self.staged.traits.has_kept_cells:
                unquoted = f"SELECT DISTINCT {column.source} FROM {STAGED} WHERE "
                found = self.connection.execute(unquoted + one_of(column.source, column.markers))
                column.markers = sorted(marker for (marker,) in found.fetchall())
            column.two_letter_codes = self._all(matches(_CELL, "[A-Z]{2}"))
            self._refuse_strays_in_a_quantity(column)
            self._warn_of_strays(column)

    def _read_as_stated(self, column: _Column) -> None:
        assert column.stated
        if self._all("false"):
            column.readings[""] = f"NULL::{_SQL_TYPES.get(column.stated, column.stated)}"
            return
        attempts = {
            "boolean": self._try_boolean,
            "date": self._try_dates,
            "timestamp": self._try_dates,
        }
        attempts.get(column.stated, self._try_numbers)(column)
        if not column.readings:
            raise UsageError(
                f"{self.misfit!r} in column {column.name!r} is no {column.stated}",
                hint="Mend it or, if it means no value, pass it with --read missing=VALUE.",
            )

    def _all(self, condition: str) -> bool:
        query = f"SELECT {_CELL} FROM {_VALUES} WHERE NOT ({condition}) LIMIT 1"
        found = self.connection.execute(query).fetchall()
        if found:
            self.misfit = found[0][0]
        return not found

    def _any(self, condition: str) -> bool:
        return not self._all(f"NOT ({condition})")

    def _aggregate(self, expressions: str, where: str = "true") -> Sequence[Any]:
        query = f"SELECT {expressions} FROM {_VALUES} WHERE {where}"
        return self.connection.execute(query).fetchall()[0]

    def _try_boolean(self, column: _Column) -> bool:
        true, false = (("1", "yes", "y", "t"), ("0", "no", "n", "f")) if column.stated else ((), ())
        if self._all(one_of(f"lower({_CELL})", (*cells.TRUE, *cells.FALSE, *true, *false))):
            column.readings[""] = one_of(f"lower({_CELL})", (*cells.TRUE, *true))
        return bool(column.readings)

    def _try_numbers(self, column: _Column) -> bool:
        """Whether they look like numbers, even if they are then kept as codes."""
        if column.stated is None and self._all(matches(_CELL, numbers.PLAIN_INTEGER)):
            column.readings[""] = f"{_CELL}::BIGINT"
            return True
        is_held_as_number = column.name in self.staged.traits.numbers
        spellings = self._spellings(
            column, "." if is_held_as_number else self.options.decimal or ".,"
        )
        currency = f"nullif(regexp_extract({_CELL}, {literal(numbers.CURRENCIES)}), '')"
        if not spellings or self._aggregate(f"count(DISTINCT {currency})")[0] > 1:
            return False
        for mark, spelling in spellings.items():
            if reading := self._numeric_reading(column, spelling):
                column.readings[mark] = reading
        if column.readings and not (column.stated or is_held_as_number) and self._are_codes(column):
            column.readings.clear()
        if column.readings:
            column.fit = self._fit(column, "decimal")
            other = literal(numbers.other_mark(column.fit.conventions[0]))
            column.fit.has_groups = self._any(f"contains({_CELL}, {other})")
            if is_held_as_number:
                column.readings, column.fit = {"": column.readings["."]}, None
        return True

    def _spellings(self, column: _Column, marks: str) -> dict[str, str]:
        spellings, stated = {}, column.stated is not None
        no_telephone = "true" if stated else f"NOT {matches(_CELL, numbers.TELEPHONE)}"
        for mark in marks:
            if mark == "." and self._all(matches(_CELL, numbers.PLAIN_NUMBER)):
                spellings[mark] = _CELL
            elif self._all(
                f"{matches(_CELL, numbers.pattern(mark, padded=stated))} AND {no_telephone}"
            ):
                spellings[mark] = numbers.canonical(_CELL, mark)
        return spellings

    def _numeric_reading(self, column: _Column, spelling: str) -> str | None:
        sql_type = numbers.numeric_type(*self._aggregate(numbers.extent(spelling)))
        if column.stated == "double":
            sql_type = "DOUBLE"
        elif column.stated == "integer":
            if not self._all(f"coalesce(try_cast({spelling} AS DOUBLE) % 1 = 0, false)"):
                return None
            sql_type = "DECIMAL(38, 0)"
        if sql_type == "DECIMAL(38, 0)" and self._all(f"try_cast({spelling} AS BIGINT) NOTNULL"):
            sql_type = "BIGINT"
        if sql_type is None or (spelling == _CELL and sql_type != "DECIMAL(38, 0)"):
            return sql_type and f"{spelling}::{sql_type}"
        survives = f"try_cast({spelling} AS {sql_type}) NOTNULL"
        if sql_type == "DOUBLE":
            # 1e999 and 1e-999 would become infinity and zero.
            value, zero = f"try_cast({spelling} AS DOUBLE)", matches(spelling, "[-+0.]*([eE].*)?")
            survives += (
                f" AND (isfinite({value}) OR {_CELL} ILIKE '%n%') AND ({value} <> 0 OR {zero})"
            )
        return f"{spelling}::{sql_type}" if self._all(survives) else None

    def _are_codes(self, column: _Column) -> bool:
        reading = next(iter(column.readings.values()))
        if self._all(matches(_CELL, numbers.CODES)):
            return True
        if is_named_as("quantity", column.name) or self._any(numbers.shows_a_quantity(_CELL)):
            return False
        if is_named_as("code", column.name):
            # pandas writes whole numbers as 12.0 where a column has gaps.
            is_whole = self._all(matches(_CELL, r"\d+\.0"))
            return not is_whole and self._any(f"({reading})::VARCHAR <> {_CELL}")
        example = self._aggregate(f"min({_CELL})", matches(_CELL, numbers.LIKE_AN_EXPONENT))[0]
        if example is None:
            # 1,200 and 1200 are one quantity. 1.10 and 1.1 may be two codes.
            digits = f"regexp_replace({_CELL}, '[^0-9eE]', '', 'g')"
            query = (
                f"SELECT min({_CELL}) || ' and ' || max({_CELL}) FROM {_VALUES} "
                f"GROUP BY {reading} HAVING min(ltrim({digits}, '0')) <> max(ltrim({digits}, '0')) "
                "ORDER BY 1 LIMIT 1"
            )
            (example,) = self.connection.execute(query).fetchone() or (None,)
        if example:
            self.warn(
                f"{column.name!r} is read as codes, because of {example}; "
                f"if they are numbers, pass --read type={column.name}:decimal"
            )
        return example is not None

    def _try_dates(self, column: _Column) -> bool:
        is_finer = self._any(matches(_CELL, dates.FINER_THAN_MICROSECONDS))
        iso = {} if column.stated == "timestamp" else {"DATE": dates.ISO_DATE}
        if column.stated != "date":
            iso["TIMESTAMP_NS" if is_finer else "TIMESTAMP"] = dates.ISO_TIMESTAMP
        for sql_type, pattern in iso.items():
            if self._all(f"{matches(_CELL, pattern)} AND try_cast({_CELL} AS {sql_type}) NOTNULL"):
                column.readings[""] = f"{_CELL}::{sql_type}"
                return True
        if is_finer or not self._all(matches(_CELL, r".{0,24}\d.{3,48}")):
            return False
        if (
            not column.stated
            and is_named_as("code", column.name)
            and self._any(matches(_CELL, dates.DOTTED))
        ):
            return False
        has_time = column.stated == "timestamp" or self._any(dates.has_time(_CELL))
        convert = dates.as_timestamp if has_time else dates.as_date
        is_birth = mentions_birth(column.name)
        for order in [self.options.date_order] if self.options.date_order else ["dmy", "mdy"]:
            if self._all(f"{(reading := convert(_CELL, order))} NOTNULL"):
                reading = dates.in_the_past(_CELL, reading) if is_birth else reading
                is_date = column.stated == "date" or (is_birth and not has_time)
                column.readings[order] = reading + "::DATE" * is_date
        if column.readings:
            column.fit = self._fit(column, "date_order")
            if self._any(matches(_CELL, dates.SHORT_YEAR)):
                self._refuse_year_first(column)
                years = "the last hundred years" if is_birth else "1969 to 2068"
                self.warn(f"two-digit years in {column.name!r} were read as {years}")
        return bool(column.readings)

    def _refuse_year_first(self, column: _Column) -> None:
        if not self.options.date_order:
            suggested = dates.suggest_year_first(_CELL, next(iter(column.readings)))
            is_likely, example = self._aggregate(f"{suggested}, min({_CELL})")
            if is_likely:
                raise dates.unclear_year(example, column.name)

    def _fit(self, column: _Column, option: Any) -> Fit:
        fit = Fit(column.name, option, list(column.readings))
        if len(column.readings) == 2:
            differ = " <> ".join(f"({reading})::VARCHAR" for reading in column.readings.values())
            fit.example = self._aggregate(f"min({_CELL})", differ)[0]
        return fit

    def _strays(self, usual: str) -> Sequence[Any]:
        """How many values there are, how many do not match `usual`, and one of those."""
        odd = f"FILTER (NOT {matches(_CELL, usual)})"
        return self._aggregate(f"count(*), count(*) {odd}, min({_CELL}) {odd}")

    def _refuse_strays_in_a_quantity(self, column: _Column) -> None:
        """As text it would sort 10 before 9, and whoever queries it sees no warning."""
        if not is_named_as("quantity", column.name):
            return
        total, strays, example = self._strays(
            "|".join(numbers.pattern(mark, padded=True) for mark in ".,")
        )
        if 0 < strays < total / 2:
            raise UsageError(
                f"{example!r} in column {column.name!r} is no number, though most values are",
                hint="Mend it, or pass --read missing=VALUE if it means no value, "
                f"or --read text={column.name} if the column is text.",
            )

    def _warn_of_strays(self, column: _Column) -> None:
        """A few odd cells turn a column of numbers or dates into text; say which."""
        total, strays, example = self._strays(rf"-?\d+([.,]\d+)?|{dates.ISO_DATE}")
        if 0 < strays <= total / 4:
            self.warn(
                f"{column.name!r} is read as text because of {example!r}; "
                "if that means no value, pass it with --read missing=VALUE"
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
    if column.name in staged.traits.strings or column.stated:
        return []
    in_use = {marker for other in columns if other.readings for marker in other.markers}
    markers = [m for m in column.markers if m in in_use or m in cells.ALWAYS_MISSING]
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
