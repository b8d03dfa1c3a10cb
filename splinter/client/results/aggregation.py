"""Combine the entries of a fetch's terms into its rows: totals or best rows, as ordinals."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from hushkit.splinter.client.lookup.codes import Layout
from hushkit.splinter.client.lookup.heaps import Entries
from hushkit.splinter.client.sql.aggregates import Aggregate, Picked, Tallied, result_type
from hushkit.splinter.client.sql.binder import Scope
from hushkit.splinter.client.sql.fetch import Fetch, Part, Term
from hushkit.splinter.protocol.shapes import Sort
from hushkit.splinter.protocol.values import (
    Family,
    Ordinal,
    decimal_digits,
    family_of,
    float_ordinal,
)

Group = tuple[Ordinal, ...]
# A list of best values, or a histogram's values and counts in turn, is one cell.
Cell = Ordinal | list[Ordinal]
Fetched = Mapping[Term, tuple[Layout, Callable[[], Entries]]]
Totals = dict[tuple[int, str], int | Fraction]

_ROWS = (0, "rows")
_ROOT_BITS = 128


@dataclass
class _Combined:
    part: Part
    totals: dict[Group, Totals] = field(default_factory=dict)
    rows: dict[Group, list[Group]] = field(default_factory=dict)
    # For a tally: each group's counts, by the part's last grouping value.
    tallies: dict[Group, dict[Any, int]] = field(default_factory=dict)


def fetched_rows(fetch: Fetch, fetched: Fetched) -> list[Sequence[Cell]]:
    parts = {part: _combine(part, fetched) for part in dict.fromkeys(fetch.parts)}
    first = parts[fetch.parts[0]]
    if fetch.top:
        assert first.part.top
        places = [first.part.top.values.index(node) for node in fetch.values]
        return [[row[place] for place in places] for row in first.rows.get((), [])]
    width = len(fetch.values)
    groups = list({group[:width] for group in (*first.totals, *first.rows)}) if width else [()]
    _sort_rows(groups, [(place, Sort(node)) for place, node in enumerate(fetch.values)])
    behind = [(a, parts[part]) for a, part in zip(fetch.aggregates, fetch.parts[1:], strict=True)]
    return [(*group, *(_cell(*each, group, fetch.scope) for each in behind)) for group in groups]


def _sort_rows(rows: list[Any], sorts: Sequence[tuple[int, Sort]]) -> None:
    """Sort in place by the given columns, as SQL would; earlier order breaks ties."""
    for place, sort in reversed(sorts):
        null_rank = 3 if sort.nulls_first == sort.descending else 0

        def key(row: Any, place: int = place, null_rank: int = null_rank) -> tuple[int, Any]:
            value = row[place]
            return (null_rank, 0) if value is None else (1, value)

        rows.sort(key=key, reverse=sort.descending)


def _group_places(part: Part, term: Term, layout: Layout) -> list[int]:
    """Where an entry holds each of the part's groups: among its own, or among its keys."""
    keys = [term.shape.keys[place].expression for place in layout.catalogue.key_order]
    own = term.shape.groups
    return [len(keys) + own.index(g) if g in own else keys.index(g) for g in part.groups]


def _entries(
    part: Part, term: Term, fetched: Fetched
) -> Iterator[tuple[int, Group, Group, list[int]]]:
    layout, decode = fetched[term]
    places = _group_places(part, term, layout)
    first_value = len(layout.keys) + len(term.shape.groups)
    for sign, ordinals, sums in decode():
        yield sign, tuple(ordinals[place] for place in places), tuple(ordinals[first_value:]), sums


def _combine(part: Part, fetched: Fetched) -> _Combined:
    combined = _Combined(part)
    if part.top is None:
        combined.totals = _totals(part, fetched)
        for group, totals in combined.totals.items():
            if group and group[-1] is not None:
                combined.tallies.setdefault(group[:-1], {})[group[-1]] = int(totals[_ROWS])
        return combined
    candidates = defaultdict(set)
    for term in part.terms:
        for _, group, values, _ in _entries(part, term, fetched):
            candidates[group].add(values)
    values_at = part.top.values
    sorts = [(values_at.index(sort.expression), sort) for sort in part.top.order]
    for group, found in candidates.items():
        numbers = len(values_at)
        rows = sorted(found, key=lambda row: [-1 if n is None else n for n in row[numbers:]])
        _sort_rows(rows, sorts)
        combined.rows[group] = rows[: part.top.count]
    return combined


def _totals(part: Part, fetched: Fetched) -> dict[Group, Totals]:
    totals: dict[Group, Totals] = defaultdict(lambda: defaultdict(int))
    for term in part.terms:
        fields = fetched[term][0].catalogue.fields
        sums: dict[Group, list[int]] = defaultdict(lambda: [0] * len(fields))  # noqa: B023
        for sign, group, _, numbers in _entries(part, term, fetched):
            sums[group] = [a + sign * b for a, b in zip(sums[group], numbers, strict=True)]
        for group, numbers in sums.items():
            for each, number in zip(fields, numbers, strict=True):
                worth = (
                    number << each.shift if each.shift >= 0 else Fraction(number, 1 << -each.shift)
                )
                totals[group][each.measure, each.role] += term.family.sign * worth
    return {group: found for group, found in totals.items() if found[_ROWS]}


def _to_float(number: int | Fraction | float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _cell(aggregate: Aggregate, combined: _Combined, group: Group, scope: Scope) -> Cell:
    match aggregate:
        case Picked(top, value, many):
            place = top.values.index(value)
            values = [row[place] for row in combined.rows.get(group, []) if row[0] is not None]
            return (values if many else values[0]) if values else None
        case Tallied(function):
            counts = combined.tallies.get(group, {})
            if function == "count":
                return len(counts)
            return [each for value in sorted(counts) for each in (value, counts[value])] or None
    totals = combined.totals.get(group) or defaultdict(int)
    if aggregate.argument is None:
        return int(totals[_ROWS])
    measure = list(combined.part.powers).index(aggregate.argument)
    scale = decimal_digits(scope.type_of(aggregate.argument))[1]
    number = _summed(aggregate.function, totals, measure, scale)
    if number is None:
        return None
    sql_type = result_type(aggregate, scope)
    if family_of(sql_type) == Family.FLOAT:
        return float_ordinal(_to_float(number))
    whole: int = round(number * 10 ** decimal_digits(sql_type)[1])
    return whole


def _summed(
    function: str, totals: Totals, measure: int, scale: int
) -> int | Fraction | float | None:
    count, total = totals.get((measure, "count"), totals[_ROWS]), totals[measure, "sum"]
    if function == "count":
        return count
    divisor = count - function.endswith("_samp")
    if divisor <= 0:
        return None
    above, below = totals[measure, "above"], totals[measure, "below"]
    # A single value has no spread, whatever it is.
    if count == 1 and function.endswith("_pop"):
        return 0
    if above or below:
        one_sided = function in ("sum", "avg") and not (above and below)
        return (math.inf if above else -math.inf) if one_sided else math.nan
    if function in ("sum", "count_if", "avg"):
        return Fraction(total, (count if function == "avg" else 1) * 10**scale)
    spread = count * totals[measure, "squares"] - total * total
    variance = Fraction(spread, count * divisor * 100**scale)
    if function.startswith("var"):
        return variance
    root = math.isqrt(variance.numerator * variance.denominator << 2 * _ROOT_BITS)
    return Fraction(root, variance.denominator << _ROOT_BITS)
