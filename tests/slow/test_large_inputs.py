"""Ten times the usual input, under default settings, against an oracle.

Veil's and Riverbed's turns are among their own slow tests.
"""

import csv
import os
import random

import duckdb
import pytest

from hushkit import ghostor, jedi, splinter, tcplp
from tests.ghostor.harness import tree_of
from tests.jedi.harness import Network, Site
from tests.mage.test_match import match
from tests.splinter.oracle import assert_same
from tests.splinter.sales import QUERIES, SALES, SHOPS


def test_splinter_serves_ten_million_rows_of_csv(tmp_path):
    tables = {name: tmp_path / f"{name}.csv" for name in ("sales", "shops")}
    plain = duckdb.connect()
    plain.execute("CREATE TABLE sales AS " + SALES.format(note="'n'", start=0, stop=10**7))
    plain.execute("CREATE TABLE shops AS " + SHOPS)
    for name, path in tables.items():
        plain.table(name).write_csv(str(path))
    with splinter.local(tables) as db:
        for sql, sets in QUERIES.items():
            for values in sets:
                expected = plain.execute(sql, values).fetchall()
                assert_same(db.execute(sql, values).fetchall(), expected)


def test_mage_matches_a_million_rows_a_side(tmp_path):
    rng = random.Random(0)
    keys = {
        name: [f"{n}@example.org" for n in rng.sample(range(3 * 10**6), 10**6)]
        for name in ("ours", "theirs")
    }
    for name, column in keys.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(["email", *column]))
    printed, _ = match(tmp_path, ["--on", "email"], ["--on", "email"])
    shared = set(keys["ours"]) & set(keys["theirs"])
    for text, column in zip(printed, keys.values(), strict=True):
        rows = [row["email"] for row in csv.DictReader(text.splitlines())]
        assert sorted(rows) == sorted(key for key in column if key in shared)


def test_jedi_carries_fifty_thousand_messages_and_one_of_a_hundred_mebibytes(tmp_path):
    site = Site(tmp_path)
    writer, reader = site.holder(write=True), site.holder(read=True)
    with jedi.local() as broker, Network(broker.port) as network:
        subscriber, publisher = network.sealed(reader).subscribe("plant/#"), network.sealed(writer)
        # In batches, since a broker drops what it would have to queue.
        for _ in range(100):
            batch = [os.urandom(100) for _ in range(500)]
            for topic, payload in enumerate(batch):
                publisher.client.publish(f"plant/{topic}", payload, 1)
            assert sorted(subscriber.payloads(len(batch))) == sorted(batch)
        publisher.publish("plant/firmware", image := os.urandom(100 << 20))
        assert subscriber.payloads(1) == [image]


def test_ghostor_shares_a_folder_of_ten_thousand_files(tmp_path):
    rng = random.Random(0)
    for number in range(10_000):
        path = tmp_path / f"case/{number % 200}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(rng.randbytes(rng.randrange(10_000)))
    with ghostor.local(tmp_path / "host") as service:
        alice, bob = (
            ghostor.User(tmp_path / name, server=service.url, witnesses=service.witnesses)
            for name in ("alice", "bob")
        )
        alice.put("case", tmp_path / "case")
        bob.accept(alice.share("case", bob.id), "case")
        bob.get("case", output=tmp_path / "copy")
        assert bob.verify().objects == 1
    assert tree_of(tmp_path / "copy") == tree_of(tmp_path / "case")


@pytest.mark.parametrize("transport", ["tcp", "coap"])
def test_tcplp_simulates_a_hundred_and_fifty_sensors(tmp_path, transport):
    lines = ["range = 12", "[nodes]", 'gateway = { role = "border", at = [0, 0] }']
    places = [(10 * x, 10 * y) for x in range(-2, 3) for y in range(-2, 3) if x or y]
    lines += [f"router{n} = {{ at = [{x}, {y}] }}" for n, (x, y) in enumerate(places)]
    for n in range(150):
        x, y = places[n % len(places)]
        lines.append(f'leaf{n} = {{ role = "leaf", at = [{x + 1}, {y + n / 100}] }}')
    (mesh := tmp_path / "mesh.toml").write_text("\n".join(lines))
    result = tcplp.simulate(
        topology=mesh, workload="sensor", transport=transport, interval=60, batch=4, seconds=3600
    )
    leaves = [node for node in result.nodes if node.role == "leaf"]
    assert len(leaves) == 150
    assert min(leaf.reliability for leaf in leaves) > 0.9
