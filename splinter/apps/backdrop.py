"""The map under a page's results. It is the same for everyone, so it reveals no location."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hushkit.splinter.apps import osm

MAX_POINTS = 400_000
_MAIN_ROADS = {"motorway", "trunk", "primary", "secondary"}
_STREETS = {"tertiary", "unclassified", "residential", "living_street", "road"}
_PATHS = {"footway", "cycleway", "path", "pedestrian", "service", "steps", "track"}
_GREEN = {"park", "garden", "grass", "forest", "wood", "scrub", "meadow", "cemetery"}
# When a map has too many points, the last kinds go first.
KINDS = ("main", "coast", "water", "street", "green", "rail", "building", "path")


class Layer(msgspec.Struct, frozen=True):
    """Each shape is x, y, x, y…: its first point, then steps."""

    kind: str
    shapes: list[list[int]]


def shape(points: Iterable[osm.Point]) -> list[int]:
    steps: list[int] = np.diff(np.array(list(points)), axis=0, prepend=0).ravel().tolist()
    return steps


def read_backdrop(path: Path, kinds: Collection[str] = KINDS) -> list[Layer]:
    shapes = defaultdict[str, list[list[int]]](list)
    sizes = Counter[str]()
    keys = ("highway", "railway", "natural", "leisure", "landuse", "building")
    for item in osm.tagged(path, *keys, areas=True):
        kind = area_kind(item.tags) if item.is_area() else item.is_way() and line_kind(item.tags)
        if not kind or kind not in kinds or sizes[kind] > MAX_POINTS:
            continue
        for outline in _outlines(item):
            for stretch in osm.stretches(outline):
                shapes[kind].append(shape(point for _, point in stretch))
                sizes[kind] += len(stretch)
    layers, room = [], MAX_POINTS
    for kind in KINDS:
        if 0 < sizes[kind] <= room:
            layers.append(Layer(kind, shapes[kind]))
            room -= sizes[kind]
    return layers


def _outlines(item: Any) -> list[Any]:
    if item.is_way():
        return [item.nodes]
    return [ring for outer in item.outer_rings() for ring in (outer, *item.inner_rings(outer))]


def area_kind(tags: Any) -> str | None:
    if "building" in tags:
        return "building"
    uses = {tags.get(key) for key in ("natural", "leisure", "landuse")}
    return "water" if uses & {"water", "basin", "reservoir"} else "green" if uses & _GREEN else None


def line_kind(tags: Any) -> str | None:
    road = tags.get("highway", "").removesuffix("_link")
    if road in _MAIN_ROADS or road in _STREETS:
        return "main" if road in _MAIN_ROADS else "street"
    if tags.get("tunnel", "no") != "no":
        return None
    if tags.get("natural") == "coastline":
        return "coast"
    return "path" if road in _PATHS else "rail" if tags.get("railway") == "rail" else None
