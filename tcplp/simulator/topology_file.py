"""Read a topology from TOML."""

import math
import tomllib
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from hushkit.common import text
from hushkit.common.errors import UsageError
from hushkit.common.host.files import read_limited
from hushkit.tcplp.simulator.topology import MAX_NODES, Link, Node, Role, Topology

VERSION = 1
MAX_BYTES = 1 << 20

T = TypeVar("T")
_Loss = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Distance = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
_Coordinate = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]
_Ends = tuple[str | int, str | int]
"""A node named by a number needs no quotes as a key, so it gets none in a link either."""


class _Node(msgspec.Struct, forbid_unknown_fields=True):
    role: Role = "router"
    at: Annotated[list[_Coordinate], msgspec.Meta(min_length=2, max_length=3)] | None = None
    source: bool | None = None


class _Link(msgspec.Struct, forbid_unknown_fields=True):
    between: _Ends
    loss: _Loss | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    nodes: Annotated[dict[str, object], msgspec.Meta(max_length=MAX_NODES)]
    version: int = VERSION
    links: list[_Ends | _Link] = []
    range: _Distance | None = None
    interference_range: _Distance | None = None
    loss: _Loss = 0.0


def read_topology(path: str | PathLike[str]) -> Topology:
    content = read_limited(Path(path), MAX_BYTES)
    try:
        return parse_topology(content)
    except UsageError as error:
        raise UsageError(f"{path}: {error.message}", hint=error.hint) from None


def parse_topology(content: bytes) -> Topology:
    try:
        # Text that was copied from a page has no-break spaces.
        document = tomllib.loads("\n".join(text.decode(content).replace("\xa0", " ").splitlines()))
    except (ValueError, RecursionError) as error:
        hint = "A topology is TOML; `hushkit tcplp topology` prints one to start from."
        raise UsageError(str(error), hint=hint) from None
    if str(version := document.get("version", VERSION)) != str(VERSION):
        raise UsageError(f"it is of version {version!r}, and this release reads version {VERSION}")
    file = _typed(document, _File, "")
    for key in _File.__struct_fields__:
        if not isinstance(file.nodes.get(key, {}), dict):
            raise UsageError(f"`{key}` must stand above [nodes], or TOML takes it for a node")
    nodes = {name: _typed(node, _Node, f"node {name!r}: ") for name, node in file.nodes.items()}
    return Topology(
        [Node(name, node.role, node.source) for name, node in nodes.items()],
        [*_links_by_distance(file, nodes), *_listed_links(file)],
    )


def _typed(value: object, kind: type[T], where: str) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        hint = (
            "Above [nodes] go version, links, range, interference_range and loss (0 to 1). "
            "A node has role (border, router or leaf), at and source."
        )
        raise UsageError(where + str(error).replace("`$.", "`"), hint=hint) from None


def _listed_links(file: _File) -> list[Link]:
    links: dict[frozenset[str], Link] = {}
    for entry in file.links:
        given = entry if isinstance(entry, _Link) else _Link(entry)
        one, other = map(str, given.between)
        link = Link(one, other, file.loss if given.loss is None else given.loss)
        if links.setdefault(frozenset((one, other)), link).loss != link.loss:
            raise UsageError(f"the link between {link.one!r} and {link.other!r} has two losses")
    return list(links.values())


def _links_by_distance(file: _File, nodes: dict[str, _Node]) -> list[Link]:
    places = {name: [*node.at, 0.0][:3] for name, node in nodes.items() if node.at}
    if file.range is None:
        if places or file.interference_range:
            raise UsageError("`at` and `interference_range` need `range`, how far a radio reaches")
        return []
    if unplaced := [name for name in nodes if name not in places]:
        raise UsageError(f"with `range`, every node needs `at = [x, y]`; {unplaced[0]!r} has none")
    reach = file.interference_range or file.range
    if reach < file.range:
        raise UsageError("`interference_range` cannot be less than `range`")
    # Rounded, since in binary 36.6 - 24.4 is more than 12.2.
    return [
        Link(one, other, file.loss if distance <= file.range else 1.0)
        for one, other in combinations(places, 2)
        if (distance := round(math.dist(places[one], places[other]), 9)) <= reach
    ]
