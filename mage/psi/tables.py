"""Read a party's table for a program: its numbers, and a digest of each row's key."""

import itertools
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hushkit.common.console.messages import note
from hushkit.common.errors import UsageError
from hushkit.common.tables import ReadOptions
from hushkit.mage.files.input_tables import Cells, as_values, open_table
from hushkit.mage.formats.steps import PRESENT, Table
from hushkit.mage.formats.types import Declaration
from hushkit.mage.formats.values import Bytes, MisfitError, Values, fields_of, row_bytes, to_rows
from hushkit.mage.psi.keys import Form, KeyColumn, Spelling, digest
from hushkit.mage.psi.partitions import random_digests
from hushkit.native.kernels.blocks import BLOCK_BYTES, Blocks, from_bytes

_PADDED_AT_ONCE = 1 << 16


class Keyed(NamedTuple):
    """A table whose keys Hushkit's own code has digested."""

    digests: list[bytes | None]
    columns: Mapping[str, Values]


def _keyed_blocks(
    table: Cells, found: list[str], spec: Table, declared: Declaration, options: ReadOptions
) -> Iterator[Keyed]:
    keys = [KeyColumn(table, name, Spelling(), options) for name in found[: len(spec.key)]]
    for key in keys:
        if key.form.has_short_years:
            raise UsageError(f"the years of {key.name!r} have two digits", hint="Write all four.")
    # A program's parties do not hear of each other's headers.
    unagreed = Form()
    fields = fields_of(declared.dtype)[1:]
    texts = table.text(found[: len(keys)] or table.names[:1])
    values = table.numbers(found[len(keys) :]) if fields else itertools.repeat([])
    for cells, numbers in zip(texts, values, strict=False):
        parts = [
            [key.key(cell, unagreed) for cell in column]
            for key, column in zip(keys, cells, strict=False)
        ]
        digests = list(map(digest, zip(*parts or [[""] * len(cells[0])], strict=True)))
        columns = zip(fields, numbers, strict=True)
        yield Keyed(digests, {name: as_values(each, dtype) for (name, dtype), each in columns})
    for key in keys:
        for line in key.report():
            note(line)


def read_table(
    source: object, spec: Table, declared: Declaration, read: Mapping[str, object], folder: Path
) -> Iterator[tuple[Blocks, Bytes]]:
    """Blocks of digests and rows, padded to the declared size."""
    options, names, count = (
        ReadOptions.from_mapping(read),
        [*spec.key, *declared.field_names[1:]],
        0,
    )
    with ExitStack() as stack:
        if isinstance(source, Keyed):
            blocks = iter([source])
        else:
            table, found = stack.enter_context(open_table(source, names, read, folder))
            blocks = _keyed_blocks(table, found, spec, declared, options)
        for digests, columns in blocks:
            try:
                rows = to_rows({PRESENT: np.ones(len(digests), bool), **columns}, declared.dtype)
            except MisfitError as error:
                raise UsageError(f"in row {count + error.index + 1}, {error}") from None
            if (count := count + len(rows)) > declared.size:
                raise UsageError(f"it has more than the {declared.size:,} rows that were planned")
            yield from_bytes(b"".join(each or os.urandom(BLOCK_BYTES) for each in digests)), rows
    for start in range(count, declared.size, _PADDED_AT_ONCE):
        size = min(_PADDED_AT_ONCE, declared.size - start)
        yield random_digests(size), np.zeros((size, row_bytes(declared.dtype)), np.uint8)


def check_repeats(digests: Bytes, most: int) -> None:
    _, firsts, counts = np.unique(
        digests.view(f"S{BLOCK_BYTES}"), return_index=True, return_counts=True
    )
    if counts.max() > most:
        raise UsageError(
            f"the key of row {firsts[counts.argmax()] + 1} is in {counts.max()} rows, "
            f"and the plan allows {most}",
            hint="Plan again with mage.table(..., repeats=N).",
        )
