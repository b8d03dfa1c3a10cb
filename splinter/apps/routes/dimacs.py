"""Read the graphs and coordinates of the 9th DIMACS challenge, and PACE's unweighted graphs."""

import hashlib
from array import array
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from hushkit.common.errors import UsageError
from hushkit.native.roads.network import MAX_WEIGHT
from hushkit.splinter.apps.inputs import unpacked
from hushkit.splinter.apps.routes.graph import MAX_NODES, Graph, Numbers

MAX_LINE = 1 << 16
_HEAVIEST_GENERATED = 1000
_FARTHEST = 1 << 40
_HEADERS = "'p sp NODES ARCS' or 'p tw NODES EDGES'"


class _Lines:
    """The words of each line that is no comment, and errors that name the line."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._number = 0

    def __iter__(self) -> Iterator[list[str]]:
        with unpacked(self._path) as plain, plain.open(encoding="utf-8-sig", errors="replace") as f:
            for self._number, line in enumerate(iter(partial(f.readline, MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE:
                    raise self.error(f"a line has at most {MAX_LINE:,} characters")
                words = line.split()
                if words and not words[0].startswith("c"):
                    yield words

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self._path}, line {max(self._number, 1)}: {problem}")

    def integer(self, word: str, meaning: str, low: int, high: int) -> int:
        try:
            # int() also takes 1_0, and the digits of other scripts.
            if word.isascii() and "_" not in word and low <= (value := int(word)) <= high:
                return value
        except ValueError:
            pass
        raise self.error(f"{meaning} is {word[:40]!r}, not a whole number from {low} to {high}")


def read_dimacs(path: Path, *, coordinates: Path | None = None, seed: int = 0) -> Graph:
    lines = _Lines(path)
    rest = iter(lines)
    header = next(rest, [])
    if len(header) != 4 or header[:2] not in (["p", "sp"], ["p", "tw"]):
        raise lines.error(f"expected an OpenStreetMap PBF file, or a DIMACS header: {_HEADERS}")
    weighted = header[1] == "sp"
    nodes = lines.integer(header[2], "the count of nodes", 1, MAX_NODES)
    promised = lines.integer(header[3], "the count of arcs", 0, 16 * MAX_NODES)
    ends, weights = array("q"), array("q")
    for words in rest:
        if weighted:
            if len(words) != 4 or words.pop(0) != "a":
                raise lines.error("expected an arc: 'a FROM TO WEIGHT'")
            weights.append(lines.integer(words.pop(), "the weight", 0, MAX_WEIGHT))
        elif len(words) != 2:
            raise lines.error("expected an edge: two node numbers")
        ends.extend([lines.integer(word, "a node", 1, nodes) - 1 for word in words])
        if len(ends) > 2 * promised:
            raise lines.error(f"there are more arcs than the header's {promised}")
    if len(ends) < 2 * promised:
        raise lines.error(f"the file ends after {len(ends) // 2} of the header's {promised} arcs")
    tails, heads = np.array(ends, np.int64).reshape(-1, 2).T
    graph = Graph(nodes, tails, heads, np.array(weights, np.int64))
    if not weighted:
        graph.tails, graph.heads = np.append(tails, heads), np.append(heads, tails)
        graph.weights = np.tile(seeded_weights(promised, seed), 2)
        graph.generated = f"The weights are generated, from seed {seed}."
    if coordinates is not None:
        graph.positions = _read_coordinates(coordinates, nodes)
    return graph


def seeded_weights(count: int, seed: int) -> Numbers:
    """Unlike numpy's generators, a hash gives the same numbers in every release."""
    stream = hashlib.shake_128(f"hushkit weights {seed}".encode()).digest(4 * count)
    return np.frombuffer(stream, "<u4").astype(np.int64) % _HEAVIEST_GENERATED + 1


def _read_coordinates(path: Path, nodes: int) -> Numbers:
    lines = _Lines(path)
    positions = np.zeros((nodes, 2), np.int64)
    seen = np.zeros(nodes, bool)
    for words in lines:
        if words[:2] == ["p", "aux"]:
            continue
        if len(words) != 4 or words[0] != "v":
            raise lines.error("expected a position: 'v NODE X Y'")
        node = lines.integer(words[1], "the node", 1, nodes) - 1
        if seen[node]:
            raise lines.error(f"node {node + 1} has a position already")
        seen[node] = True
        positions[node] = [
            lines.integer(w, "a coordinate", -_FARTHEST, _FARTHEST) for w in words[2:]
        ]
    if not seen.all():
        raise lines.error(f"the file ends with no position for node {seen.argmin() + 1}")
    return positions
