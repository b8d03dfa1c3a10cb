"""One side of a query, from its file to the result."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from hushkit import mage
from hushkit.common.console.messages import note
from hushkit.common.console.sizes import format_size
from hushkit.common.errors import PeerError, UsageError
from hushkit.common.net.messages import decode_json
from hushkit.common.tables import ReadOptions, load_table, scratch_database
from hushkit.mage.apps.labels import MAX_GROUPS, as_label
from hushkit.mage.apps.query import parsing
from hushkit.mage.apps.query.circuit import check_operators, query_program
from hushkit.mage.apps.query.own_table import Kind, OwnTable, Terms
from hushkit.mage.files.scratch import disk_folder
from hushkit.mage.formats.types import Party
from hushkit.mage.garbled.guarantee import Guarantee
from hushkit.mage.garbled.party import Setting, run_in_session
from hushkit.mage.garbled.pool import Files
from hushkit.mage.garbled.running import open_files
from hushkit.mage.runtime.rendezvous import Security
from hushkit.mage.runtime.session import Channel, open_session
from hushkit.mage.runtime.tasks import TaskGroup

_DATABASE_MEMORY = 256 << 20
_MOST_EXACT_PLACES = 11


@contextmanager
def _users_sql() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise UsageError(f"the query fails: {str(error).splitlines()[0]}") from None


class Side:
    def __init__(
        self,
        text: str,
        name: str,
        path: Path,
        *,
        read: Mapping[str, object] | None = None,
        pad_to: int | None = None,
        memory: int = 256 << 20,
        folder: Path | None = None,
    ) -> None:
        tree, self._folder = parsing.parse(text), folder
        names = [each.name.lower() for each in parsing.tables_of(tree)]
        if names.count(name.lower()) != 1:
            raise UsageError(f"--table must name one of two different tables: {' or '.join(names)}")
        spelled = tree.sql("duckdb", normalize=True, comments=False)
        self._purpose = f"query 1 {hashlib.sha256(spelled.encode()).hexdigest()}"
        side = names.index(name.lower())
        with scratch_database(disk_folder(folder), max(memory, _DATABASE_MEMORY)) as database:
            load_table(database, "own", path, ReadOptions.from_mapping(read or {}))
            database.execute("SET enable_external_access = false")
            self._query = parsing.analyse(tree, side, database.table("own").columns)
            check_operators(self._query)
            with _users_sql():
                self._own = OwnTable(database, self._query, side, pad_to, memory)

    def disclosures(self) -> list[str]:
        query, terms = self._query, self._own.terms
        learned = ", ".join(str(query.aggregates[k]) for k in sorted(query.revealed)) or "its name"
        if query.groups:
            learned += f", for each {', '.join(map(parsing.sql, query.groups))} with joined rows"
        learned += " where HAVING holds" * bool(query.having)
        learned += ", also past the LIMIT" * bool(query.final.args.get("limit"))
        widths = [
            f"{parsing.sql(node)} fits {leaf.bits} bits as {leaf.sql_type}"
            for node, leaf in zip(query.leaves(terms.side), terms.leaves, strict=True)
        ]
        told = [
            f"we have {terms.rows:,} rows, at most {terms.repeats:,} with one key",
            f"at most {terms.groups:,} groups",
            *widths,
        ]
        return [
            f"Both sides will learn: {learned}.",
            "The other side will also learn the types of our keys and groups, and that "
            f"{'; '.join(told)}.",
            "We will learn the same of it. Neither learns which rows were joined.",
        ]

    def run(
        self, party: Party, channel: Channel, tasks: TaskGroup | None = None
    ) -> tuple[list[str], list[tuple[Any, ...]]]:
        query, mine = self._query, self._own.terms
        with open_session(channel, party, party.other, self._purpose, tasks) as session:
            theirs = session.exchange(mine)
            self._check(theirs)
            order, kinds = -1 if mine.side else 1, dict[int, Kind]()
            terms = [mine, theirs][::order]
            program = query_program(query, terms, [party, party.other][::order], kinds)
            whole = mage.plan(program, memory=min(mine.memory, theirs.memory))
            plan = Guarantee.of(whole, Security.SEMI_HONEST).plan
            note(
                f"The other side has {theirs.rows:,} rows. This takes "
                f"{format_size(plan.traffic_bytes)} of traffic."
            )
            if session.exchange(plan.fingerprint) != plan.fingerprint:
                raise PeerError("the two sides planned differently", hint="Use one release.")
            inputs = {f"t{mine.side}": self._own.table, f"labels{mine.side}": self._own.labels}
            files = open_files(plan, party, inputs, None, self._folder)
            session.exchange(b"ready")
            run_in_session(
                files, Setting(party, channel, self._folder, show_progress=True), session
            )
        return query.names, self._result(files, terms, kinds)

    def _check(self, theirs: Terms) -> None:
        mine, query = self._own.terms, self._query
        if theirs.side == mine.side:
            raise UsageError("both sides hold the same table of the query", hint="Check --table.")
        if theirs.reading != mine.reading:
            raise UsageError(
                "a column of the query is in both tables, or in neither",
                hint="Write each column as TABLE.COLUMN.",
            )
        counts = (
            len(query.keys),
            len(query.leaves(theirs.side)),
            len(query.groups) - len(mine.group_types),
        )
        if counts != (len(theirs.key_kinds), len(theirs.leaves), len(theirs.group_types)):
            raise PeerError("the other side's terms do not suit the query")
        for here, there in zip(mine.key_kinds, theirs.key_kinds, strict=True):
            if here and there and here is not there:
                raise UsageError(
                    f"a key holds {here} on one side and {there} on the other",
                    hint="Cast it in the query, or read it with --read text=COLUMN.",
                )
        if mine.groups * theirs.groups > MAX_GROUPS:
            raise UsageError(f"the query may have more than {MAX_GROUPS:,} groups")

    def _result(
        self, files: Files, terms: Sequence[Terms], kinds: dict[int, Kind]
    ) -> list[tuple[Any, ...]]:
        """DuckDB works out the rest of the query from the aggregates."""
        query, outputs = self._query, files.outputs
        learned = {
            d.name: np.concatenate(list(outputs.blocks(d, decimals=True))) for d in outputs.learned
        }
        cells = np.flatnonzero(learned["shown"])
        columns: dict[str, tuple[str, list[str | None]]] = {"place": ("{}", list(map(str, cells)))}
        for side, numbers in enumerate(np.divmod(cells, terms[1].groups)):
            labels = [as_label(learned[f"labels{side}"][k]) for k in numbers]
            rows: list[list[str | None]] = [
                decode_json(each, list[str | None], "a group's name") for each in labels
            ]
            own = [k for k, each in enumerate(query.groups) if query.sides(each) == {side}]
            for at, (k, sql_type) in enumerate(zip(own, terms[side].group_types, strict=True)):
                columns[f"g{k}"] = f"{{}}::{sql_type}", [row[at] for row in rows]
        for declared in outputs.learned:
            if declared.name.startswith("a"):
                k, values = int(declared.name[1:]), learned[declared.name][cells]
                texts = [None if each is None else f"{each:f}" for each in values]
                columns[declared.name] = (
                    self._cast(k, kinds[k], getattr(declared.dtype, "places", 0), terms),
                    texts,
                )
        with duckdb.connect(config={"enable_external_access": False}) as database, _users_sql():
            selected = ", ".join(
                f"{cast.format(f'unnest(${k}::VARCHAR[])')} AS {name}"
                for k, (name, (cast, _)) in enumerate(columns.items(), 1)
            )
            database.execute(
                f"CREATE TABLE result AS SELECT {selected}", [each for _, each in columns.values()]
            )
            return database.execute(parsing.sql(query.final)).fetchall()

    def _cast(self, index: int, kind: Kind, places: int, terms: Sequence[Terms]) -> str:
        types = {
            node: leaf.sql_type
            for side, own in enumerate(terms)
            for node, leaf in zip(self._query.leaves(side), own.leaves, strict=True)
        }
        aggregate = self._query.aggregates[index]
        own_type = types.get(aggregate.argument) if aggregate.argument else None
        if kind is Kind.TIME:
            return f"make_timestamp({{}}::BIGINT)::{own_type or 'TIMESTAMP'}"
        if kind is Kind.TRUTH:
            return "{}::BOOLEAN"
        if places and (own_type in ("DOUBLE", "FLOAT") or places > _MOST_EXACT_PLACES):
            return "{}::DOUBLE"
        return f"{{}}::DECIMAL(38, {places})" if places else "{}::HUGEINT"
