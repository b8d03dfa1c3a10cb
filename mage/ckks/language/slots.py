"""Operations across the slots of one vector, which is given as its ciphertexts."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hushkit.mage.ckks.language.graph import Graph, constant
from hushkit.mage.ckks.language.nodes import Node
from hushkit.mage.ckks.packing import period_of

Indices = NDArray[np.int64]


def _fold(graph: Graph, value: Node, start: int, stop: int) -> Node:
    """Add up the stretches of `start` slots within each period of `stop`."""
    while start < stop:
        value = graph.add(value, graph.rotate(value, start))
        start *= 2
    return value


def total(graph: Graph, chunks: Sequence[Node], length: int) -> Node:
    """The sum in every slot. The padding must be zero."""
    value = _fold(graph, graph.total(chunks), 1, period_of(length, graph.slots))
    n = graph.nodes
    n.bound[value] = min(n.bound[value], length * max(n.bound[each] for each in chunks))
    return value


def _pick(
    graph: Graph, pieces: Sequence[tuple[Node, Indices, int]], period: int, new_period: int
) -> Node:
    """Join the given slots of each value, moved left by its step, and repeat at `new_period`."""
    n, terms, noise, carried = graph.nodes, [], 0.0, 0.0
    for value, kept, step in pieces:
        mask = np.zeros(kept.max() + 1)
        mask[kept] = 1
        product = graph.multiply(value, constant(mask, period))
        terms.append(graph.rotate(product, step))
        carried = max(carried, n.error[n.first[product]])
        noise += n.error[terms[-1]] - n.error[n.first[product]]
    result = _fold(graph, graph.total(terms), new_period, period)
    # The pieces do not overlap, so of their own bounds and errors only the largest counts.
    n.bound[result] = max(n.bound[value] for value, _, _ in pieces)
    if len({n.stage[term] for term in terms}) == 1:
        n.error[result] = carried + (noise + graph.noise.key_switch(1)) * (period // new_period)
    return result


def take(graph: Graph, chunks: Sequence[Node], length: int, indices: Indices) -> list[Node]:
    """The vector of the elements at `indices`, padded with zeros. It costs one level."""
    period, new_period = period_of(length, graph.slots), period_of(len(indices), graph.slots)
    made = []
    for start in range(0, len(indices), graph.slots):
        sources, places = np.divmod(indices[start : start + graph.slots], graph.slots)
        steps = (places - np.arange(len(places))) % period
        moved = defaultdict(list)
        for source, step, place in zip(sources.tolist(), steps.tolist(), places, strict=True):
            moved[source, step].append(place)
        pieces = [(chunks[source], np.array(kept), step) for (source, step), kept in moved.items()]
        made.append(_pick(graph, pieces, period, new_period))
    return made


def pack(graph: Graph, scalars: Sequence[Node]) -> list[Node]:
    """One vector from scalars that have a ciphertext each. It costs one level."""
    period, made = period_of(len(scalars), graph.slots), []
    for start in range(0, len(scalars), graph.slots):
        chunk = scalars[start : start + graph.slots]
        pieces = [(value, np.array([place]), 0) for place, value in enumerate(chunk)]
        made.append(_pick(graph, pieces, period, period))
    return made


def clear_padding(graph: Graph, chunks: Sequence[Node], length: int) -> list[Node]:
    """It costs one level."""
    ones = constant(np.ones(length % graph.slots), period_of(length, graph.slots))
    return [*chunks[:-1], graph.multiply(chunks[-1], ones)]
