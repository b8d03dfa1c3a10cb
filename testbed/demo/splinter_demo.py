"""Providers in three containers answer a query; so does one that is spread over a cluster."""

from pathlib import Path

from hushkit import splinter
from hushkit.demo.narration import check, heading
from hushkit.demo.splinter_demo import QUERY, ROUTE, ask_about_a_route, unpack_flights
from testbed.demo.calls import url_of
from testbed.layout import AUTHORITY, FLIGHTS_TABLE


def _connect(*numbers: int) -> splinter.Connection:
    providers = [url_of(f"provider-{number}") for number in numbers]
    return splinter.connect(providers, tls_ca=AUTHORITY, check_answers=True)


def run(scratch: Path) -> None:
    heading("Splinter: a private query to three providers")
    with _connect(1, 2, 3) as database:
        ask_about_a_route(database, FLIGHTS_TABLE, unpack_flights(scratch))


def run_on_cluster(scratch: Path) -> None:
    heading("Splinter: one provider on a machine, and one on a cluster")
    with _connect(1, 4) as database:
        spread = ask_about_a_route(database, FLIGHTS_TABLE, unpack_flights(scratch)).stats
    with _connect(1, 2) as database:
        alone = database.execute(QUERY.format(table=FLIGHTS_TABLE), ROUTE).stats
    check(
        (spread.bytes_sent, spread.bytes_received) == (alone.bytes_sent, alone.bytes_received),
        "the traffic is the same as without the cluster",
    )
