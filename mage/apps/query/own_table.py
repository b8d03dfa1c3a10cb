"""One side's part of a query, worked out by DuckDB before connecting."""

import hashlib
import re
import secrets
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Any

import msgspec
import numpy as np
from duckdb import DuckDBPyConnection
from msgspec import Meta, Struct
from sqlglot import exp

from hushkit.common.errors import UsageError
from hushkit.common.tables.sql import identifier
from hushkit.mage.apps.labels import MAX_GROUPS, as_number, power_of_two
from hushkit.mage.apps.query.parsing import Query, sql, unsupported
from hushkit.mage.formats.set_sizes import MAX_ROWS
from hushkit.mage.psi.keys import digest
from hushkit.mage.psi.tables import Keyed
from hushkit.native.kernels.blocks import BLOCK_BYTES

_FLOAT_PLACES, _LEAST_FLOAT = 9, 1e-4
_FLOATS = ("DOUBLE", "FLOAT")
_BIT_STEP = 16
TEXT_BITS = 128
_SqlType = Annotated[str, Meta(pattern=r"^[A-Z_]{1,20}(\(\d\d?,\d\d?\))?$")]


class Kind(StrEnum):
    NUMBER = "numbers"
    TRUTH = "truth values"
    TIME = "dates"
    TEXT = "text"


class Leaf(Struct, frozen=True):
    """A number counts 10^-`places`, a date microseconds, and a text is a digest."""

    sql_type: _SqlType
    bits: Annotated[int, Meta(ge=1, le=256)]

    @property
    def kind(self) -> Kind:
        return kind_of(self.sql_type)

    @property
    def places(self) -> int:
        if self.sql_type.startswith("DECIMAL("):
            return int(self.sql_type[:-1].rpartition(",")[2])
        return _FLOAT_PLACES * (self.sql_type in _FLOATS)


class Terms(Struct, frozen=True, forbid_unknown_fields=True):
    side: Annotated[int, Meta(ge=0, le=1)]
    reading: str
    """A digest of the query, with each column given to a table."""
    rows: Annotated[int, Meta(ge=1, le=MAX_ROWS)]
    repeats: Annotated[int, Meta(ge=1, le=MAX_ROWS)]
    groups: Annotated[int, Meta(ge=1, le=MAX_GROUPS)]
    key_kinds: list[Kind | None]
    group_types: list[_SqlType]
    leaves: list[Leaf]
    memory: Annotated[int, Meta(ge=1 << 20)]


