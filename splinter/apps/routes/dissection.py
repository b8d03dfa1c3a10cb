"""Halve a network again and again along small cuts, until the pieces are small cells."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushkit.common.errors import UsageError
from hushkit.native.roads.network import Network, Nodes

MAX_CUT = 4096
_LARGEST_CELL = 256
# So that on a small map too, a client's two cells hold a small part of the weights.
_FEWEST_CELLS = 32
_DIRECTIONS = 5


class Split(NamedTuple):
    """The piece from `low` up to `high` in the new order of nodes is cut before `middle`."""

    low: int
    middle: int
    high: int


def dissect(network: Network, report: Callable[[float], None]) -> tuple[Nodes, list[Split]]:
    """An order of the nodes in which every piece is a run, and the splits, parents first."""
    largest = max(1, min(_LARGEST_CELL, network.nodes // _FEWEST_CELLS))
    order = np.arange(network.nodes, dtype=np.int32)
    splits = []
    pending = [(0, network)]
    while pending:
        low, piece = pending.pop()
        run = order[low : low + piece.nodes]
        if piece.nodes <= largest:
            # Neighbours get near numbers, which compress well.
            run[:] = run[piece.visit(0).order]
            report(low + piece.nodes)
            continue
        side = _halve(piece)
        run[:] = np.concatenate([run[side], run[~side]])
        splits.append(Split(low, low + int(side.sum()), low + piece.nodes))
        pending += [(splits[-1].middle, _within(piece, ~side)), (low, _within(piece, side))]
    return order, splits


def _within(network: Network, kept: NDArray[np.bool_]) -> Network:
    numbers = kept.cumsum() - 1
    edges = kept[network.tail] & kept[network.head] & (network.tail < network.head)
    return Network(int(kept.sum()), numbers[network.tail[edges]], numbers[network.head[edges]])


def _halve(network: Network) -> NDArray[np.bool_]:
    """Try the smallest cut between the outer quarters along a few directions."""
    quarter = max(1, network.nodes // 4)
    best, best_cost = None, float("inf")
    for attempt in range(_DIRECTIONS):
        line = _line_up(network, attempt * network.nodes // _DIRECTIONS, widest=attempt == 0)
        most = int(min(MAX_CUT, best_cost * network.nodes / 2))
        if found := network.cut(line[:quarter], line[-quarter:], most):
            size, side = found
            cost = (size + 1) / int(min(side.sum(), (~side).sum()))
            if cost < best_cost:
                best, best_cost = side, cost
    if best is None:
        raise UsageError(
            f"the graph cannot be halved by cutting {MAX_CUT:,} edges",
            hint="Routing needs a network that is nearly flat, as roads are.",
        )
    return best


def _line_up(network: Network, start: int, *, widest: bool) -> Nodes:
    """The nodes from one end of a component to the other, then the other components.

    Hop counts stand in for coordinates, which not every file has.
    """
    near = network.visit(start)
    if widest:
        near = network.visit(int(near.order[near.reached - 1]))
    far = network.visit(int(near.order[near.reached - 1]))
    component = near.order[: near.reached]
    along = np.argsort((near.hops - far.hops)[component], kind="stable")
    return np.concatenate([component[along], near.order[near.reached :]])
