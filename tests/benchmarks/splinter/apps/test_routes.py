"""Routing on a map the size of New York, through the real command and two real providers.

HUSHKIT_ROADS names a DIMACS graph, such as USA-road-t.NY.gr.gz. Without it a graph is generated.
"""

import random
import statistics
import sys
import time

import pytest

from hushkit.splinter.apps.routes.dimacs import read_dimacs
from tests.splinter.apps.roads import Oracle
from tests.splinter.apps.running import application, traffic

STARTS, ENDS = 10, 100


@pytest.mark.full
def test_routes(bench, roads):
    seconds, usage, graph = roads.seconds, roads.usage, read_dimacs(roads.graph)
    details = {"graph": roads.graph.name, "nodes": graph.nodes}
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    processor = round(usage.ru_utime + usage.ru_stime, 1)
    bench.record("routes: preprocessing", seconds, "s", at_most=600, cpu=processor, **details)
    bench.record("routes: preprocessing's memory", peak / 1e9, "GB", at_most=4, **details)

    columns = (graph.tails + 1, graph.heads + 1, graph.weights)
    oracle, rng = Oracle(zip(*(c.tolist() for c in columns), strict=True)), random.Random(1)
    times, records = [], []
    with application("routes", roads.tables[0].parent) as site:
        for start in rng.sample(range(1, graph.nodes + 1), STARTS):
            distances = oracle.distances(start)
            for end in rng.sample(range(1, graph.nodes + 1), ENDS):
                started = time.perf_counter()
                reply = site.search(start=start, end=end)
                times.append(1000 * (time.perf_counter() - started))
                oracle.check(start, end, reply["answer"], distances)
                records.append(traffic(reply))
        [plan] = site.start["exchanges"]
    assert all(record == records[0] for record in records)
    bench.record("routes: median route", statistics.median(times), "ms", at_most=400, quoted=1200)
    bench.record("routes: slowest route", max(times), "ms", at_most=400, routes=len(times))
    bench.record(
        "routes: rounds", sum(each["rounds"] for each in records[0]), "", at_most=4, quoted=2
    )
    for name, quoted in [("sent", 12.5), ("received", 31)]:
        size = sum(each[name][0] for each in records[0]) / 1000
        bench.record(f"routes: {name}, each provider", size, "kB", quoted=quoted)
    bench.record("routes: street plan, once", plan["received"][0] / 1000, "kB")
