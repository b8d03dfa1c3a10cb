"""A road network as it is read from a file."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hushkit.splinter.apps.backdrop import Layer

MAX_NODES = 4_000_000
_EARTH_RADIUS = 6_371_009

Numbers = NDArray[np.int64]


@dataclass
class Graph:
    """Directed arcs between nodes that count from 0."""

    nodes: int
    tails: Numbers
    heads: Numbers
    weights: Numbers
    # A row of x and y for each node: millionths of a degree if they lie within the globe's bounds.
    positions: Numbers | None = None
    # Weights are tenths of a second, and nodes have no numbers that a user would know.
    timed: bool = False
    generated: str = ""
    backdrop: list[Layer] = field(default_factory=list)


def metres_between(one: Numbers, other: Numbers) -> NDArray[np.float64]:
    """Great-circle distances between rows of positions on the globe."""
    a, b = np.radians(one / 1e6), np.radians(other / 1e6)
    across, up = (np.sin((b - a) / 2) ** 2).T
    haversine = up + np.cos(a[:, 1]) * np.cos(b[:, 1]) * across
    metres: NDArray[np.float64] = 2 * _EARTH_RADIUS * np.arcsin(np.sqrt(haversine.clip(0, 1)))
    return metres
