"""The roads that a car may use in an OpenStreetMap file, weighted by the time to drive them."""

import re
from array import array
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from hushkit.common.errors import UsageError
from hushkit.splinter.apps import osm
from hushkit.splinter.apps.backdrop import read_backdrop
from hushkit.splinter.apps.routes.graph import MAX_NODES, Graph, metres_between

# In km/h, for a road with no posted limit.
_SPEEDS = {
    "motorway": 100,
    "trunk": 80,
    "primary": 50,
    "secondary": 50,
    "tertiary": 40,
    "unclassified": 30,
    "residential": 30,
    "road": 30,
    "service": 15,
    "living_street": 10,
}
_KILOMETRES_IN_A_MILE = 1.609344
_ACCESS_KEYS = ("motorcar", "motor_vehicle", "vehicle", "access")  # the most specific first
_BARRED = {"no", "private", "agricultural", "forestry", "delivery", "emergency", "psv", "bus"}
_LIMIT = re.compile(r"([1-9]\d{0,2}(?:\.\d+)?) *(mph|km/h)?")


def _speed(tags: Any) -> float | None:
    usual = _SPEEDS.get(tags.get("highway", "").removesuffix("_link"))
    access = next((tags[key] for key in _ACCESS_KEYS if key in tags), "yes")
    if usual is None or access in _BARRED or tags.get("area") == "yes":
        return None
    if posted := _LIMIT.fullmatch(tags.get("maxspeed", "")):
        return float(posted[1]) * (_KILOMETRES_IN_A_MILE if posted[2] == "mph" else 1)
    return usual


def _directions(tags: Any) -> tuple[bool, bool]:
    """Whether a car may drive along the way, and against it."""
    implied = tags.get("junction") in ("roundabout", "circular") or tags["highway"] == "motorway"
    match tags.get("oneway", "yes" if implied else "no"):
        case "yes" | "true" | "1":
            return True, False
        case "-1" | "reverse":
            return False, True
        case "reversible":  # it changes with the time of day
            return False, False
    return True, True


def read_streets(path: Path) -> Graph:
    with osm.reading(path):
        return _read(path)


def _read(path: Path) -> Graph:
    numbers: dict[int, int] = {}
    points, ends, speeds = array("q"), array("q"), array("d")
    for way in osm.tagged(path, "highway"):
        if not way.is_way() or (speed := _speed(way.tags)) is None:
            continue
        along, against = _directions(way.tags)
        for stretch in osm.stretches(way.nodes):
            if len(stretch) < 2 or not (along or against):
                continue
            for node, point in stretch:
                if node not in numbers:
                    numbers[node] = len(numbers)
                    points.extend(point)
            for one, other in pairwise(numbers[node] for node, _ in stretch):
                ends.extend((one, other) * along + (other, one) * against)
                speeds.extend([speed] * (along + against))
        if len(numbers) > MAX_NODES:
            raise UsageError(
                f"{path}: its roads have more than {MAX_NODES:,} nodes",
                hint="Cut out a smaller area, for example with `osmium extract`.",
            )
    if not speeds:
        raise UsageError(f"{path}: no way in it has a `highway` tag that cars may use")
    positions = np.array(points, np.int64).reshape(-1, 2)
    tails, heads = np.array(ends, np.int64).reshape(-1, 2).T
    metres = metres_between(positions[tails], positions[heads])
    tenths = np.maximum(1, np.rint(36 * metres / np.array(speeds))).astype(np.int64)
    backdrop = read_backdrop(path, ("main", "coast", "water", "green", "rail", "building"))
    return Graph(len(numbers), tails, heads, tenths, positions, timed=True, backdrop=backdrop)
