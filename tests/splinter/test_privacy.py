"""What crosses the wire does not depend on the secrets, even when a provider lies."""

import contextlib
import os
import random
import re
from contextlib import ExitStack
from itertools import groupby

import numpy as np
import pytest

from hushkit import splinter
from hushkit.common.crypto import prg
from hushkit.common.net.address import Address
from hushkit.common.net.messages import decode
from hushkit.common.net.relay import Relay
from hushkit.splinter.client.errors import TooManyRowsError
from hushkit.splinter.client.lookup.codes import Fences
from hushkit.splinter.client.sql import context, fetch
from hushkit.splinter.protocol import messages
from hushkit.splinter.protocol.catalogue import NUMBER_BYTES
from hushkit.splinter.protocol.messages import LookupRequest
from tests.splinter.providers import urls

NULL = None
MANY = ", ".join("?" * 40)
LONG = " || ".join(["sha256(name)"] * 8)
SEARCH = f"SELECT PUBLIC({LONG}) FROM shops WHERE kind IN ({MANY}) ORDER BY stars LIMIT 30"
# Among each list: absent values, empty ranges, NULLs, repeats, ties and overlaps.
SHAPES = {
    "SELECT count(*), avg(price) FROM shops WHERE city = ?": [["Oslo"], ["Atlantis" * 50], [NULL]],
    "SELECT name FROM shops WHERE id = ?": [[0], [5999], [-(10**30)]],
    "SELECT sum(price) FROM shops WHERE kind IN (?, ?, ?)": [[1, 2, 3], [4, 4, 4], [NULL, 99, 7]],
    "SELECT city, stdev(id) FROM shops WHERE price BETWEEN ? AND ? GROUP BY 1": [[0, 99], [9, 3]],
    "SELECT max(stars) FROM shops WHERE id BETWEEN ? AND ?": [
        [0, 5999],
        [17, 17],
        [9, 3],
        [NULL, 5],
    ],
    "SELECT name FROM shops WHERE id < ? OR id > ? ORDER BY stars LIMIT 4": [[9, 5000], [5000, 9]],
    "SELECT count(*) FROM shops WHERE city = ? OR kind <> ?": [["Oslo", 3], [NULL, NULL]],
    "SELECT count(*) FROM shops WHERE stars > ? AND id < ?": [[0, 9999], [4.5, 3], [99, 0]],
    "SELECT count(*) FROM shops WHERE name NOT LIKE ?": [["%"], ["shop 0001"], ["zz%"], [NULL]],
    "SELECT count(*) FROM shops WHERE ? IS NULL OR kind = ?": [[NULL, NULL], [3, 3]],
    "SELECT median(price), sum(id * ?) FROM shops WHERE kind = ?": [[1, 2], [10**9, 99]],
    "SELECT name FROM shops WHERE kind IN ?": [[[1]], [list(range(16))], [[]], [NULL]],
    "SELECT name FROM shops WHERE kind = ? ORDER BY id LIMIT ?": [[1, 1], [2, 9], [3, 0]],
    "SELECT name FROM shops WHERE id BETWEEN ? AND ?": [[0, 5], [0, 5999], [9, 3], [NULL, 1]],
    "SELECT name FROM shops WHERE id < ? AND price > ?": [[9, 49], [6000, 0], [0, 99]],
    "SELECT name FROM shops ORDER BY abs(id - ?) + abs(price - ?) LIMIT 3": [[9, 9], [1e9, NULL]],
    "SELECT id FROM shops WHERE name LIKE '%' || ? || '%'": [["0012"], [""], ["zz"], [NULL]],
    "SELECT id FROM shops WHERE ? IN string_split(name, ' ')": [["shop"], ["0012"], ["zz"]],
    "SELECT name FROM shops WHERE id IN (SELECT id + 1 FROM shops WHERE kind = ?)": [[3], [99]],
    "SELECT name FROM shops WHERE id = (SELECT city::INT FROM shops WHERE id = ?)": [[3], [4]],
    SEARCH: [list(range(40)), [3] * 40, [99] * 40],
}


