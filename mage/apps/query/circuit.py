"""The program of a query: a join, the conditions that need both sides, and the aggregates."""

import operator
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from sqlglot import exp

from hushkit import mage
from hushkit.mage.apps.labels import LABEL
from hushkit.mage.apps.query.own_table import Kind, Leaf, Terms
from hushkit.mage.apps.query.parsing import Aggregate, Query, sql, unsupported
from hushkit.mage.formats.types import Party, Ranged, ranged

_Operators = dict[type, Callable[[Any, Any], Any]]
_ARITHMETIC: _Operators = {exp.Add: operator.add, exp.Sub: operator.sub, exp.Mul: operator.mul}
_ORDERS: _Operators = {
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}
_COMPARISONS: _Operators = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    **_ORDERS,
}
_LOGIC = (exp.And, exp.Or, exp.Not, exp.Between)
_OPERATORS = (exp.Paren, exp.Neg, exp.Div, *_ARITHMETIC, *_COMPARISONS, *_LOGIC)


class Value(NamedTuple):
    """SQL's NULL is a value that is not `known`."""

    data: Any
    known: Any
    kind: Kind

    @property
    def is_true(self) -> Any:
        return (self.data != 0) & self.known


def stored_type(leaf: Leaf) -> Ranged:
    """It holds counts. `_scaled` gives them their decimal places in the circuit."""
    largest = 1 << leaf.bits - 1
    return ranged(0, 1) if leaf.kind is Kind.TRUTH else ranged(-largest, largest - 1)


def check_operators(query: Query) -> None:
    """Refuse what the circuit cannot work out, before the sides meet."""
    leaves = {*query.leaves(0), *query.leaves(1)}

    def check(node: exp.Expr) -> None:
        is_result = isinstance(node, exp.Column)
        if node in leaves or is_result or (isinstance(node, exp.Literal) and node.is_number):
            return
        if not isinstance(node, _OPERATORS):
            error = unsupported(f"{sql(node)} where it needs both sides")
            error.hint = "There it can have + - * /, comparisons, AND, OR, NOT and FILTER (WHERE)."
            raise error
        for part in node.iter_expressions():
            check(part)

    for node in filter(None, [*query.joint(), query.having]):
        check(node)


def _evaluate(node: exp.Expr, leaves: Mapping[exp.Expr, Value]) -> Value:
    if node in leaves:
        return leaves[node]
    if isinstance(node, exp.Literal) and node.is_number:
        number = Decimal(node.name)
        dtype = mage.fixed(number, number, max(0, -int(number.as_tuple().exponent)))
        return Value(mage.constant(number, dtype), mage.constant(True, mage.bit), Kind.NUMBER)
    if isinstance(node, exp.Between):
        return _evaluate(
            exp.And(this=node.this >= node.args["low"], expression=node.this <= node.args["high"]),
            leaves,
        )
    if isinstance(node, exp.Paren | exp.Neg | exp.Not):
        a = _evaluate(node.this, leaves)
        if isinstance(node, exp.Not):
            return Value(a.data == 0, a.known, Kind.TRUTH)
        return a._replace(data=0 - a.data) if isinstance(node, exp.Neg) else a
    a, b = _evaluate(node.this, leaves), _evaluate(node.expression, leaves)
    known = a.known & b.known
    if isinstance(node, exp.Or):
        return Value(either := a.is_true | b.is_true, known | either, Kind.TRUTH)
    if isinstance(node, exp.And):
        is_false = (a.data == 0) & a.known | (b.data == 0) & b.known
        return Value(a.is_true & b.is_true, known | is_false, Kind.TRUTH)
    if (
        type(node) in _COMPARISONS
        and a.kind is b.kind
        and not (a.kind is Kind.TEXT and type(node) in _ORDERS)
    ):
        return Value(_COMPARISONS[type(node)](a.data, b.data), known, Kind.TRUTH)
    if type(node) in _COMPARISONS or {a.kind, b.kind} != {Kind.NUMBER}:
        raise unsupported(f"{sql(node)} on {a.kind} and {b.kind} of both sides")
    if isinstance(node, exp.Div):
        return Value(
            np.nan_to_num(_scaled(a.data, 12, keep=True) / b.data),
            known & (b.data != 0),
            Kind.NUMBER,
        )
    return Value(_ARITHMETIC[type(node)](a.data, b.data), known, Kind.NUMBER)


