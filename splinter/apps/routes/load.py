"""Make the routing tables from a file of either kind."""

from importlib import resources
from pathlib import Path

import duckdb

from hushkit.common.console.messages import warn
from hushkit.common.errors import UsageError
from hushkit.splinter.apps import osm
from hushkit.splinter.apps.routes.dimacs import read_dimacs
from hushkit.splinter.apps.routes.prepare import prepare
from hushkit.splinter.apps.routes.streets import read_streets
from hushkit.splinter.apps.tables import Source


def load(
    database: duckdb.DuckDBPyConnection,
    path: Path | None,
    coordinates: Path | None = None,
    seed: int = 0,
    credit: str | None = None,
) -> None:
    if path is not None and not osm.is_pbf(path):
        graph = read_dimacs(path, coordinates=coordinates, seed=seed)
        if graph.generated:
            warn(f"{path} has no weights. {graph.generated}")
        source = Source(path.name, credit or "", graph.generated)
    elif coordinates is not None:
        raise UsageError("--coordinates applies only to a DIMACS graph")
    else:
        with resources.as_file(osm.SAMPLE) as sample:
            graph = read_streets(path or sample)
        source = Source(path.name if path else osm.SAMPLE_TITLE, credit or osm.CREDIT)
    prepare(database, graph, source)
