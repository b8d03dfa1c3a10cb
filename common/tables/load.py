"""Tell a table's format, and load it."""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from hushkit.common.console.messages import warn
from hushkit.common.errors import UsageError
from hushkit.common.tables.inference import typed_columns
from hushkit.common.tables.layout import folded
from hushkit.common.tables.options import ReadOptions
from hushkit.common.tables.rows import identify
from hushkit.common.tables.sql import file_literal, identifier
from hushkit.common.tables.staging import STAGED, Staged, Stager
from hushkit.common.tables.unpacking import PACKED_SUFFIXES

_DEFAULTS = ReadOptions()
_FRAME = "hushkit_frame"


def table_name(path: str | os.PathLike[str]) -> str:
    """The file's name without suffixes, as a word that SQL takes without quotes."""
    file = Path(path)
    stem = Path(file.stem).stem if file.suffix.lower() in PACKED_SUFFIXES else file.stem
    name = re.sub(r"\W+", "_", stem).strip("_") or "data"
    return f"_{name}" if name[0].isdigit() else name


def load_table(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    source: object,
    options: ReadOptions = _DEFAULTS,
    *,
    expected: Collection[str] = (),
) -> None:
    """Create the typed table `name`, in the order of `source`: a path or a DataFrame.

    `expected` names columns that the caller needs, which helps to find the header.
    """
    _load(connection, name, source, options, expected, as_text=False)


def load_text(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    source: object,
    options: ReadOptions = _DEFAULTS,
    *,
    expected: Collection[str] = (),
) -> None:
    """Like `load_table`, with the same rows, but each cell is its trimmed text or NULL if empty."""
    _load(connection, name, source, options, expected, as_text=True)


def _load(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    source: object,
    options: ReadOptions,
    expected: Collection[str],
    *,
    as_text: bool,
) -> None:
    is_file = isinstance(source, str | os.PathLike)
    label = str(source) if is_file else f"table {name}"

    def warn_here(text: str) -> None:
        warn(f"{label}: {text}")

    with _naming(label), _scratch(connection) as scratch:
        if isinstance(source, str | os.PathLike):
            found = _open(Path(source), Stager(connection, options, scratch, warn_here, expected))
        else:
            _register_frame(connection, source)
            found = _FRAME
        if isinstance(found, str):
            table, columns = found, _portable_columns(connection, found)
        elif as_text:
            table, columns = STAGED, {name: column for column, name in found.names.items()}
        else:
            table, columns = STAGED, typed_columns(connection, found, options, warn_here)
        cast = "::VARCHAR" if as_text else ""
        selected = ", ".join(f"({sql}){cast} AS {identifier(n)}" for n, sql in columns.items())
        _check_text_columns(options, columns, warn_here)
        connection.execute(f"CREATE TABLE {identifier(name)} AS SELECT {selected} FROM {table}")


def _register_frame(connection: duckdb.DuckDBPyConnection, frame: Any) -> None:
    # DuckDB ignores a pandas index, in which `set_index` and `groupby` leave real columns.
    levels = getattr(getattr(frame, "index", None), "names", ())
    if named := [n for n in levels if n is not None and n not in getattr(frame, "columns", ())]:
        frame = frame.reset_index(level=named)
    try:
        connection.register(_FRAME, frame)
    except duckdb.Error as error:
        if hasattr(frame, "columns"):
            raise
        raise UsageError(f"expected a path or a DataFrame, not {type(frame).__name__}") from error


def _open(path: Path, stager: Stager) -> Staged | str:
    """Stage a file as text, or return SQL for one that carries its own types."""
    kind, path = identify(path, stager.options, stager.scratch, stager.warn)
    if kind == "parquet":
        return f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    if kind == "workbook":
        from hushkit.common.tables.workbook import read_sheet

        return stager.rows(read_sheet(path, stager.options.sheet))
    return stager.json_lines(path) if kind == "json" else stager.delimited(path)


def _portable_columns(connection: duckdb.DuckDBPyConnection, table: str) -> dict[str, str]:
    """Drop what differs between machines or copies of the data: time zones and category codes."""
    columns = {}
    for name, sql_type, *_ in connection.execute(f"DESCRIBE FROM {table}").fetchall():
        columns[name] = identifier(name)
        if sql_type.startswith("TIMESTAMP") and "ZONE" in sql_type:
            columns[name] = f"make_timestamp(epoch_us({identifier(name)}))"
        elif sql_type.startswith("ENUM") and sql_type.endswith(")"):
            columns[name] += "::VARCHAR"
    return columns


def _check_text_columns(
    options: ReadOptions, names: Collection[str], warn_here: Callable[[str], None]
) -> None:
    # Only a warning: one set of options may serve several files.
    for name in options.text:
        if folded(name) not in map(folded, names):
            warn_here(f"there is no column {name!r} to keep as text")


@contextmanager
def _scratch(connection: duckdb.DuckDBPyConnection) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="hushkit-table-") as folder:
        try:
            yield Path(folder)
        finally:
            connection.execute(f"DROP TABLE IF EXISTS {STAGED}")
            connection.unregister(_FRAME)


@contextmanager
def _naming(label: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{label}: {error.message}", hint=error.hint) from error
    except OSError as error:
        raise UsageError(f"{label}: {error.strerror or error}") from error
    except duckdb.Error as error:
        raise UsageError(f"{label}: {str(error).splitlines()[0]}") from error
