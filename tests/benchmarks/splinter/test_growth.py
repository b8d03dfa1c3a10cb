"""Time and memory at ten times the size, against what n log n allows."""

import math
import statistics
import time
from functools import partial

import pytest

from hushkit import splinter
from tests.benchmarks.splinter import datasets

KEY_QUERIES = {
    "equality": ("SELECT sum(amount) FROM keys WHERE id = ?", [7919]),
    "range sum": ("SELECT sum(amount) FROM keys WHERE id BETWEEN ? AND ?", [10**6, 10**9]),
    "range max": ("SELECT max(amount) FROM keys WHERE id BETWEEN ? AND ?", [10**6, 10**9]),
}
FLIGHT_QUERIES = {
    "average": (datasets.FLIGHT_AVERAGE, [3, 1, 2]),
    "cheapest": (datasets.FLIGHT_CHEAPEST, [1, 2]),
}


def measure_once(bench, path, queries):
    figures, started = {}, time.perf_counter()
    with datasets.providers([path], 2, "--threads=1") as (children, urls):
        figures["load, s"] = time.perf_counter() - started
        with (
            datasets.watching_memory(children[0].process.pid) as sizes,
            splinter.connect(urls) as database,
        ):
            for name, query in queries.items():
                run = partial(database.execute, *query)
                figures[f"{name} first, s"] = bench.time(run, repeats=1, warm_up=0).best
                figures[f"{name} cached, ms"] = 1000 * bench.time(run, repeats=9).median
                result = run()
                assert result.fetchall()[0][0] is not None
                stats = result.stats
                figures[f"{name} bytes"] = stats.bytes_sent[0] + stats.bytes_received[0]
    return figures | {"peak memory, MiB": max(sizes) / 2**20}


def measure(bench, path, queries, starts):
    """Medians over several starts of the providers."""
    runs = [measure_once(bench, path, queries) for _ in range(starts)]
    return {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}


@pytest.mark.parametrize(
    ("name", "make", "size", "queries"),
    [
        pytest.param("rows", datasets.flights, 6_100_000, FLIGHT_QUERIES, marks=pytest.mark.full),
        ("keys", datasets.distinct_keys, 10**6, KEY_QUERIES),
    ],
    ids=["rows", "keys"],
)
def test_growth(bench, tmp_path, name, make, size, queries):
    small = measure(bench, make(tmp_path, size), queries, 3)
    large = measure(bench, make(tmp_path, 10 * size), queries, 3 if bench.full else 1)
    allowed = 10 * math.log(10 * size) / math.log(size)
    for figure in small:
        bench.record(
            f"splinter {size:,} to {10 * size:,} {name}: {figure}",
            large[figure] / small[figure],
            "x",
            at_most=round(allowed, 2),
            small=round(small[figure], 3),
            large=round(large[figure], 3),
        )
