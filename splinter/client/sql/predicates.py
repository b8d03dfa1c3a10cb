"""Sort the terms of a WHERE clause: public ones, ones that a lookup hides, and ones left over.

NOT is pushed down to the comparisons, each of which then stands for the values that make it TRUE;
that is all a WHERE needs of SQL's three-valued logic.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce

from hushkit.splinter.client.errors import Error, LocalOnlyError
from hushkit.splinter.client.sql import engine, patterns
from hushkit.splinter.client.sql.binder import Scope
from hushkit.splinter.client.sql.clauses import Clause, Test, both, either, families
from hushkit.splinter.client.sql.constants import cannot_hide, has_op, holds_secret, publish, secret
from hushkit.splinter.client.sql.parameters import padded_length
from hushkit.splinter.client.sql.syntax import Tree
from hushkit.splinter.protocol.expressions import (
    FUNCTIONS,
    NULL,
    TRUE,
    Node,
    call,
    conjunction,
    walk,
)
from hushkit.splinter.protocol.values import Family, family_of

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_OPPOSITES = [
    ("=", "<>"),
    ("<", ">="),
    (">", "<="),
    ("is not distinct from", "is distinct from"),
    ("in", "not in"),
    ("like", "not like"),
    ("starts with", "not starts with"),
]
_NEGATED = dict(_OPPOSITES) | {second: first for first, second in _OPPOSITES}
_SYMMETRIC = ("=", "<>", "is not distinct from", "is distinct from")
_MEMBERSHIPS = ("contains", "list_contains", "array_contains", "list_has", "array_has")
_OVERLAPS = ("list_has_any", "array_has_any", "&&")
_SUBSTRINGS = ("contains", "ends_with", "suffix")
_EVERY_ROW = [Clause({})]


@dataclass
class Condition:
    """The rows that pass `public` and `clauses` include all that match; `residual` tells which."""

    public: Node | None = None
    clauses: list[Clause] = field(default_factory=lambda: _EVERY_ROW)
    residual: list[Tree] = field(default_factory=list)
    # Wider than the residual terms, and so fit only for fetching rows.
    implied: list[Clause] | None = None
    reason: LocalOnlyError | None = None  # why a term is residual
    unhidden: LocalOnlyError | None = None  # the same, if it calculates with a secret

    @property
    def narrows(self) -> bool:
        return any(clause.restrictions for clause in self.clauses)


class Reader:
    """`list_size` pads a list that only an earlier lookup gives; with 0, it stays residual."""

    def __init__(self, scope: Scope, list_size: int) -> None:
        self.scope = scope
        self._list_size = list_size

    def read(self, terms: list[Tree]) -> Condition:
        condition, public, expanded = Condition(), list[Node](), False
        for tree in terms:
            node = self.scope.translate(tree)
            if has_op(node, "column") and not holds_secret(node):
                with suppress(LocalOnlyError):
                    public.append(self._sent(node))
                    continue
            public += self._shared_by_alternatives(node)
            try:
                member = None if expanded else self._member(node)
                clauses = both(condition.clauses, member or self._clauses(node, False, public))
                families(clauses)
                condition.clauses, expanded = clauses, expanded or bool(member)
            except LocalOnlyError as error:
                condition.residual.append(tree)
                condition.reason = condition.reason or error
                implied = self._implied(node)
                condition.implied = condition.implied or implied
                if _calculates_with_secret(node) and not implied:
                    condition.unhidden = condition.unhidden or error
        condition.public = conjunction(list(dict.fromkeys(public)))
        return condition

    def _sent(self, node: Node) -> Node:
        return publish(node, self.scope.labels, compared=True)

    def _key(self, node: Node) -> Node:
        if not has_op(node, "column"):
            raise cannot_hide(node, self.scope.labels)
        return self.scope.encodable(node, compared=True)

    def _shared_by_alternatives(self, node: Node) -> list[Node]:
        """Public terms that every side of an OR has, such as a join's condition."""
        shared: list[Node] = []
        sides = [list(_conjuncts(side)) for side in node.args] if node.op == "or" else [[]]
        for term in sides[0]:
            if has_op(term, "column") and all(term in side for side in sides):
                with suppress(LocalOnlyError):
                    shared.append(self._sent(term))
        return shared

    def _clauses(self, node: Node, negated: bool, known: list[Node]) -> list[Clause]:
        if node.op == "not":
            return self._clauses(node.args[0], not negated, known)
        if node.op in ("and", "or"):
            parts = [self._clauses(term, negated, known) for term in node.args]
            if (node.op == "and") != negated:
                return reduce(both, parts, _EVERY_ROW)
            return either([clause for part in parts for clause in part])
        if node.op == "secret":
            gate = f"{'NOT ' * negated}CAST({node.text} AS BOOLEAN)"
            return [Clause({}, (secret(gate, node.args[0]),))]
        if not (negated or holds_secret(node)) and self._sent(node) in known:
            return _EVERY_ROW
        if node.op == "between" and _are_secrets(node.args[1:]):
            key, ends = self._key(node.args[0]), node.args[1:]
            ops = ("<", ">") if negated else (">=", "<=")
            low, high = (
                [Clause({key: Test(op, (end,), ends)})] for op, end in zip(ops, ends, strict=True)
            )
            return either(low + high) if negated else both(low, high)
        if holds_secret(node) and (expanded := self._expanded(node)):
            return self._clauses(expanded, negated, known)
        if not negated and (listed := self._in_list(node)):
            return listed
        column, op, operands = self._comparison(node)
        op = _NEGATED[op] if negated else op
        op = {"=": "in", "<>": "not in"}.get(op, op)
        return [Clause({self._key(column): Test(op, operands)})]

    def _expanded(self, node: Node) -> Node | None:
        """Rewrite comparisons of rows, and a BETWEEN or IN that has columns among its values."""
        first, *rest = node.args or (NULL,)
        if node.op == "in" and first.op == "row":
            return Node("or", tuple(Node("=", (first, option)) for option in rest))
        if node.op in ("in", "between") and not _are_secrets(rest):
            types = {self.scope.type_of(self._key(a)) for a in node.args if a.op != "secret"}
            # Taken apart, the comparisons must not lose the type that they would share.
            alike = len(types) == 1 or {family_of(each) for each in types} == {Family.INTEGER}
            if not alike or sum(each.op == "secret" for each in node.args) > 1:
                raise cannot_hide(node, self.scope.labels)
            if node.op == "in":
                return Node("or", tuple(Node("=", (first, option)) for option in rest))
            return Node("and", (Node(">=", (first, rest[0])), Node("<=", (first, rest[1]))))
        shapes = [(other.op, len(other.args)) for other in rest]
        if first.op == "row" and shapes == [("row", len(first.args))] and node.op in ("=", "<>"):
            pairs = zip(first.args, rest[0].args, strict=True)
            # Within a row, DuckDB compares NULL as a value.
            same = Node("and", tuple(Node("is not distinct from", pair) for pair in pairs))
            return same if node.op == "=" else Node("not", (same,))
        return None

    def _comparison(self, node: Node) -> tuple[Node, str, tuple[Node, ...]]:
        op, args = node.op, node.args
        if op == "is null":
            return args[0], "is not distinct from", (secret("NULL", NULL),)
        if not holds_secret(node):
            return Node("cast", (node,), "BOOLEAN"), "=", (secret("true", TRUE),)
        if op == "call" and node.text in ("starts_with", "prefix") and len(args) == 2:
            op = "starts with"
        if (op in _SYMMETRIC or op in _MIRRORED) and args[0].op == "secret":
            op, args = _MIRRORED.get(op, op), args[::-1]
        if (op not in _NEGATED and op != "ilike") or not _are_secrets(args[1:]):
            raise cannot_hide(node, self.scope.labels)
        if op in ("like", "ilike") and not patterns.is_prefix(
            args[1:], self.scope.surroundings.values
        ):
            raise LocalOnlyError(
                "a pattern that is no prefix can be looked up only where it is not negated",
                hint="Add a condition that narrows the rows, or write PUBLIC(x NOT LIKE '...').",
            )
        if op == "ilike":
            return call("lower", args[0]), "like", tuple(map(_lower, args[1:]))
        return args[0], op, args[1:]

    def _in_list(self, node: Node) -> list[Clause] | None:
        """A column among the members of a secret list."""
        column, options = _membership(node)
        if options.op != "secret" or column.op == "secret":
            return None
        test = self._list_test(options)
        return [Clause({self._key(column): test})] if test else None

    def _list_test(self, options: Node) -> Test | None:
        values, inner = self.scope.surroundings.values, options.args[0]
        if inner.op == "parameter" and isinstance(given := values[inner.text], list | None):
            size = padded_length(len(given or ()))
        elif inner.op == "call" and inner.text == "list_value":
            size = max(1, len(inner.args))
        else:
            size = self._list_size * self._is_list(options)
        return Test("in list", (options,), size=size) if size else None

    def _is_list(self, options: Node) -> bool:
        try:
            described = engine.describe(f"SELECT {options.text}", self.scope.surroundings.values)
        except Error:
            return False
        return described[0][1].endswith("[]")

    def _member(self, node: Node) -> list[Clause] | None:
        """A secret among the members of a column's lists."""
        value, options = _membership(node)
        key = self._members_of(options) if value.op == "secret" else None
        return [Clause({key: Test("in", (value,))})] if key else None

    def _members_of(self, lists: Node) -> Node | None:
        if not has_op(lists, "column"):
            return None
        sent = self._sent(lists)
        sql_type = self.scope.type_of(sent)
        is_list = sql_type.endswith("[]") and family_of(sql_type[:-2])
        return Node("member", (sent,)) if is_list else None

    def _implied(self, node: Node) -> list[Clause] | None:
        """A lookup that finds every row for which a residual term holds, and perhaps others."""
        if node.op == "and":
            return next(filter(None, map(self._implied, node.args)), None)
        with suppress(LocalOnlyError):
            if node.op == "or":
                sides = [self._implied(s) or self._clauses(s, False, []) for s in node.args]
                clauses = either([clause for side in sides for clause in side])
                return clauses if families(clauses) else None
            return (
                self._member(node)
                or self._overlap(node)
                or self._substring(_as_containment(node))
                or self._start(node)
            )
        return None

    def _overlap(self, node: Node) -> list[Clause] | None:
        """A column's lists that share a member with a secret list."""
        if node.op != "call" or node.text not in _OVERLAPS or len(node.args) != 2:
            return None
        options, wanted = sorted(node.args, key=lambda side: side.op == "secret")
        key = self._members_of(options) if wanted.op == "secret" else None
        test = key and self._list_test(wanted)
        return [Clause({key: test})] if key and test else None

    def _substring(self, node: Node) -> list[Clause] | None:
        pattern = node.op in ("like", "ilike")
        plain = node.op == "call" and node.text in _SUBSTRINGS and len(node.args) == 2
        if not (pattern or plain) or not _are_secrets(node.args[1:]):
            return None
        text = self._key(node.args[0])
        if self.scope.type_of(text) != "VARCHAR":
            return None
        key = Node("suffix", (text if text.text == "lower" and text.args else call("lower", text),))
        test = Test("holds pattern" if pattern else "holds", tuple(map(_lower, node.args[1:])))
        return [Clause({key: test})]

    def _start(self, node: Node) -> list[Clause] | None:
        """`left(x, n) = ?` holds only where x starts with the secret."""
        if node.op not in ("=", "in") or not _are_secrets(node.args[1:]):
            return None
        part = node.args[0]
        from_first = [each.text for each in part.args[1:2]] == ["(1)"]
        is_start = part.text == "left" or (part.text in ("substr", "substring") and from_first)
        if part.op != "call" or not is_start:
            return None
        key = self._key(part.args[0])
        return either([Clause({key: Test("starts with", (each,))}) for each in node.args[1:]])


