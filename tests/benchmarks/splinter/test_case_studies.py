"""Rounds and bytes for the queries of Figure 3-7, counted on the wire with HTTP's headers."""

from contextlib import ExitStack

import pytest

from hushkit import splinter
from hushkit.common.net.address import Address
from hushkit.common.net.relay import Relay
from tests.benchmarks.splinter import datasets

CATEGORIES = [f"category {number}" for number in range(6)]
# The paper's rounds, then its kilobytes for each provider: with two, and with three.
QUERIES = {
    "restaurants Q1": (
        "SELECT count(*) FROM restaurants WHERE category = ?",
        CATEGORIES[:1],
        (1, 2.78, 28),
    ),
    "restaurants Q2": (
        "SELECT TOP 10 restaurant FROM restaurants WHERE category = ? "
        "AND (hex2mi = ? OR hex2mi = ? OR hex2mi = ?) ORDER BY stars",
        [CATEGORIES[0], 1, 2, 3],
        (1, 23.5, 1900.21),
    ),
    "restaurants Q3": (
        "SELECT restaurant, max(stars) FROM restaurants WHERE "
        + " OR ".join(["category = ?"] * 6)
        + " GROUP BY category",
        CATEGORIES,
        (11, 244.7, 1276),
    ),
    "flights Q1": (datasets.FLIGHT_AVERAGE, [3, 1, 2], (1, 8.56, 460)),
    "flights Q2": (datasets.FLIGHT_CHEAPEST, [1, 2], (1, 3.55, 20.13)),
}


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figure")
    with datasets.providers([datasets.flights(folder), datasets.restaurants(folder)], 3) as served:
        yield served[1]


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("name", QUERIES)
def test_traffic(bench, urls, name, count):
    sql, parameters, (rounds, *kilobytes) = QUERIES[name]
    with ExitStack() as stack:
        targets = [Address.parse(url.removeprefix("http://")) for url in urls[:count]]
        relays = [stack.enter_context(Relay(target, record=True)) for target in targets]
        database = stack.enter_context(splinter.connect([f"http://{r.address}" for r in relays]))
        catalogue = database.execute(sql, parameters).stats.catalogue_bytes
        for relay in relays:
            relay.segments.clear()
        result = database.execute(sql, parameters)
        most = max(sum(len(segment.data) for segment in relay.segments) for relay in relays)
    assert result.fetchall()
    label, limit = f"splinter {name}, {count} providers", kilobytes[count - 2]
    bench.record(f"{label}, rounds", result.stats.rounds, "rounds", at_most=rounds, quoted=rounds)
    bench.record(
        f"{label}, bytes", most / 1000, "kB", at_most=limit, quoted=limit, catalogue_bytes=catalogue
    )