def kind_of(sql_type: str) -> Kind:
    if re.match(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?$|DECIMAL|DOUBLE|FLOAT", sql_type):
        return Kind.NUMBER
    if sql_type.startswith(("DATE", "TIMESTAMP")):
        return Kind.TIME
    return Kind.TRUTH if sql_type == "BOOLEAN" else Kind.TEXT


def _as_key(value: str, sql_type: str) -> str:
    """Equal values get equal text, whatever their types."""
    if kind_of(sql_type) is Kind.NUMBER:
        return rf"regexp_replace(({value})::DECIMAL(38, 12)::VARCHAR, '\.?0+$', '')"
    return (
        f"epoch_us(({value})::TIMESTAMP)::VARCHAR"
        if kind_of(sql_type) is Kind.TIME
        else f"({value})::VARCHAR"
    )


def _as_label(value: str, sql_type: str) -> str:
    """Adding zero turns -0.0 into 0.0, which is the same group."""
    return f"(({value}) + 0::{sql_type})::VARCHAR" if sql_type in _FLOATS else f"({value})::VARCHAR"


def _as_count(value: str, leaf: Leaf) -> str:
    if leaf.kind is Kind.NUMBER:
        return f"replace(({value})::DECIMAL(38, {leaf.places})::VARCHAR, '.', '')::HUGEINT"
    if leaf.kind is Kind.TEXT:
        return f"(md5_number(sha256(({value})::VARCHAR)) >> 1)::HUGEINT"
    return f"epoch_us(({value})::TIMESTAMP)" if leaf.kind is Kind.TIME else f"({value})::INT"


class OwnTable:
    """Rows that fail this side's own filters stay, without a key, so their number stays hidden."""

    def __init__(
        self, database: DuckDBPyConnection, query: Query, side: int, pad_to: int | None, memory: int
    ) -> None:
        self._database, self._source = database, f"own AS {identifier(query.aliases[side])}"
        keys = [(sql(pair[side]), self._type(pair[side])) for pair in query.keys]
        for key in keys:
            self._check_key(*key)
        cells = self._rows([_as_key(*key) for key in keys])
        digests = [None if None in row else digest([repr(row)]) for row in cells]
        if len(digests) > (pad_to or MAX_ROWS):
            raise UsageError(
                f"the table has {len(digests):,} rows, more than {pad_to or MAX_ROWS:,}"
            )
        repeats = max(Counter(filter(None, digests)).values(), default=1)
        own = [f"({sql(each)})" for each in query.filters if query.sides(each) <= {side}]
        kept = self._rows([" AND ".join(["true", *own])])
        grouped = [each for each in query.groups if query.sides(each) == {side}]
        labels = self._rows(
            [_as_label(sql(each), self._type(each)) for each in grouped] or ["NULL"]
        )
        if (groups := power_of_two(len(set(labels)))) > MAX_GROUPS:
            raise UsageError(f"the query has more than {MAX_GROUPS:,} groups")
        # Random numbers, so that the groups which are shown say nothing of the others.
        numbers = dict(
            zip(set(labels), secrets.SystemRandom().sample(range(groups), groups), strict=False)
        )
        self.labels = [0] * groups
        for label, number in numbers.items():
            self.labels[number] = as_number(msgspec.json.encode(label).decode())
        columns, leaves = {"group": np.array([numbers[each] for each in labels], np.int64)}, []
        for k, node in enumerate(query.leaves(side)):
            leaf = Leaf(self._type(node), 1)
            if leaf.sql_type in _FLOATS:
                self._check_size(sql(node))
            counts = [count for (count,) in self._rows([_as_count(sql(node), leaf)])]
            columns[f"value{k}"] = np.array([count or 0 for count in counts], object)
            columns[f"known{k}"] = np.array([count is not None for count in counts], bool)
            bits = max((abs(count or 0) for count in counts), default=0).bit_length()
            bits = {Kind.TRUTH: 1, Kind.TEXT: TEXT_BITS}.get(
                leaf.kind, (bits // _BIT_STEP + 1) * _BIT_STEP
            )
            leaves.append(Leaf(leaf.sql_type, bits))
        # Padded here, since the other side could time whatever is left until after connecting.
        padding = (rows := max(1, pad_to or len(digests))) - len(digests)
        used = [each if keep else None for each, (keep,) in zip(digests, kept, strict=True)]
        self.table = Keyed(
            [each or secrets.token_bytes(BLOCK_BYTES) for each in used + [None] * padding],
            {
                name: np.append(each, np.zeros(padding, each.dtype))
                for name, each in columns.items()
            },
        )
        parts = [*(end for pair in query.keys for end in pair), *query.filters, *query.groups]
        reading = repr([*map(sql, parts), *map(str, query.aggregates)])
        self.terms = Terms(
            side=side,
            reading=hashlib.sha256(reading.encode()).hexdigest(),
            rows=rows,
            repeats=power_of_two(repeats),
            groups=groups,
            key_kinds=[kind_of(sql_type) if any(digests) else None for _, sql_type in keys],
            group_types=list(map(self._type, grouped)),
            leaves=leaves,
            memory=memory,
        )

    def _check_key(self, value: str, sql_type: str) -> None:
        merges = f"count(DISTINCT {_as_key(value, sql_type)}) < count(DISTINCT ({value}))"
        if kind_of(sql_type) is Kind.NUMBER and self._rows([merges])[0][0]:
            raise UsageError(
                f"the keys {value} differ only past 12 decimal places, which is all that a key has",
                hint="Multiply both sides' keys by a power of ten.",
            )

    def _check_size(self, value: str) -> None:
        ((largest,),) = self._rows([f"max(abs({value}))"])
        if largest and largest < _LEAST_FLOAT:
            raise UsageError(
                f"{value} is at most {largest:.2g}, and would lose its digits: floats are rounded "
                f"to {_FLOAT_PLACES} decimal places",
                hint="Multiply it by a power of ten.",
            )

    def _type(self, node: exp.Expr) -> str:
        found = str(
            self._database.execute(f"DESCRIBE SELECT {sql(node)} FROM {self._source}").fetchall()[
                0
            ][1]
        )
        if found == "INTERVAL":
            # Equal intervals, such as a day and 24 hours, have different texts.
            raise unsupported(f"the interval {sql(node)} as a key, a group or a value")
        return found if re.fullmatch(r"[A-Z_]+(\(\d+,\d+\))?", found) else "VARCHAR"

    def _rows(self, expressions: Sequence[str]) -> list[tuple[Any, ...]]:
        return self._database.execute(
            f"SELECT {', '.join(expressions)} FROM {self._source}"
        ).fetchall()
