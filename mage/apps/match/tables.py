"""Read one side's table: its rows as they are, and an entry for each with a digest of its key."""

import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Context
from pathlib import Path

import msgspec
import numpy as np

from hushkit.common.errors import UsageError
from hushkit.common.tables import ReadOptions
from hushkit.common.tables.streaming import Number, stream_table
from hushkit.mage.apps.labels import LABEL_BYTES, MAX_GROUPS, power_of_two
from hushkit.mage.apps.match.terms import DECIMAL_PLACES
from hushkit.mage.files.input_tables import find_column
from hushkit.mage.files.scratch import ScratchFile, disk_folder
from hushkit.mage.formats.set_sizes import MAX_ROWS
from hushkit.mage.psi.keys import Form, KeyColumn, Spelling, digest, tidied
from hushkit.mage.psi.partitions import ENTRY
from hushkit.native.kernels.blocks import BLOCK_BYTES, Blocks, from_bytes

_EXACT = Context(prec=80)
_LARGEST_AMOUNT = 10**29

Row = Sequence[str | None]


@dataclass(frozen=True)
class Source:
    path: Path
    on: Sequence[str]
    other_keys: Sequence[str] = ()
    sum_column: str | None = None
    group_column: str | None = None
    read: Mapping[str, object] = field(default_factory=dict)
    folder: Path | None = None


@dataclass(frozen=True)
class Summary:
    columns: list[str]
    rows: int
    empty_keys: int
    forms: tuple[Form, ...]
    groups: dict[str, int]
    """Each has a random number, so that the groups which are shown say nothing of the others."""
    report: list[str]


class _Amounts:
    def __init__(self, name: str) -> None:
        self._name, self._magnitude = name, 0

    def scaled(self, numbers: list[Number]) -> Blocks:
        if not all(-_LARGEST_AMOUNT < each < _LARGEST_AMOUNT for each in numbers if each):
            raise UsageError(f"{self._name!r} holds a number that is infinite, or too large to sum")
        counts = [round(_EXACT.scaleb(each or 0, DECIMAL_PLACES)) for each in numbers]
        self._magnitude += sum(map(abs, counts))
        if self._magnitude >> 127:
            raise UsageError(f"the values of {self._name!r} are too large to sum")
        return from_bytes(b"".join(each.to_bytes(16, "little", signed=True) for each in counts))


def _number_groups(name: str, blocks: Iterator[list[list[str]]]) -> dict[str, int]:
    labels: set[str] = set()
    for (column,) in blocks:
        labels |= {tidied(cell, Spelling()) for cell in set(column)}
        if len(labels) > MAX_GROUPS or any(len(each.encode()) >= LABEL_BYTES for each in labels):
            raise UsageError(
                f"{name!r} has over {MAX_GROUPS:,} groups, or a name of {LABEL_BYTES} bytes"
            )
    numbers = secrets.SystemRandom().sample(range(power_of_two(len(labels))), len(labels))
    return dict(zip(labels, numbers, strict=True))


def read_table(
    source: Source,
    spelling: Spelling,
    their_forms: Sequence[Form],
    rows_file: ScratchFile,
    *entry_files: ScratchFile,
) -> Summary:
    """Write a file of entries for each key, spelled to meet `their_forms` if those are known."""
    options, key_names = ReadOptions.from_mapping(source.read), [*source.on, *source.other_keys]
    expected = [*key_names, *filter(None, [source.sum_column, source.group_column])]
    folder, count, empty_keys = disk_folder(source.folder), 0, 0
    with stream_table(source.path, options, expected=expected, folder=folder) as table:
        names = table.names
        keys = [KeyColumn(table, find_column(name, names), spelling, options) for name in key_names]
        forms = tuple(key.form for key in keys)
        agreed = list(map(Form.meeting, forms, their_forms or forms))
        summed = source.sum_column and find_column(source.sum_column, names)
        grouped = source.group_column and find_column(source.group_column, names)
        groups = _number_groups(grouped, table.text([grouped])) if grouped else {}
        amounts, numbers = _Amounts(summed or ""), table.numbers([summed or names[0]])
        for block in table.text(names):
            encoded = msgspec.msgpack.encode(block)
            rows_file.append(len(encoded).to_bytes(8, "little") + encoded)
            entries = np.zeros(len(block[0]), ENTRY)
            entries["row"] = entries["leader"] = np.arange(count, count := count + len(entries))
            if count > MAX_ROWS:
                raise UsageError(f"{source.path} has more than {MAX_ROWS:,} rows")
            if summed:
                entries["amount"] = amounts.scaled(next(numbers)[0])
            if grouped:
                cells = block[names.index(grouped)]
                entries["group"] = [groups[tidied(cell, Spelling())] for cell in cells]
            parts = [
                [key.key(cell, form) for cell in block[names.index(key.name)]]
                for key, form in zip(keys, agreed, strict=True)
            ]
            whole_keys = [parts[: len(source.on)], *([each] for each in parts[len(source.on) :])]
            digests = [list(map(digest, zip(*each, strict=True))) for each in whole_keys]
            empty_keys += sum(not any(row) for row in zip(*digests, strict=True))
            for column, file in zip(digests, entry_files, strict=True):
                entries["digest"] = from_bytes(
                    b"".join(d or os.urandom(BLOCK_BYTES) for d in column)
                )
                file.append(entries.tobytes())
    return Summary(
        names,
        count,
        empty_keys,
        forms,
        groups,
        [line for key in keys for line in key.report()],
    )


def stored_rows(rows_file: ScratchFile) -> Iterator[Row]:
    start = 0
    while start < rows_file.size:
        size = int.from_bytes(rows_file.read(start, 8), "little")
        yield from zip(*msgspec.msgpack.decode(rows_file.read(start + 8, size)), strict=True)
        start += 8 + size