def traffic(providers, sql, parameters=None, **options):
    """For each provider, the direction and size of every message of a new connection's query."""
    with ExitStack() as stack:
        targets = [Address.parse(url.removeprefix("http://")) for url in urls(providers)]
        relays = [stack.enter_context(Relay(target, record=True)) for target in targets]
        with (
            splinter.connect(
                [f"http://{relay.address}" for relay in relays], max_rows=100, **options
            ) as db,
            contextlib.suppress(splinter.IntegrityError, splinter.DataError, TooManyRowsError),
        ):
            db.execute(sql, parameters)
        runs = (groupby(relay.segments, lambda segment: segment.to_target) for relay in relays)
        sizes = [[(up, sum(len(s.data) for s in run)) for up, run in each] for each in runs]
        return sizes, b"".join(relay.recorded(to_target=True) for relay in relays)


@pytest.fixture(params=[False, True], ids=["listed", "compared"])
def either_catalogue(request, monkeypatch):
    monkeypatch.setattr(context, "_SMALL_BYTES", 0)
    if request.param:
        monkeypatch.setattr(fetch, "_room", lambda tables: 2048)


@pytest.mark.parametrize(
    ("count", "checked", "either_catalogue"),
    [(2, False, False), (2, True, True), (3, True, False)],
    indirect=["either_catalogue"],
)
@pytest.mark.parametrize("sql", SHAPES, ids=lambda sql: sql[7:70])
def test_traffic_depends_on_the_shape_alone(providers, either_catalogue, sql, count, checked):
    first, *others = (
        traffic(providers[:count], sql, parameters, check_answers=checked)[0]
        for parameters in SHAPES[sql]
    )
    assert len(first[0]) >= 6
    assert all(other == first for other in others)


def test_the_control_with_paging_shows_in_the_traffic(providers):
    sql = "SELECT name FROM shops WHERE id < ?"
    few, same, many = (traffic(providers[:2], sql, [n], paging=True)[0] for n in (5, 5, 5000))
    assert few == same != many


def test_literals_are_hidden_and_public_ones_are_not(providers):
    sql = "SELECT count(*) FROM shops WHERE {}"
    short, long = "city = 'Lima'", "city = 'Llanfairpwllgwyngyll'"
    hidden = [traffic(providers[:2], sql.format(term)) for term in (short, long, "city = NULL")]
    assert hidden[0][0] == hidden[1][0] == hidden[2][0]
    assert b"Llanfair" not in hidden[1][1]
    shown = [traffic(providers[:2], sql.format(f"PUBLIC({term})")) for term in (short, long)]
    assert shown[0][0] != shown[1][0]
    assert b"Llanfair" in shown[1][1]


@pytest.mark.parametrize("sql", [*list(SHAPES)[4:6], SEARCH], ids=["max", "top", "search"])
def test_garbage_from_a_provider_changes_no_traffic(providers, monkeypatch, sql):
    monkeypatch.setattr(fetch, "_room", lambda tables: 2048)
    honest = traffic(providers[:2], sql, SHAPES[sql][0], check_answers=False)[0]
    assert len(honest[0]) >= 8, "the query takes several rounds"
    noise = random.Random(1)
    for mask in (0xFF, 0x01):
        providers[1].alter_lookups(
            lambda body, m=mask: bytes(b ^ noise.getrandbits(8) & m for b in body)
        )
        for parameters in SHAPES[sql]:
            assert traffic(providers[:2], sql, parameters, check_answers=False)[0] == honest


def test_the_control_that_reacts_to_garbage_shows_in_the_traffic(providers, monkeypatch):
    """This client gives up between rounds, if a block has a number that the table lacks."""

    def picky(fences, run, key):
        block = block_in(fences, run, key)
        if int.from_bytes(block[:NUMBER_BYTES]) > 6000:
            raise splinter.DataError("there is no such block")
        return block

    def seen():
        return traffic(providers[:2], sql, SHAPES[sql][0], check_answers=False)[0]

    block_in, sql = Fences.block_in, list(SHAPES)[4]
    monkeypatch.setattr(Fences, "block_in", picky)
    monkeypatch.setattr(fetch, "_room", lambda tables: 2048)
    honest = seen()
    assert seen() == honest
    providers[1].alter_lookups(lambda body: random.Random(1).randbytes(len(body)))
    assert seen() != honest