def _are_secrets(nodes: Sequence[Node]) -> bool:
    return all(node.op == "secret" for node in nodes)


def _lower(node: Node) -> Node:
    return secret(f"lower({node.text})", call("lower", node.args[0]))


def _membership(node: Node) -> tuple[Node, Node]:
    """The value and the list, if `node` tests for one in the other."""
    if node.op == "call" and node.text in _MEMBERSHIPS and len(node.args) == 2:
        return node.args[1], node.args[0]
    return (node.args[0], node.args[1]) if node.op == "any" else (NULL, NULL)


def _as_containment(node: Node) -> Node:
    """`strpos(x, ?) > 0` and its like, as `contains(x, ?)`."""
    if len(node.args) != 2 or node.args[0].op != "call" or node.args[1].op != "secret":
        return node
    found, bound = node.args
    is_found = (node.op, bound.text) in ((">", "(0)"), ("<>", "(0)"), (">=", "(1)"))
    return call("contains", *found.args) if is_found and found.text in ("strpos", "instr") else node


def _conjuncts(node: Node) -> Iterator[Node]:
    if node.op == "and":
        for term in node.args:
            yield from _conjuncts(term)
    else:
        yield node


def _calculates_with_secret(node: Node) -> bool:
    """As in `abs(x - 40.7) < 1`, for which there is always a rewrite that needs no download."""
    return any(
        part.op in (*_SYMMETRIC, *_MIRRORED, "between", "in")
        and any(has_op(side, "column") and holds_secret(side) for side in part.args)
        and all(each.op != "call" or each.text in FUNCTIONS for each in walk(part))
        and not has_op(part, "opaque")
        for part in walk(node)
    )
