"""Read an input from a CSV file or another table, through a database on disk."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from msgspec.structs import replace

from hushkit.common.errors import UsageError
from hushkit.common.tables import ReadOptions, load_table
from hushkit.common.tables.sql import identifier
from hushkit.mage.formats.database import find_column, scratch_database
from hushkit.mage.formats.input_files import block_length
from hushkit.mage.formats.types import Declaration, Record
from hushkit.mage.formats.values import Columns

_DATABASE_MEMORY = 96 << 20
_LINE_OF_NUMBERS = re.compile(rb'(\xef\xbb\xbf)?[\s"+-]*\d[\d.,;|eE+" \t-]*([\r\n]|\Z)')


def table_blocks(
    path: Path, column: str | None, declared: Declaration, read: Mapping[str, object], folder: Path
) -> Iterator[Columns]:
    fields = declared.dtype.names if isinstance(declared.dtype, Record) else []
    with scratch_database(folder, _DATABASE_MEMORY) as database:
        types, has_header = _load(database, path, read, [column] if column else fields)
        chosen = _choose_columns(list(types), has_header, column, declared)
        yield from _blocks(database, {name: types[name] for name in chosen}, declared)


def _load(
    database: duckdb.DuckDBPyConnection, path: Path, read: Mapping[str, object], expected: list[str]
) -> tuple[dict[str, str], bool]:
    """Return each column's type, and whether the file has a header."""
    options = ReadOptions.from_mapping(read)
    if options.header_line is None and _starts_with_numbers(path):
        options = replace(options, header_line=0)
    load_table(database, "input", path, options, expected=expected)
    types = {row[0]: row[1] for row in database.execute("DESCRIBE input").fetchall()}
    return types, options.header_line != 0


def _starts_with_numbers(path: Path) -> bool:
    """As numpy saves a table. Were they a header after all, the count of rows would show it."""
    with path.open("rb") as file:
        return _LINE_OF_NUMBERS.match(file.read(1 << 16)) is not None


def _choose_columns(
    names: list[str], has_header: bool, column: str | None, declared: Declaration
) -> list[str]:
    if isinstance(declared.dtype, Record):
        if not has_header and len(names) == len(declared.dtype.fields):
            return names
        return [find_column(field, names) for field in declared.dtype.names]
    if column is None and (len(names) == 1 or len(declared.shape) > 1):
        return names
    return [find_column(column or declared.name, names, hint="Choose one with FILE:COLUMN.")]


def _blocks(
    database: duckdb.DuckDBPyConnection, types: dict[str, str], declared: Declaration
) -> Iterator[Columns]:
    fields = declared.dtype.names if isinstance(declared.dtype, Record) else []
    per_row = 1 if fields else len(types)
    (rows,) = database.execute("SELECT count(*) FROM input").fetchall()[0]
    if rows * per_row != declared.size or per_row not in (1, math.prod(declared.shape[-1:])):
        raise UsageError(
            f"the table has {rows} rows of {len(types)}, and the program expects {declared.shape}",
            hint="Plan for the size of the data. If a header is misjudged: --read header_line=N.",
        )
    # As text, since numpy has no exact type for the other kinds of number.
    selected = ", ".join(
        f"{identifier(name)}{'' if kind in ('BIGINT', 'DOUBLE') else '::VARCHAR'} AS c{index}"
        for index, (name, kind) in enumerate(types.items())
    )
    step = max(1, block_length(declared) // per_row)
    for first in range(0, rows, step):
        query = f"SELECT {selected} FROM input WHERE rowid >= {first} AND rowid < {first + step}"
        columns: list[Any] = list(database.execute(query).fetchnumpy().values())
        for name, values in zip(types, columns, strict=True):
            if np.ma.is_masked(values):
                row = first + int(np.argmax(np.ma.getmaskarray(values))) + 1
                raise UsageError(f"row {row} of the table has no value for {name!r}")
        arrays = [np.asarray(values) for values in columns]
        if fields:
            yield dict(zip(fields, arrays, strict=True))
        else:
            same_type = len({array.dtype for array in arrays}) == 1
            yield np.stack(arrays, axis=1, dtype=None if same_type else object).ravel()