def _scaled(counts: Any, places: int, *, keep: bool = False) -> Any:
    """Divided by 10^`places` at no cost; or, to `keep` its value, given that many more places."""
    counts, dtype = (whole := counts * 10 ** (places * keep)), whole.dtype
    return mage.SecretArray(
        counts._view, ranged(dtype.least, dtype.greatest, dtype.places + places)
    )


def _aggregated(
    aggregate: Aggregate, leaves: Mapping[exp.Expr, Value], group: Any, count: int, kept: Any
) -> Value:
    if aggregate.condition:
        kept = kept & _evaluate(aggregate.condition, leaves).is_true
    value = _evaluate(aggregate.argument, leaves) if aggregate.argument else None
    groups = mage.group_by(group, count, where=kept & value.known if value else kept)
    if aggregate.kind == "count":
        return Value(groups.count(), mage.constant([True] * count, mage.bit), Kind.NUMBER)
    if (
        not value
        or value.kind is Kind.TEXT
        or (value.kind is Kind.TIME and aggregate.kind == "sum")
    ):
        raise unsupported(aggregate)
    data = np.nan_to_num(getattr(groups, aggregate.kind)(value.data + group * 0))
    return Value(data, groups.count() > 0, Kind.NUMBER if aggregate.kind == "sum" else value.kind)


@mage.program
def query_program(
    query: Query, terms: Sequence[Terms], parties: Sequence[Party], kinds: dict[int, Kind]
) -> None:
    """It leaves the kind of each revealed aggregate in `kinds`."""
    tables = []
    for side, own in enumerate(terms):
        columns: dict[str, object] = {"group": ranged(0, own.groups - 1)}
        for k, leaf in enumerate(own.leaves):
            columns |= {f"value{k}": stored_type(leaf), f"known{k}": mage.bit}
        tables.append(
            mage.table(f"t{side}", parties[side], own.rows, columns, key="key", repeats=own.repeats)
        )
    joined = mage.join(*tables, shuffle=False)
    column, leaves, kept = joined.unmasked, {}, joined.matched
    for side, own in enumerate(terms):
        for k, (node, leaf) in enumerate(zip(query.leaves(side), own.leaves, strict=True)):
            data = _scaled(column(f"t{side}.value{k}"), leaf.places)
            leaves[node] = Value(data, column(f"t{side}.known{k}"), leaf.kind)
    for condition in query.filters:
        if len(query.sides(condition)) == 2:
            kept = kept & _evaluate(condition, leaves).is_true
    shape = terms[0].groups, terms[1].groups
    group, count = column("t0.group") * shape[1] + column("t1.group"), shape[0] * shape[1]
    results = [_aggregated(each, leaves, group, count, kept) for each in query.aggregates]
    shown = (
        mage.group_by(group, count, where=kept).count() > 0
        if query.groups
        else mage.constant([True], mage.bit)
    )
    if query.having:
        shown &= _evaluate(
            query.having, {exp.column(f"a{k}"): each for k, each in enumerate(results)}
        ).is_true
    mage.output("shown", shown)
    for k in sorted(query.revealed):
        kinds[k] = results[k].kind
        mage.output(f"a{k}", mage.missing_where(~(shown & results[k].known), results[k].data))
    for side, party in enumerate(parties):
        labels = mage.input(f"labels{side}", party, LABEL, shape[side])
        mage.output(f"labels{side}", mage.where(shown.reshape(shape).any(axis=1 - side), labels, 0))