@pytest.mark.parametrize("count", [2, 3])
def test_all_providers_but_one_see_only_noise(providers, count):
    """No bit of what they can pool follows the secret; with the last provider's share, one does."""
    sql = "SELECT sum(price) FROM shops WHERE kind = ?"
    with splinter.connect(urls(providers[:count])) as db:
        db.executemany(sql, [[0]] * 200 + [[39]] * 200)
    reads = [decode(p.requests[-1][1], LookupRequest).reads for p in providers[:count]]
    written = [np.frombuffer(read.shares[0], np.uint8) for read in reads[-1]]
    expanded = [
        [prg.expand(read.shares[0], len(written[0])) for read in each] for each in reads[:-1]
    ]

    def bias(shares):
        bits = np.unpackbits(np.bitwise_xor.reduce(np.array(shares)), axis=1)
        return abs(bits[:200].mean(axis=0) - bits[200:].mean(axis=0)).max()

    everyone = [*expanded, written]
    assert all(bias(everyone[:n] + everyone[n + 1 :]) < 0.35 for n in range(count))
    assert bias(everyone) == 1


def flip(place, mask):
    def change(body):
        altered = bytearray(body)
        altered[place % len(body)] ^= mask
        return bytes(altered)

    return change


@pytest.mark.parametrize("count", [2, 3])
def test_checked_answers_catch_every_alteration(providers, either_catalogue, count):
    sql = "SELECT sum(price) FROM shops WHERE id BETWEEN 5 AND 900"
    places = random.Random(2)
    with splinter.connect(urls(providers[:count]), check_answers=True) as db:
        changes = [flip(places.getrandbits(20), 1 << places.randrange(8)) for _ in range(40)]
        for change in [*changes, lambda body: bytes(len(body)), lambda body: os.urandom(len(body))]:
            providers[places.randrange(count)].alter_lookups(change)
            with pytest.raises(splinter.IntegrityError, match="altered"):
                db.execute(sql)
            for provider in providers:
                provider.alter = None


def test_only_unchecked_answers_can_be_altered(db, providers):
    sql = "SELECT count(*) FROM cities"
    providers[0].alter_lookups(flip(5, 0x04))
    with splinter.connect(urls(providers[:2]), check_answers=False) as trusting:
        assert trusting.execute(sql).fetchall() == [(3 ^ 4,)]
    with pytest.raises(splinter.IntegrityError, match="altered"):
        db.execute(sql)


def test_swapping_two_true_blocks_fails_whichever_one_was_asked_for(providers, either_catalogue):
    """Adding block A and block B, with their paths, turns a lookup of either into the other."""
    sql, answers = "SELECT name FROM shops WHERE id = ?", []
    with splinter.connect(urls(providers[:2])) as db:
        for provider in providers[:2]:
            provider.alter_lookups(lambda body: answers.append(body) or body)
        for key in (10, 4000):
            db.execute(sql, [key])
        swap = np.bitwise_xor.reduce([np.frombuffer(each, np.uint8) for each in answers])
        providers[0].alter = None
        providers[1].alter_lookups(lambda body: (np.frombuffer(body, np.uint8) ^ swap).tobytes())
        for key in (10, 4000, 2000, None):
            with pytest.raises(splinter.IntegrityError, match="altered"):
                db.execute(sql, [key])


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM shops ORDER BY {} LIMIT 5",
        "SELECT sum({}) FROM shops WHERE kind = 1",
        "SELECT count(*) FROM shops WHERE kind = 1 GROUP BY {}",
        "SELECT DISTINCT {} FROM shops WHERE kind = 1",
        "SELECT {} FROM shops WHERE id = 1",
        "SELECT max_by(id, {0}), count(*) FILTER (WHERE {0} < id) FROM shops WHERE kind = 1",
        "SELECT count(*) FROM shops LEFT JOIN cities ON {} < length(country) WHERE kind = 1",
    ],
)
def test_constants_outside_where_are_hidden_too(providers, sql):
    near, far = "abs(price - 40.7125)", "abs(price - 3.5)"
    (sizes, sent), (other, _) = (traffic(providers[:2], sql.format(e)) for e in (near, far))
    assert sizes == other
    assert b"40.7125" not in sent
    assert b"40.7125" in traffic(providers[:2], sql.format(f"PUBLIC({near})"))[1]


def test_structural_constants_stay_with_the_providers(db):
    sql = (
        "SELECT date_trunc('month', opened), count(1), sum(round(price, 1)) FROM shops "
        "WHERE kind = 1 GROUP BY 1"
    )
    [seen] = db.explain(sql, sizes=False).seen
    assert "date_trunc('month', opened)" in seen
    assert "sum of round(price, 1)" in seen


