"""OpenStreetMap files: an accepted one gives a graph that routing can use."""

import tempfile
from pathlib import Path

import osmium
from osmium.osm.mutable import Node, Way

from hushkit import UsageError
from hushkit.native.roads.network import MAX_WEIGHT
from hushkit.splinter.apps.routes.streets import read_streets

TAGS = [
    {"highway": "primary", "maxspeed": "30 mph", "oneway": "-1"},
    {"highway": "motorway_link", "junction": "roundabout", "access": "yes"},
    {"building": "yes"},
]


def seeds():
    """Uncompressed, so that changes reach the contents."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "seed.pbf")
        with osmium.SimpleWriter(osmium.io.File(str(path), "pbf,pbf_compression=none")) as writer:
            for number in range(1, 5):
                writer.add_node(Node(id=number, location=(24 + number / 99, 60 + number % 2 / 99)))
            for number, tags in enumerate(TAGS, 1):
                writer.add_way(Way(id=number, nodes=[1, 2, number + 1, 4, 1], tags=tags))
        return [path.read_bytes()]


def check(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "map.pbf")
        path.write_bytes(data)
        try:
            graph = read_streets(path)
        except UsageError as error:
            assert "map.pbf" in error.message
            return
    assert graph.positions.shape == (graph.nodes, 2)
    assert (abs(graph.positions) <= (180e6, 90e6)).all()
    assert all(((ends >= 0) & (ends < graph.nodes)).all() for ends in (graph.tails, graph.heads))
    assert ((graph.weights >= 1) & (graph.weights <= MAX_WEIGHT)).all()
