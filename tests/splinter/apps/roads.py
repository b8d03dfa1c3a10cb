"""Generated road networks, and a plain Dijkstra to judge routes by."""

import heapq
import random
from collections import defaultdict
from itertools import pairwise

import numpy as np


def generated_town(side, seed, *, missing=0.2, one_way=0.15, weights=(1, 1000)):
    """Arcs (from, to, weight) of a grid with gaps, in shuffled numbers from 1; and positions."""
    rng = random.Random(seed)
    numbers = np.array(rng.sample(range(1, side * side + 1), side * side)).reshape(side, side)
    arcs = []
    for line in [*numbers.tolist(), *numbers.T.tolist()]:
        for edge in pairwise(line):
            if rng.random() >= missing:
                ways = rng.sample([edge, edge[::-1]], 1 if rng.random() < one_way else 2)
                arcs += [(*way, rng.randint(*weights)) for way in ways]
    return arcs, {int(node): (100 * x, 100 * y) for (x, y), node in np.ndenumerate(numbers)}


def write_dimacs(path, nodes, arcs):
    lines = ["c generated", f"p sp {nodes} {len(arcs)}", *("a {} {} {}".format(*a) for a in arcs)]
    path.write_text("\n".join(lines) + "\n")
    return path


def write_coordinates(path, positions):
    lines = [f"v {node} {x} {y}\n" for node, (x, y) in positions.items()]
    path.write_text(f"p aux sp co {len(lines)}\n{''.join(lines)}")
    return path


class Oracle:
    def __init__(self, arcs):
        self.out = defaultdict(dict)
        for tail, head, weight in arcs:
            self.out[tail][head] = min(weight, self.out[tail].get(head, weight))

    def distances(self, start):
        settled, waiting = {}, [(0, start)]
        while waiting:
            distance, node = heapq.heappop(waiting)
            if node not in settled:
                settled[node] = distance
                for head, weight in self.out[node].items():
                    if head not in settled:
                        heapq.heappush(waiting, (distance + weight, head))
        return settled

    def check(self, start, end, answer, distances=None):
        """The distance is Dijkstra's, and the path is a real one of just that length."""
        expected, path = (distances or self.distances(start)).get(end), answer["path"]
        assert answer["distance"] == expected, (start, end)
        if expected is None:
            assert path == []
        else:
            assert (path[0], path[-1], len(set(path))) == (start, end, len(path))
            assert sum(self.out[tail][head] for tail, head in pairwise(path)) == expected
