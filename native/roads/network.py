"""An undirected graph, checked once so that the C can trust it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushkit.native._core import ffi, lib

MAX_DEGREE = 255
MAX_WEIGHT = (1 << 32) - 1
CLOSED = -1

Nodes = NDArray[np.int32]
Weights = NDArray[np.int64]


def _pointers(*arrays: NDArray[Any]) -> list[Any]:
    return [ffi.from_buffer(f"{array.dtype.name}_t[]", array) for array in arrays]


class Visit(NamedTuple):
    order: Nodes
    hops: Nodes
    reached: int


class Tree(NamedTuple):
    """Shortest paths from one node. Nodes count from `low`, and -1 means none."""

    low: int
    distance: Weights
    parent: Nodes


class Network:
    """Each edge as two arcs, sorted by tail and then head."""

    def __init__(self, nodes: int, one_end: NDArray[Any], other_end: NDArray[Any]) -> None:
        """Loops and repeated edges are dropped."""
        ends = np.array([one_end, other_end], np.int64)
        if not 0 < nodes < 1 << 30 or ends.size >= 1 << 30:
            raise ValueError("the network is empty or too large")
        if ends.min(initial=0) < 0 or ends.max(initial=0) >= nodes:
            raise ValueError("an edge names a node that does not exist")
        ends = ends[:, ends[0] != ends[1]]
        self.nodes = nodes
        arcs = np.sort((ends * nodes + ends[::-1]).ravel())
        self._arcs = arcs[np.diff(arcs, prepend=-1) != 0]
        self.tail: Nodes = (self._arcs // nodes).astype(np.int32)
        self.head: Nodes = (self._arcs % nodes).astype(np.int32)
        self.first: Nodes = np.searchsorted(self.tail, np.arange(nodes + 1)).astype(np.int32)
        self.twin: Nodes = np.argsort(self.head, kind="stable").astype(np.int32)
        self._buffers = _pointers(self.first, self.head)
        self._roads = ffi.new("hk_roads *", (*self._buffers, nodes))

    def arcs_between(self, tails: NDArray[Any], heads: NDArray[Any]) -> NDArray[np.intp]:
        wanted: NDArray[np.int64] = tails.astype(np.int64) * self.nodes + heads
        return np.searchsorted(self._arcs, wanted)

    def arcs_of(self, low: int, high: int) -> slice:
        return slice(int(self.first[low]), int(self.first[high]))

    def visit(self, start: int) -> Visit:
        if not 0 <= start < self.nodes:
            raise ValueError("there is no such node")
        order, hops = np.empty((2, self.nodes), np.int32)
        reached = lib.hk_roads_visit(self._roads, start, *_pointers(order, hops))
        return Visit(order, hops, reached)

    def cut(self, sources: Nodes, sinks: Nodes, most: int) -> tuple[int, NDArray[np.bool_]] | None:
        """The size of the smallest cut between two sets, and who is on the side of `sources`."""
        role = np.zeros(self.nodes, np.uint8)
        role[sources], role[sinks] = 1, 2
        flow = np.zeros(len(self.head), np.int8)
        queue, via = np.empty((2, self.nodes), np.int32)
        given, scratch = _pointers(self.twin, role), _pointers(flow, queue, via)
        size = lib.hk_roads_cut(self._roads, *given, most, *scratch)
        return None if size < 0 else (size, via >= 0)

    def search(self, low: int, high: int, weights: Weights, source: int) -> Tree:
        """Search among the nodes from `low` up to `high`, whose arcs have `weights`."""
        if not 0 <= low <= source < high <= self.nodes:
            raise ValueError("the source is outside the nodes to search")
        if weights.dtype != np.int64 or weights.shape != (self.first[high] - self.first[low],):
            raise ValueError("expected a weight for each arc")
        if weights.max(initial=0) > MAX_WEIGHT:
            raise ValueError("a weight is too large")
        tree = Tree(low, np.empty(high - low, np.int64), np.empty(high - low, np.int32))
        results = _pointers(tree.distance, tree.parent, np.empty(2 * (high - low), np.int32))
        lib.hk_roads_search(self._roads, low, high, *_pointers(weights), source - low, *results)
        return tree

    def turns(self, tree: Tree, ends: Nodes) -> bytes:
        """A byte a node: on the paths to `ends`, which arc leads to its parent, from 1; else 0."""
        places = (ends - tree.low).astype(np.int32)
        turns = np.zeros(len(tree.parent), np.uint8)
        if places.min(initial=0) < 0 or places.max(initial=0) >= len(turns):
            raise ValueError("an end is outside the tree")
        given = _pointers(tree.parent, places)
        lib.hk_roads_turns(self._roads, tree.low, *given, len(places), *_pointers(turns))
        return turns.tobytes()
