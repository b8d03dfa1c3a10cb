"""Parse a query with DuckDB's own parser, after taking out what only Splinter's SQL has."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from hushkit.common.tables.sql import identifier
from hushkit.splinter.client.errors import NotSupportedError, ProgrammingError
from hushkit.splinter.client.sql import syntax
from hushkit.splinter.client.sql.engine import PARAMETER_PREFIX
from hushkit.splinter.client.sql.syntax import Tree
from hushkit.splinter.protocol.messages import Table

MAX_SQL_CHARACTERS = 1 << 20
_MAX_PARAMETERS = 1 << 20
_FREE_PARTS = 20_000
_MOST_GROWTH = 8
_UNWRITABLE = re.compile(r"[\0\ud800-\udfff]")  # undecodable bytes of a command line become these
_TOP = re.compile(
    r"(?is)((?:\s|--[^\n]*\n)*+select\s+)top\b\s*(?:\(\s*(\d+|\?)\s*\)|(\d+\b|\?))(.*)"
)
_SCHEMAS = ("main", "public")
# What other databases' users write.
_HABITS = {
    r"[\s=<>(,](%(\(\w+\))?s\b|:\w)": "Parameters are written as ?, or as $name.",
    "`": 'Names go in double quotes: "order date".',
    r'[=<>(,]\s*"': "Text goes in single quotes.",
}


class Parsed(NamedTuple):
    """`parameters` are as the caller names them; in `query`, each is named by `parameter_name`."""

    query: Tree
    parameters: list[str]
    hint: str | None  # in case DuckDB finds no such name

    @property
    def named(self) -> bool:
        return not all(map(str.isdigit, self.parameters))


def parameter_name(place: int) -> str:
    return f"{PARAMETER_PREFIX}{place}"


def parse(sql: str) -> Parsed:
    if not isinstance(sql, str):
        raise ProgrammingError("a query is a string of SQL")
    if len(sql) > MAX_SQL_CHARACTERS:
        raise NotSupportedError(f"a query is at most {MAX_SQL_CHARACTERS} characters")
    if _UNWRITABLE.search(sql):
        raise ProgrammingError("the query is not valid Unicode text", hint="Write it in UTF-8.")
    try:
        return _parse(sql)
    except RecursionError:
        raise NotSupportedError("the query is nested too deeply") from None


def _parse(sql: str) -> Parsed:
    top = _TOP.fullmatch(sql)
    hint = next((hint for habit, hint in _HABITS.items() if re.search(habit, sql)), None)
    try:
        found = syntax.statements(top[1] + top[4] if top else sql)
    except ProgrammingError as error:
        raise ProgrammingError(error.message, hint=hint) from None
    if not found:
        raise ProgrammingError("syntax error: a query begins with SELECT")
    parts = list(syntax.walk(found))
    if len(found) > 1 or any(part.get("type") == "SHOW_REF" for part in parts):
        raise syntax.not_one_select()
    if _size(found[0], {}) > _FREE_PARTS + _MOST_GROWTH * len(parts):
        raise NotSupportedError(
            "the query grows too large when its aliases and BETWEENs are written out",
            hint="Nest fewer of them, or add the value to the table as a column.",
        )
    if top:
        _add_limit(found[0], top[2] or top[3])
    _name_outputs(found[0], parts)
    defined = {e["key"].lower() for p in parts if syntax.is_query(p) for e in p["cte_map"]["map"]}
    for part in parts:
        if part.get("type") == "BASE_TABLE" and part["schema_name"].lower() in _SCHEMAS:
            if part["table_name"].lower() in defined:
                raise NotSupportedError(
                    f"{part['table_name']!r} names both a table and a WITH clause",
                    hint="Give the WITH clause another name.",
                )
            part |= {"schema_name": "", "catalog_name": ""}
            part["qualified_name"] = {"path": [part["table_name"]]}
    return Parsed(found[0], _rename_parameters(parts), hint)


def _size(tree: Tree, aliases: dict[str, int]) -> int:
    """An alias and BETWEEN each copy an expression, and copies of copies grow exponentially."""
    if name := syntax.bare_name(tree):
        return aliases.get(name, 1)
    if "select_list" in tree:
        aliases = dict(aliases)
        for item in tree["select_list"]:
            aliases[item["alias"].lower()] = _size(item, aliases)
        rest = syntax.children({**tree, "select_list": []})
        own = (aliases[item["alias"].lower()] for item in tree["select_list"])
        return sum(own) + sum(_size(each, aliases) for each in rest)
    copies = 2 if tree.get("class") == "BETWEEN" else 1
    return 1 + copies * sum(_size(each, aliases) for each in syntax.children(tree))


def _add_limit(query: Tree, count: str) -> None:
    """The paper's `TOP k`."""
    if count == "?":
        raise NotSupportedError("TOP takes a number", hint="Write LIMIT ? at the end.")
    if syntax.modifier(query, "LIMIT"):
        raise ProgrammingError("a query has TOP or LIMIT, not both")
    query["modifiers"] += syntax.statements(f"SELECT 1 LIMIT {count}")[0]["modifiers"]


