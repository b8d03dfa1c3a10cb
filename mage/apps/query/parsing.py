"""Cut a query into what each side works out alone, and what the circuit does with that.

Sides are 0 and 1, in the order of FROM. A leaf is a largest expression that needs only one side.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from hushkit.common.errors import UsageError

_CLAUSES = {"expressions", "from_", "joins", "where", "group", "having", "order", "limit", "offset"}
_AGGREGATES = {exp.Count: "count", exp.Sum: "sum", exp.Min: "min", exp.Max: "max"}
_HINT = "A query is SELECT aggregates FROM a JOIN b ON a.x = b.y [WHERE] [GROUP BY] [HAVING]."


def sql(node: exp.Expr) -> str:
    return node.sql("duckdb", normalize_functions="lower")


def unsupported(what: object) -> UsageError:
    shown = sql(what) if isinstance(what, exp.Expr) else what
    return UsageError(f"a joint query cannot have {shown!s:.200}", hint=_HINT)


def parse(text: str) -> exp.Select:
    try:
        (tree,) = filter(None, sqlglot.parse(text, "duckdb"))
    except (sqlglot.errors.SqlglotError, ValueError, RecursionError) as error:
        raise UsageError(f"that is not one SQL query: {error!s:.200}", hint=_HINT) from None
    if not isinstance(tree, exp.Select) or len(tree.args.get("joins") or ()) != 1:
        raise unsupported("anything but one join of two tables")
    for name, value in tree.args.items():
        if value and name not in _CLAUSES:
            raise unsupported(name.strip("_").upper())
    join = tree.args["joins"][0]
    if join.side or join.method or join.kind not in ("", "INNER", "CROSS"):
        raise unsupported(f"a {join.side or join.method or join.kind} JOIN")
    for node in tree.find_all(
        exp.Subquery, exp.Window, exp.Distinct, exp.Rollup, exp.Cube, exp.GroupingSets, exp.Collate
    ):
        raise unsupported(node)
    return tree


def tables_of(tree: exp.Select) -> list[exp.Table]:
    tables = [tree.args["from_"].this, tree.args["joins"][0].this]
    for table in tables:
        is_name = isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier)
        extras = {name for name, value in table.args.items() if value} - {"this", "db", "alias"}
        if not is_name or extras or table.alias_column_names:
            raise unsupported("a table that is not just a name")
    return tables


def _conjuncts(node: exp.Expr | None) -> Iterator[exp.Expr]:
    if isinstance(node := node and node.unnest(), exp.And):
        yield from _conjuncts(node.left)
        yield from _conjuncts(node.right)
    elif node:
        yield node


class Aggregate(NamedTuple):
    kind: str
    argument: exp.Expr | None
    condition: exp.Expr | None

    def __str__(self) -> str:
        only = f" FILTER ({sql(self.condition)})" if self.condition else ""
        return f"{self.kind}({sql(self.argument) if self.argument else '*'}){only}"


@dataclass
class Query:
    """In `final`, aggregate k is the column `a{k}` and group k is `g{k}`; likewise in `having`."""

    aliases: list[str]
    keys: list[tuple[exp.Expr, exp.Expr]] = field(default_factory=list)
    filters: list[exp.Expr] = field(default_factory=list)
    groups: list[exp.Expr] = field(default_factory=list)
    aggregates: list[Aggregate] = field(default_factory=list)
    revealed: set[int] = field(default_factory=set)
    having: exp.Expr | None = None
    names: list[str] = field(default_factory=list)
    final: exp.Select = field(default_factory=exp.Select)

    def sides(self, node: exp.Expr) -> set[int]:
        return {self.aliases.index(column.table) for column in node.find_all(exp.Column)}

    def joint(self) -> list[exp.Expr]:
        """What the circuit works out for each joined row."""
        return [each for each in self.filters if len(self.sides(each)) == 2] + [
            part for each in self.aggregates for part in each[1:] if isinstance(part, exp.Expr)
        ]

    def leaves(self, side: int) -> list[exp.Expr]:
        def within(node: exp.Expr) -> Iterator[exp.Expr]:
            if self.sides(node) == {side}:
                yield node
            elif len(self.sides(node)) == 2:
                for child in node.iter_expressions():
                    yield from within(child)

        return list(dict.fromkeys(leaf for node in self.joint() for leaf in within(node)))

    def _column_for(self, aggregate: Aggregate, reveals: bool) -> exp.Expr:
        if aggregate not in self.aggregates:
            self.aggregates.append(aggregate)
        self.revealed |= {self.aggregates.index(aggregate)} if reveals else set()
        return exp.column(f"a{self.aggregates.index(aggregate)}")

    def over_results(self, node: exp.Expr, *, reveals: bool = True) -> exp.Expr:
        def replaced(part: exp.Expr) -> exp.Expr:
            if reveals and part in self.groups:
                return exp.column(f"g{self.groups.index(part)}")
            call, condition = part, None
            if isinstance(part, exp.Filter):
                call, condition = part.this, part.expression.this
            if isinstance(call, exp.Column | exp.Star):
                raise UsageError(f"{sql(call)} must be in an aggregate, or outside HAVING a group")
            if not isinstance(call, exp.AggFunc):
                return part
            argument = None if not call.this or isinstance(call.this, exp.Star) else call.this
            if isinstance(call, exp.Avg):
                total, count = (
                    self._column_for(Aggregate(kind, argument, condition), reveals)
                    for kind in ("sum", "count")
                )
                return exp.paren(exp.Div(this=total, expression=count))
            if type(call) not in _AGGREGATES or call.expressions or call.args.get("expression"):
                raise unsupported(call)
            return self._column_for(
                Aggregate(_AGGREGATES[type(call)], argument, condition), reveals
            )

        return node.transform(replaced)


class _Names:
    """Resolves columns, aliases and column numbers. A bare column is ours if we have it."""

    def __init__(self, tree: exp.Select, side: int, own_columns: Collection[str]) -> None:
        self.aliases = [each.alias_or_name.lower() for each in tables_of(tree)]
        if self.aliases[0] == self.aliases[1]:
            raise unsupported("two tables of one name")
        self._side, self._own = side, {name.lower() for name in own_columns}
        self.using = [each.name.lower() for each in tree.args["joins"][0].args.get("using") or ()]
        self.items = [self.qualified(each.unalias()) for each in tree.expressions]
        named = zip(tree.expressions, self.items, strict=True)
        self._by_alias = {each.alias.lower(): item for each, item in named if each.alias}

    def qualified(self, node: exp.Expr, *, aliases: bool = False) -> exp.Expr:
        def qualify(part: exp.Expr) -> exp.Expr:
            if not isinstance(part, exp.Column):
                return part
            name, table, side = part.name.lower(), part.table.lower(), self._side
            may_be_alias = aliases and not table and not part.find_ancestor(exp.AggFunc)
            if may_be_alias and name in self._by_alias:
                return self._by_alias[name].copy()
            owner = 0 if name in self.using else side if name in self._own else 1 - side
            table = table or self.aliases[owner]
            if table not in self.aliases or (table == self.aliases[side] and name not in self._own):
                raise UsageError(f"there is no column {sql(part)}")
            return exp.column(name, table, quoted=True)

        return node.transform(qualify)

    def refuse_shadows(self, node: exp.Expr) -> None:
        """DuckDB would take the column, but the other side cannot know that we have one."""
        for column in node.find_all(exp.Column):
            name = column.name.lower()
            if column.table or column.find_ancestor(exp.AggFunc) or name not in self._own:
                continue
            item = self._by_alias.get(name)
            if item and not (isinstance(item, exp.Column) and item.name == name):
                raise UsageError(
                    f"{name!r} is both a column and the alias of something else",
                    hint="Choose another alias.",
                )

    def item(self, node: exp.Expr) -> exp.Expr:
        if not (isinstance(node, exp.Literal) and node.is_int):
            return self.qualified(node, aliases=True)
        if not 1 <= int(node.name) <= len(self.items):
            raise UsageError(f"the query has no column number {node.name}")
        return self.items[int(node.name) - 1]


def _read_conditions(query: Query, tree: exp.Select, names: _Names) -> None:
    where = tree.args.get("where")
    conditions = [
        *_conjuncts(tree.args["joins"][0].args.get("on")),
        *_conjuncts(where and where.this),
    ]
    for name in names.using:
        conditions.append(exp.column(name, query.aliases[0]).eq(exp.column(name, query.aliases[1])))
    for condition in map(names.qualified, conditions):
        ends = [condition.left, condition.right] if isinstance(condition, exp.EQ) else []
        ends.sort(key=lambda end: sorted(query.sides(end)))
        if list(map(query.sides, ends)) == [{0}, {1}]:
            query.keys.append((ends[0], ends[1]))
        else:
            query.filters.append(condition)


def analyse(tree: exp.Select, side: int, own_columns: Collection[str]) -> Query:
    names = _Names(tree, side, own_columns)
    query, (group, having, order) = (
        Query(names.aliases),
        map(tree.args.get, ("group", "having", "order")),
    )
    _read_conditions(query, tree, names)
    if group and group.args.get("all"):
        query.groups = [
            each for each in names.items if query.sides(each) and not each.find(exp.AggFunc)
        ]
    elif group:
        names.refuse_shadows(group)
        query.groups = list(map(names.item, group.expressions))
    if not query.keys or any(len(query.sides(each)) != 1 for each in query.groups):
        raise unsupported("a join without equal keys, or a group that is not one side's")
    query.names = [
        each.output_name
        if isinstance(each, exp.Alias | exp.Column)
        else sql(each).replace("count(*)", "count_star()")
        for each in tree.expressions
    ]
    query.final = exp.select(*map(query.over_results, names.items)).from_("result")
    if not query.aggregates and not query.groups:
        raise unsupported("a result for each row")
    if having:
        query.having = query.over_results(names.qualified(having.this, aliases=True), reveals=False)
    if order and [each.this.name.upper() for each in order.expressions] == ["ALL"]:
        query.final.set("order", order.copy())
    elif order:
        terms = [each.copy() for each in order.expressions]
        for term in terms:
            if not isinstance(term.this, exp.Column):
                names.refuse_shadows(term.this)
            term.set("this", query.over_results(names.item(term.this)))
        query.final.set("order", exp.Order(expressions=terms))
    elif query.groups:
        query.final = query.final.order_by(*(f"g{k}" for k in range(len(query.groups))))
    for clause in ("limit", "offset"):
        query.final.set(clause, tree.args.get(clause))
    return query
