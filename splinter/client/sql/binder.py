"""Turn DuckDB's expressions over the providers' tables into `Node`s.

Only what providers compute is bound here. A name that is in doubt becomes `opaque`, and so is left
to DuckDB on the client.
"""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Protocol

from hushkit.common.tables.sql import identifier, literal
from hushkit.splinter.client.errors import (
    Error,
    LocalOnlyError,
    NotSupportedError,
    UnknownNameError,
)
from hushkit.splinter.client.sql import engine, syntax
from hushkit.splinter.client.sql.constants import OPAQUE, has_op, publish, secret
from hushkit.splinter.client.sql.syntax import Tree
from hushkit.splinter.protocol.expressions import FALSE, NULL, TRUE, Node, call, render, walk
from hushkit.splinter.protocol.messages import Column, Table
from hushkit.splinter.protocol.shapes import Source
from hushkit.splinter.protocol.values import family_of

_OPERATORS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_DISTINCT_FROM": "is distinct from",
    "COMPARE_NOT_DISTINCT_FROM": "is not distinct from",
    "COMPARE_BETWEEN": "between",
    "COMPARE_IN": "in",
    "CONJUNCTION_AND": "and",
    "CONJUNCTION_OR": "or",
    "OPERATOR_NOT": "not",
    "OPERATOR_IS_NULL": "is null",
}
_NEGATIONS = {
    "COMPARE_NOT_IN": "in",
    "COMPARE_NOT_BETWEEN": "between",
    "OPERATOR_IS_NOT_NULL": "is null",
}
_CALLED_OPERATORS = {
    **{name: name for name in ("+", "-", "*", "/", "//", "%", "**", "||", "&", "|", "<<", ">>")},
    **dict.fromkeys(["~~", "!~~", "like_escape", "not_like_escape"], "like"),
    **dict.fromkeys(["~~*", "!~~*", "ilike_escape", "not_ilike_escape"], "ilike"),
    "^": "**",
    "row": "row",
    "public": "public",
}
_CLOCKS = {"current_date", "current_timestamp", "current_time", "localtime", "localtimestamp"}
_VOLATILE = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "setseed", "error"}
_SPREADING = {"unnest", "unlist", "generate_subscripts", "regexp_split_to_table"}
_CONSTANT_CLASSES = {"CONSTANT", "PARAMETER", "CAST", "CASE", "BETWEEN", "FUNCTION", "OPERATOR"}
_CONSTANT_CLASSES |= {"COMPARISON", "CONJUNCTION", "SUBQUERY"}


class Surroundings(Protocol):
    """What a SELECT knows of the statement around it."""

    @property
    def values(self) -> engine.Values: ...

    def stands_alone(self, query: Tree) -> bool:
        """Whether a subquery names nothing of the queries around it."""

    def may_collate(self, query: Tree) -> bool:
        """Whether COLLATE is in a subquery, or in a WITH clause that it may name."""

    def to_sql(self, expression: Tree) -> str:
        """With the WITH clauses that it may name."""


def find_table(name: str, tables: Mapping[str, Table]) -> Table:
    if found := next((t for t in tables.values() if t.name.lower() == name.lower()), None):
        return found
    close = get_close_matches(name, tables, 3) or list(tables)[:20]
    raise UnknownNameError(f"there is no table {name!r}", hint=f"Try one of: {', '.join(close)}.")


def empty_relation(columns: Sequence[Column]) -> str:
    typed = (f"NULL::{engine.checked_type(c.type)} AS {identifier(c.name)}" for c in columns)
    return f"(SELECT {', '.join(typed)} WHERE false)"


def is_aggregate(tree: Tree) -> bool:
    return syntax.function_name(tree) in engine.aggregate_names()


def is_volatile(tree: Tree) -> bool:
    return syntax.function_name(tree) in _VOLATILE


def is_row_wise(tree: Tree) -> bool:
    """Whether this part of an expression gives one value for each row, from that row alone."""
    spreads = syntax.function_name(tree) in _SPREADING
    return not (spreads or is_aggregate(tree) or tree.get("class") == "WINDOW")


def _unnested(subquery: Tree) -> Tree | None:
    """The list in `x = ANY(list)`, which the parser has turned into a subquery."""
    query = subquery["subquery"]["node"]
    bare = query.get("from_table", {}).get("type") == "EMPTY" and len(query["select_list"]) == 1
    if not bare or query["where_clause"] or query["modifiers"] or query["having"]:
        return None
    [item] = query["select_list"]
    simple = syntax.function_name(item) == "unnest" and len(item["arguments"]) == 1
    return syntax.arguments(item)[0] if simple else None