def _name_outputs(top: Tree, parts: list[Tree]) -> None:
    """Fix the names that DuckDB makes from expressions, which are about to be rewritten."""
    while top.get("children"):
        top = top["children"][0]
    for query in parts:
        for item in query.get("select_list", ()):
            inner = list(syntax.walk([item], nested=False))
            spreads = any(
                p.get("class") == "STAR" or syntax.function_name(p) == "unnest" for p in inner
            )
            if item["alias"] or item["class"] in ("COLUMN_REF", "POSITIONAL_REFERENCE") or spreads:
                continue
            item["alias"] = name = syntax.written(item)
            if query is top:
                bracketed = name[0] + name[-1] == "()" and item["class"] != "SUBQUERY"
                item["alias"] = (name[1:-1] if bracketed else name).replace(
                    "count_star()", "count(*)"
                )


def _rename_parameters(parts: list[Tree]) -> list[str]:
    found = [part for part in parts if part.get("class") == "PARAMETER"]
    names = list(dict.fromkeys(part["identifier"].lower() for part in found))
    if names and all(map(str.isdigit, names)):
        if (count := max(map(int, names))) > _MAX_PARAMETERS or "0" in names:
            raise ProgrammingError("parameters are numbered $1, $2 and so on")
        names = [str(number + 1) for number in range(count)]
    places = {name: place for place, name in enumerate(names)}
    for part in found:
        part["identifier"] = parameter_name(places[part["identifier"].lower()])
    return names


def with_table(query: Tree, tables: Mapping[str, Table]) -> Tree:
    """If the providers hold one table, a query about columns may leave out FROM."""
    if query.get("from_table", {}).get("type") != "EMPTY" or len(tables) != 1:
        return query
    [table] = tables.values()
    names = {column.name.lower() for column in table.columns}
    if not any(
        part.get("class") == "STAR"
        or syntax.bare_name(part) in names
        or syntax.function_name(part) == "count_star"
        for part in syntax.walk(query, nested=False)
    ):
        return query
    return query | {
        "from_table": syntax.statements(f"FROM {identifier(table.name)}")[0]["from_table"]
    }


def split_statements(script: str) -> list[str]:
    """Those between semicolons that hold more than comments."""
    import duckdb

    data, found, start, empty = script.encode(errors="replace"), [], 0, True
    tokens = [*duckdb.tokenize(data.decode()), (len(data), None)]
    for (at, kind), _ in pairwise(tokens):
        if data[at : at + 1] == b";":
            found += [data[start:at].decode()] * (not empty)
            start, empty = at + 1, True
        elif kind != duckdb.token_type.comment:
            empty = False
    return found + [data[start:].decode()] * (not empty)
