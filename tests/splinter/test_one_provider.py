"""The same SQL through SimplePIR, its hints, and a publisher's signatures."""

import json
import random
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from hushkit import splinter
from hushkit.common.net.messages import MalformedError, decode, encode
from hushkit.native.scan import sums
from hushkit.splinter.client.lookup import requests, single
from hushkit.splinter.client.lookup.transport import StaleError
from hushkit.splinter.protocol import lwe, messages, signatures
from hushkit.splinter.protocol.catalogue import Catalogue
from hushkit.splinter.protocol.messages import LookupRequest, Method
from tests.splinter.oracle import assert_same, oracle, save
from tests.splinter.providers import running
from tests.support.commands import hushkit_service, run_hushkit

KEYS = "SELECT i * 7 AS id, (hash(i) % 999)::INT AS x, md5(i::VARCHAR) AS s FROM range({}) t(i)"
NAME = "SELECT s FROM t WHERE id = ?"
SHAPES = {
    NAME: [[70], [71], [None], [7 * 169_999]],
    "SELECT avg(x) FROM t WHERE id BETWEEN ? AND ?": [[5, 90_000], [9, 3]],
    "SELECT s FROM t WHERE id > ? ORDER BY x, id LIMIT 2": [[1000], [10**9]],
    "SELECT s FROM t WHERE id BETWEEN ? AND ? ORDER BY id": [[700, 900], [9, 3]],
}


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    tables = {"t": save(tmp_path_factory.mktemp("alone"), "t", KEYS.format(170_000))}
    with running(tables, 1) as [provider]:
        yield provider, oracle(tables)


@pytest.fixture
def provider(alone):
    alone[0].alter = None
    alone[0].requests.clear()
    return alone[0]


def lookups(provider):
    return [body for path, body in provider.requests if path == messages.LOOKUP_PATH]


def asked(provider, hint_folder, sql, parameters):
    """A new client's rows, and the path and sizes of each request and answer."""
    provider.sizes.clear()
    with splinter.connect(provider.url, hint_folder=hint_folder) as db:
        return db.execute(sql, parameters).fetchall(), provider.sizes.copy()


@pytest.mark.parametrize("sql", SHAPES)
def test_answers_match_duckdb_and_traffic_shows_nothing(alone, provider, tmp_path, sql):
    seen = []
    for number, parameters in enumerate(SHAPES[sql]):
        found, sizes = asked(provider, tmp_path / str(number), sql, parameters)
        assert_same(found, alone[1].execute(sql, parameters).fetchall())
        seen.append(sizes)
    assert all(each == seen[0] for each in seen)


def test_the_control_with_a_public_value_shows_in_requests_and_answers(provider, tmp_path):
    def seen(value):
        sql = f"SELECT s FROM t WHERE PUBLIC(id < {value})"
        _paths, sent, received = zip(*asked(provider, tmp_path, sql, [])[1], strict=True)
        return sent, received

    (short, few), (long, many) = seen(9), seen(900)
    assert short != long and few != many


def test_hints_are_kept_by_version_and_shape(provider, tmp_path):
    def downloads():
        with splinter.connect([provider.url], hint_folder=tmp_path) as db:
            assert db.execute(NAME, [0]).fetchall() == [("cfcd208495d565ef66e7dff9f98764da",)]
        return sum(path == messages.HINT_PATH for path, _ in provider.requests)

    with splinter.connect(provider.url, hint_folder=tmp_path) as db:
        explained = db.explain(NAME)
    assert "LWE" in str(explained) and "Hints, fetched once" in str(explained)
    assert [downloads(), downloads()] == [1, 1]
    assert [read.method for read in decode(lookups(provider)[0], LookupRequest).reads] == [
        Method.LWE
    ]
    [stored] = tmp_path.iterdir()
    assert stored.stat().st_size == explained.stats.hint_bytes + 32
    stored.write_bytes(stored.read_bytes()[:-1])
    assert downloads() == 2


def test_a_reload_makes_the_old_hint_unused(tmp_path):
    with (
        running({"t": pd.DataFrame({"id": [1], "s": ["old"]})}, 1) as [provider],
        splinter.connect(provider.url, hint_folder=tmp_path) as db,
    ):
        assert db.execute(NAME, [1]).fetchall() == [("old",)]
        provider.load(t=pd.DataFrame({"id": [1], "s": ["new"]}))
        assert db.execute(NAME, [1]).fetchall() == [("new",)]


