"""DIMACS and PACE graphs: an accepted one has the arcs that a plain reading finds."""

import io
import tempfile
from pathlib import Path

from hushkit import UsageError
from hushkit.splinter.apps.routes.dimacs import read_dimacs

PARTING = b"=="


def seeds():
    """A graph, and perhaps its coordinates."""
    graph = b"c a town\np sp 3 3\na 1 2 7\r\na 2 3 4294967295\n\na 3 1 0\n"
    return [graph, graph + b"==p aux sp co 3\nv 1 0 0\nv 3 -5 9\nv 2 1 1\n", b"p tw 4 2\n1 2\n4 2"]


def check(data):
    text, parted, positions = data.partition(PARTING)
    with tempfile.TemporaryDirectory() as folder:
        path, coordinates = Path(folder, "graph.gr"), Path(folder, "graph.co")
        path.write_bytes(text)
        coordinates.write_bytes(positions)
        try:
            graph = read_dimacs(path, coordinates=coordinates if parted else None)
        except UsageError as error:
            assert ", line " in error.message
            return
    lines = io.StringIO(text.decode("utf-8-sig", "replace"), None)
    header, *arcs = [words for line in lines if (words := line.split()) and words[0][0] != "c"]
    found = list(zip(graph.tails + 1, graph.heads + 1, graph.weights, strict=True))
    if header[1] == "sp":
        assert found == [tuple(map(int, words[1:])) for words in arcs]
    else:
        edges = [tuple(map(int, words)) for words in arcs]
        assert [arc[:2] for arc in found] == edges + [edge[::-1] for edge in edges]
    assert all(1 <= node <= graph.nodes for arc in found for node in arc[:2])
    assert not parted or graph.positions.shape == (graph.nodes, 2)