def test_paging_fetches_every_row_and_shows_how_many(providers):
    sql = "SELECT id FROM shops WHERE id < ?"
    with splinter.connect(urls(providers[:2]), max_rows=100) as db:
        assert db.execute(sql, [100]).rowcount == 100
        with pytest.raises(splinter.NotSupportedError, match=r"(?s)too many rows.*paging"):
            db.execute(sql, [101])
    with splinter.connect(urls(providers[:2]), max_rows=100, paging=True) as db:
        few, many = db.execute(sql, [5]), db.execute(sql, [3000])
    assert many.fetchall() == [(number,) for number in range(3000)]
    assert few.stats.rounds == 1 < many.stats.rounds


@pytest.mark.parametrize("liar", [0, 1])
def test_a_forged_catalogue_is_caught_before_any_share_is_sent(db, providers, liar):
    providers[liar].alter = lambda path, body: flip(-1, 1)(body)
    with pytest.raises(splinter.IntegrityError, match="different tables"):
        db.execute("SELECT count(*) FROM shops WHERE id = 5")
    assert all(path != messages.LOOKUP_PATH for p in providers for path, _ in p.requests)


def test_explaining_sends_no_share_and_can_send_nothing(db, providers):
    sql = "SELECT avg(price) FROM shops WHERE city = 'Oslo' AND PUBLIC(id > 17)"
    assert "id > 17" in str(db.explain(sql, sizes=False))
    assert [path for path, _ in providers[0].requests] == [messages.LISTING_PATH]
    explained = db.explain(sql)
    assert providers[0].requests[-1][0] == messages.CATALOGUE_PATH
    assert "Oslo" not in str(explained)
    assert explained.stats.bytes_sent == db.execute(sql).stats.bytes_sent
    assert explained.stats.bytes_sent[0] == len(providers[0].requests[-1][1])


@pytest.mark.parametrize(
    ("sql", "secret"),
    [
        ("SELECT substr(name, length('/alice/') + 1), count(*) FROM shops GROUP BY 1", "alice"),
        ("SELECT max(left(name, length('Snowden'))) FROM shops WHERE kind = 1", "Snowden"),
        ("SELECT max(round(price, 4710)) FROM shops WHERE kind = 1", "4710"),
        ("SELECT max(strftime(opened, '%Y-07-14')) FROM shops WHERE kind = 1", "07-14"),
        (r"SELECT max(len(regexp_extract_all(name, '10\.12\.7'))) FROM shops", "12"),
        ("SELECT max(len(regexp_extract_all(name, '[Hh][Ii][Vv]'))) FROM shops", "Hh"),
        ("SELECT max(split_part(name, '张伟', 2)) FROM shops WHERE kind = 1", "张伟"),
        ("SELECT max(split_part(name, '31-12-80', 2)) FROM shops WHERE kind = 1", "31-12"),
    ],
)
def test_a_value_in_the_place_of_a_setting_stays_secret(db, sql, secret):
    def shown(query):
        return re.sub(r"[0-9a-f]{12}", "", "".join(db.explain(query, sizes=False).seen))

    assert secret not in shown(sql)
    assert secret in shown(re.sub(r"max\((.*)\) FROM|(substr.* 1\))", marked, sql))


def marked(found):
    return f"PUBLIC({found[2]})" if found[2] else f"max(PUBLIC({found[1]})) FROM"


@pytest.mark.parametrize(
    "key",
    [
        "strftime(opened, '%Y-%m')",
        "time_bucket(INTERVAL 2 DAY, opened)",
        "time_bucket(INTERVAL '2 days', opened)",
        "round(price, -1)",
        "split_part(name, ', ', 2)",
        "len(regexp_split_to_array(name, '[^a-z0-9]+'))",
    ],
)
def test_a_plain_setting_needs_no_mark(db, key):
    [seen] = db.explain(f"SELECT count(*) FROM shops WHERE {key} = ?", sizes=False).seen
    assert key.partition("(")[0] in seen


def test_a_written_offset_shows_only_roughly(db, plain):
    sql = "SELECT id FROM shops ORDER BY price, id LIMIT 2 OFFSET {}"
    for offsets in [(0, 17, 1000), (4001, 4710)]:
        assert len({db.explain(sql.format(n), sizes=False).seen for n in offsets}) == 1
        for query in map(sql.format, offsets):
            assert db.execute(query).fetchall() == plain.execute(query).fetchall()