@pytest.mark.parametrize("route", [messages.LOOKUP_PATH, messages.HINT_PATH])
def test_a_wrong_answer_or_hint_is_caught_only_after_the_last_round(provider, tmp_path, route):
    sql = "SELECT s FROM t WHERE id = (SELECT length(s) - 25 FROM t WHERE id = ?)"
    with splinter.connect(provider.url, hint_folder=tmp_path / "a") as db:
        assert db.execute(sql, [7]).stats.rounds == len(lookups(provider)) == 2
    provider.alter = lambda path, body: body[::-1] if path == route else body
    with (
        splinter.connect(provider.url, hint_folder=tmp_path / "b") as db,
        pytest.raises(splinter.IntegrityError, match="altered"),
    ):
        db.execute(sql, [7])
    assert len(lookups(provider)) == 4


def attempts(provider, tmp_path, monkeypatch, refusals):
    """How many lookups are sent, and the outcome: if the first check passes, and if it fails."""
    sql = "SELECT s FROM t WHERE id = (SELECT length(s) - 25 FROM t WHERE id = ?)"
    sent, outcomes, real = [], [], requests.exchange

    def refusing_second_rounds(*arguments):
        sent[-1] += 1
        if sent[-1] % 2 == 0 and sent[-1] <= 2 * refusals:
            raise StaleError("the catalogue has changed")
        return real(*arguments)

    monkeypatch.setattr(requests, "exchange", refusing_second_rounds)
    for sound in (True, False):
        sent.append(0)
        monkeypatch.setattr(single, "proven", lambda *_, sound=sound: sound or sent[-1] > 1)
        with splinter.connect(provider.url, hint_folder=tmp_path) as db:
            try:
                outcomes.append(db.execute(sql, [7]).rowcount)
            except splinter.Error as error:
                outcomes.append(type(error))
    return sent, outcomes


@pytest.mark.parametrize("refusals", [2, 5])
def test_new_attempts_do_not_show_whether_a_check_failed(provider, tmp_path, monkeypatch, refusals):
    sent, outcomes = attempts(provider, tmp_path, monkeypatch, refusals)
    assert sent[0] == sent[1]
    assert outcomes == ([1, splinter.IntegrityError] if refusals < 5 else [StaleError] * 2)


def test_the_control_that_reports_after_each_attempt_shows_it(provider, tmp_path, monkeypatch):
    def reporting(sharing):
        sharing.report_failed_checks()
        return conclude(sharing)

    conclude = single.Encryption.conclude
    monkeypatch.setattr(single.Encryption, "conclude", reporting)
    sent, outcomes = attempts(provider, tmp_path, monkeypatch, 2)
    assert sent[0] != sent[1]
    assert outcomes == [1, splinter.IntegrityError]


def forging(change):
    def alter(path, body):
        if path != messages.CATALOGUE_PATH:
            return body
        return encode([change(each) for each in decode(body, list[bytes])])

    return alter


def test_a_dictionary_that_repeats_codes_is_refused(providers):
    def repeated(body):
        catalogue = decode(body, Catalogue)
        codes = b"".join(bytes([code]) * code for code in range(1, 9))
        return encode(replace(catalogue, keys=(replace(catalogue.keys[0], dictionary=codes),)))

    providers[0].alter = forging(repeated)
    with (
        splinter.connect(providers[0].url) as db,
        pytest.raises(splinter.IntegrityError, match="does not fit"),
    ):
        db.execute("SELECT count(*) FROM shops WHERE kind = ?", [3])
    assert not lookups(providers[0])


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM shops WHERE kind = ? AND id = ?",
        "SELECT sum(price) FROM shops WHERE kind < ? AND id > ?",
        "SELECT name FROM shops WHERE kind = ? AND id > ? ORDER BY price LIMIT 2",
        "SELECT name FROM shops WHERE kind < ? AND id > ?",
    ],
)
def test_no_catalogue_makes_traffic_depend_on_secrets(providers, monkeypatch, sql):
    def mutated(body):
        changed, chance = bytearray(body), random.Random(seed)
        changed[chance.randrange(min(len(body), 240))] = chance.choice([0, 1, 2, 7, 0x7F, 0xC3])
        return bytes(changed)

    def counted(_sharing, lookup):
        seen[-1].append((lookup.sheet, lookup.kind, lookup.span, len(lookup.targets)))
        return single.Split([], list)

    monkeypatch.setattr(single.Encryption, "split", counted)
    providers[0].alter, accepted = forging(mutated), 0
    for seed in range(60):
        seen = []
        with splinter.connect(providers[0].url, max_rows=50) as db:
            for secrets in ([0, 0], [7, 5000], [39, -1], [None, 10**9]):
                seen.append([])
                with suppress(splinter.Error):
                    db.explain(sql, secrets)
        assert seen == seen[:1] * 4, seed
        accepted += bool(seen[0])
    assert accepted > 5