@lru_cache(256)
def _type_name(cast: str) -> str:
    return engine.describe(f"SELECT {cast}", {})[0][1]


class Scope:
    """The providers' tables in a FROM clause."""

    def __init__(self, surroundings: Surroundings, *, joined: bool = False) -> None:
        self._joined = joined
        self.surroundings = surroundings
        self.sources: list[Source] = []
        self.tables: list[Table] = []
        self.qualifiers: list[str] = []
        # What each table shows to a name without a qualifier. USING merges two columns into one.
        self.visible: list[dict[str, Node]] = []
        self.aliases: dict[str, Node] = {}
        self._types: dict[Node, str] = {}
        self._constant: dict[int, tuple[Tree, bool]] = {}

    @property
    def labels(self) -> list[str]:
        """The qualifiers to show, if FROM has several tables, here or beside this scope."""
        return self.qualifiers if self._joined or len(self.tables) > 1 else []

    def add(self, table: Table, qualifier: str) -> None:
        place = len(self.tables)
        self.tables.append(table)
        self.qualifiers.append(qualifier.lower())
        self.visible.append({c.name: Node("column", (), c.name, place) for c in table.columns})

    def column(self, node: Node) -> Column | None:
        """What the listing says of `node`, if it is a plain column."""
        columns = self.tables[node.source].columns if node.op == "column" else ()
        return next((column for column in columns if column.name == node.text), None)

    def columns_in(self, node: Node) -> list[Column]:
        return list(filter(None, map(self.column, dict.fromkeys(walk(node)))))

    def type_of(self, node: Node) -> str:
        """DuckDB's type for an expression that may be sent, or for an aggregate of one."""
        if column := self.column(node):
            return engine.checked_type(column.type)
        if node.op in ("member", "suffix"):
            return self.type_of(node.args[0]).removesuffix("[]")
        if node not in self._types:
            self._types[node] = self._described(node)
        return self._types[node]

    def _described(self, node: Node) -> str:
        def leaf(part: Node) -> str | None:
            if part.op == "aggregate":
                return f"{part.text}({render(part.args[0], leaf)})"
            return f"t{part.source}.{identifier(part.text)}" if part.op == "column" else None

        tables = (f"{empty_relation(t.columns)} t{n}" for n, t in enumerate(self.tables))
        try:
            return engine.describe(f"SELECT {render(node, leaf)} FROM {', '.join(tables)}", {})[0][
                1
            ]
        except Error as error:
            raise LocalOnlyError(error.message) from None

    def encodable(self, node: Node, *, compared: bool = False) -> Node:
        """`node` as it will be sent, if providers can also sort by it."""
        sent = publish(node, self.labels, compared=compared)
        if family_of(self.type_of(sent)) is None:
            raise LocalOnlyError(f"providers cannot sort or group by {self.type_of(sent)}")
        return sent

    def matches(self, name: str) -> list[Node]:
        return [n for shown in self.visible for c, n in shown.items() if c.lower() == name.lower()]

    def _name(self, tree: Tree) -> Node:
        *qualifier, name = (part.lower() for part in tree["column_names"])
        if len(qualifier) == 1 and qualifier[0] in self.qualifiers:
            place = self.qualifiers.index(qualifier[0])
            found = (c.name for c in self.tables[place].columns if c.name.lower() == name)
            return next((Node("column", (), column, place) for column in found), OPAQUE)
        if qualifier or len(columns := self.matches(name)) > 1:
            return OPAQUE
        if columns:
            return columns[0]
        return self.aliases.get(name, OPAQUE)

    def is_constant(self, tree: Tree) -> bool:
        """Whether the client can work it out before it has any of these tables' rows."""
        if id(tree) not in self._constant:
            self._constant[id(tree)] = tree, self._is_constant(tree)
        return self._constant[id(tree)][1]

    def _is_constant(self, tree: Tree) -> bool:
        if syntax.is_query(tree):
            unsteady = any(map(is_volatile, syntax.walk(tree)))
            collated = self.surroundings.may_collate(tree)
            return not (unsteady or collated) and self.surroundings.stands_alone(tree)
        if name := syntax.bare_name(tree):
            return name in _CLOCKS and not self.matches(name) and name not in self.aliases
        if "class" in tree and (
            tree["class"] not in _CONSTANT_CLASSES
            or not is_row_wise(tree)
            or syntax.function_name(tree) in {*_VOLATILE, "public"}
            or tree.get("schema")
        ):
            return False
        return all(map(self.is_constant, syntax.children(tree)))

    def translate(self, tree: Tree) -> Node:
        if not self.is_constant(tree) or syntax.function_name(tree) == "row":
            return self._translate(tree, self.translate)
        node = self._spelled_out(tree)
        if node.op == "parameter":
            return secret(f"${node.text}", node)
        if node.op in ("string", "number"):
            return secret(literal(node.text) if node.op == "string" else f"({node.text})", node)
        return secret(self.surroundings.to_sql(tree), node)

    def _spelled_out(self, tree: Tree) -> Node:
        return OPAQUE if tree["class"] == "SUBQUERY" else self._translate(tree, self._spelled_out)

    def _translate(self, tree: Tree, inner: Callable[[Tree], Node]) -> Node:
        kind = tree["type"]
        if kind in _OPERATORS or kind in _NEGATIONS:
            args = tuple(map(inner, syntax.children(tree)))
            node = Node(_OPERATORS.get(kind) or _NEGATIONS[kind], args)
            return Node("not", (node,)) if kind in _NEGATIONS else node
        match tree["class"]:
            case "COLUMN_REF":
                return self._name(tree)
            case "CONSTANT":
                return _literal(tree["literal"])
            case "PARAMETER":
                return Node("parameter", text=tree["identifier"])
            case "CAST":
                cast = tree | {"child": syntax.expression("NULL")}
                op = "try_cast" if tree["try_cast"] else "cast"
                return Node(op, (inner(tree["child"]),), _type_name(syntax.to_sql(cast)))
            case "CASE":
                checks = (
                    c[part] for c in tree["case_checks"] for part in ("when_expr", "then_expr")
                )
                return Node("case", tuple(map(inner, [*checks, tree["else_expr"]])))
            case "OPERATOR" if kind == "OPERATOR_COALESCE":
                return call("coalesce", *map(inner, tree["children"]))
            case "FUNCTION":
                return self._call(tree, inner)
            case "SUBQUERY" if tree["comparison_type"] == "COMPARE_EQUAL" and tree["child"]:
                return Node("any", (inner(tree["child"]), self._options(tree)))
        return OPAQUE

    def _options(self, tree: Tree) -> Node:
        """The right side of `= ANY` or `IN`, as a list."""
        if listed := _unnested(tree):
            return self.translate(listed)
        if not self.is_constant(tree["subquery"]):
            return OPAQUE
        collected = syntax.expression("(SELECT list(DISTINCT v) FROM (SELECT 1) AS options(v))")
        collected["subquery"]["node"]["from_table"]["subquery"] = tree["subquery"]
        return secret(self.surroundings.to_sql(collected))

    def _call(self, tree: Tree, inner: Callable[[Tree], Node]) -> Node:
        name = syntax.function_name(tree)
        named = any(argument.get("name") for argument in tree["arguments"])
        if named or tree["schema"] not in ("", "main") or not is_row_wise(tree):
            return OPAQUE
        args = tuple(map(inner, syntax.arguments(tree)))
        if name == "public" and has_op(Node("row", args), "parameter"):
            raise NotSupportedError(
                "a ? never reaches a provider, so PUBLIC(...) cannot hold one",
                hint="If the value is no secret, write it into the query.",
            )
        if len(args) == 1 and name in ("-", "date"):
            return Node("negate", args) if name == "-" else Node("cast", args, "DATE")
        if name == "if" and len(args) == 3:
            return Node("case", args)
        if name not in _CALLED_OPERATORS:
            return call({"^@": "starts_with", "position": "strpos"}.get(name, name), *args)
        node = Node(_CALLED_OPERATORS[name], args)
        return Node("not", (node,)) if name.startswith(("!", "not_")) else node


def _literal(value: Tree) -> Node:
    text = value.get("text", "")
    match value["kind"]:
        case "INTEGER" | "NUMERIC":
            return Node("number", text=text.replace("_", ""))
        case "STRING":
            return Node("string", text=text)
        case "BOOLEAN":
            return TRUE if text == "true" else FALSE
    return NULL if value["kind"] == "NULL_LITERAL" else OPAQUE
