"""What the SELECTs of one statement share while they are planned."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from hushkit.splinter.client.errors import Error, LocalOnlyError
from hushkit.splinter.client.sql import engine, syntax
from hushkit.splinter.client.sql.binder import find_table
from hushkit.splinter.client.sql.fetch import Fetch
from hushkit.splinter.client.sql.relations import column_parameter, empty_values
from hushkit.splinter.client.sql.syntax import Tree
from hushkit.splinter.protocol.messages import Column, Table

MAX_ROWS = 10_000
_SMALL_BYTES = 256 << 10


@dataclass
class Notes:
    """What planning has found out."""

    fetches: list[Fetch] = field(default_factory=list)
    reason: LocalOnlyError | None = None  # why more is fetched than the answer needs
    optimistic: bool = False  # providers may refuse a table for which there is another way
    extended: bool = False  # the query uses what only Splinter's SQL has
    direct: list[tuple[bool, int]] | None = None  # the last SELECT's outputs, if it only shows them


@dataclass(frozen=True)
class Context:
    """`values` has the parameters, and an empty stand-in for each fetch so far."""

    tables: Mapping[str, Table]
    values: dict[str, object]
    max_rows: int
    cautious: bool
    invalid: bool  # DuckDB refuses the statement as it stands
    notes: Notes = field(default_factory=Notes)
    # The WITH clauses in force, the outermost first; and the names of recursive ones.
    clauses: tuple[list[Tree], ...] = ()
    recursive: frozenset[str] = frozenset()

    def within(self, entries: list[Tree]) -> "Context":
        return replace(self, clauses=(*self.clauses, entries)) if entries else self

    def table(self, reference: Tree) -> Table | None:
        """The providers' table that a part of FROM names, if it names one."""
        if reference["type"] != "BASE_TABLE" or reference["schema_name"]:
            return None
        defined = {entry["key"].lower() for entries in self.clauses for entry in entries}
        name = reference["table_name"]
        return None if name.lower() in defined | self.recursive else find_table(name, self.tables)

    def _closed(self, query: Tree) -> str:
        named = any(part.get("type") == "BASE_TABLE" for part in syntax.walk(query))
        for entries in reversed(self.clauses) if named else ():
            outer = syntax.statements("FROM (SELECT 1)")[0]
            outer["from_table"]["subquery"]["node"] = query
            query = outer | {"cte_map": {"map": entries}}
        return syntax.to_sql(query)

    def stands_alone(self, query: Tree) -> bool:
        try:
            engine.describe(self._closed(query), self.values)
        except Error:
            return False
        return True

    def may_collate(self, query: Tree) -> bool:
        trees = [query, *(entry for entries in self.clauses for entry in entries)]
        return any(part.get("class") == "COLLATE" for part in syntax.walk(trees))

    def to_sql(self, expression: Tree) -> str:
        if any(map(syntax.is_query, syntax.walk(expression))):
            return f"({self._closed(syntax.select(expression))})"
        return syntax.to_sql(expression)

    def is_small(self, table: Table) -> bool:
        """Whether fetching all of it costs no more than the usual fixed-size answer."""
        return table.rows <= self.max_rows or table.rows * row_bytes(table.columns) <= _SMALL_BYTES

    def new_fetch(self, fetch: Fetch) -> Fetch:
        fetch.name = f"f{len(self.notes.fetches)}"
        return fetch

    def keep(self, fetch: Fetch) -> None:
        fetch.arrange(self.max_rows)
        needs = fetch.needs
        earlier = (f for f in self.notes.fetches if column_parameter(f, "rows") in needs)
        fetch.stage = max((each.stage + 1 for each in earlier), default=0)
        self.notes.fetches.append(fetch)
        self.values.update(empty_values(fetch))


def row_bytes(columns: Iterable[Column]) -> int:
    """About what a row of these columns takes in a derived table."""
    return 4 + sum(2 if column.longest == column.mean == 8 else column.mean for column in columns)