def test_too_many_columns_are_refused_and_not_sent(provider, tmp_path, monkeypatch):
    monkeypatch.setattr(
        lwe, "geometry", lambda *a, real=lwe.geometry: real(*a)._replace(columns=2**20 + 4)
    )
    monkeypatch.setattr(lwe, "is_sent_whole", lambda *_: False)
    with (
        splinter.connect(provider.url, hint_folder=tmp_path) as db,
        pytest.raises(splinter.NotSupportedError, match="cannot hide"),
    ):
        db.execute(NAME, [7])
    assert not lookups(provider)


def test_queries_have_fresh_secrets_and_real_noise():
    shape = lwe.Geometry(1, 16, 1, 16, 20_000)
    (first, second), secrets = lwe.queries(b"salt", 0, shape, [5, 5])
    masks = np.concatenate([rows @ secrets[0] for _, rows in lwe.public_rows(b"salt", 0, shape)])
    noise = (first - masks).view(np.int32)
    assert abs(noise[5] - 2**24) < 100
    assert np.delete(noise, 5).std() == pytest.approx(6.4, rel=0.05)
    assert abs(np.delete(noise, 5).mean()) < 0.4
    for each in (first, first - second):
        assert abs(np.unpackbits(each.view(np.uint8)).mean() - 0.5) < 0.01


def test_the_worst_cells_at_the_most_columns_still_open():
    panels = sums.interleave(np.full((lwe.MAX_COLUMNS, 16), -128, np.int8))
    query = lwe.errors(lwe.MAX_COLUMNS)
    query[7:8] += np.uint32(1 << 24)
    nothing = np.zeros((16, lwe.DIMENSION), np.uint32)
    assert lwe.opened(sums.multiply(panels, query), nothing, nothing[0]) == b"\x80" * 16


def test_a_publisher_vouches_for_the_answers(tmp_path):
    true, forged = tmp_path / "true" / "t.csv", tmp_path / "t.csv"
    true.parent.mkdir()
    true.write_text("id,s\n1,safe\n")
    forged.write_text("id,s\n1,evil\n")
    (queries := tmp_path / "queries.sql").write_text(NAME)
    signed, key = tmp_path / "signed.json", tmp_path / "key"
    run_hushkit("splinter", "sign", true, "--queries", queries, "--key", key, "-o", signed)
    options = {"publisher": f"{key}.pub", "hint_folder": tmp_path / "hints"}
    flags = ["--listen=127.0.0.1:0", "--signatures", signed, "--warm", queries, "--warm-hints"]
    with (
        hushkit_service("splinter", "serve", true, *flags) as (_, url),
        splinter.connect(url, **options) as db,
    ):
        assert db.execute(NAME, [1]).fetchall() == [("safe",)]
        with pytest.raises(splinter.IntegrityError, match="no signature"):
            db.execute("SELECT count(*) FROM t")
    with running({"t": forged}, 1) as [liar]:
        [signature] = signatures.read(signed.read_bytes()).values()
        liar.alter = lambda path, body: (
            b"\x91\xc4\x40" + signature if path == messages.SIGNATURES_PATH else body
        )
        with splinter.connect(liar.url, hint_folder=tmp_path / "hints") as trusting:
            assert trusting.execute(NAME, [1]).fetchall() == [("evil",)]
        with splinter.connect(liar.url, **options) as db, pytest.raises(splinter.IntegrityError):
            db.execute(NAME, [1])


@pytest.mark.parametrize(
    ("document", "why"),
    [
        ({"format": 2, "signatures": {}}, "version 2"),
        ({"signatures": {}}, "no version"),
        ({"format": 1, "signatures": {"ab": "cd" * 64}}, "matching regex"),
        ({"format": 1, "signatures": {"ab" * 32: "cd"}}, "matching regex"),
        ({"format": 1, "signatures": {}, "more": 1}, "unknown field"),
    ],
)
def test_malformed_signatures(document, why):
    with pytest.raises(MalformedError, match=why):
        signatures.read(json.dumps(document).encode())


def test_local_with_one_provider():
    with splinter.local({"t": pd.DataFrame({"id": [1], "s": ["a"]})}, providers=1) as db:
        assert (db.execute(NAME, [1]).fetchall(), len(db.providers)) == ([("a",)], 1)
