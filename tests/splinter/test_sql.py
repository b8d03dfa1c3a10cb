"""The SQL that the random queries do not reach, and what is refused."""

import re
from datetime import date

import numpy as np
import pandas as pd
import pytest

from hushkit import splinter
from tests.splinter.oracle import assert_same, save
from tests.splinter.providers import running, urls

SAME_AS_DUCKDB = [
    "SELECT count(*), sum(price), max(name) FROM shops",
    "SELECT count(*) FROM shops WHERE price > -1.5 AND price <= 20.005",
    "SELECT count(*) FROM shops WHERE id = 3.5 OR id = 4.0 OR id > 1e30",
    "SELECT count(*) FROM shops WHERE opened >= DATE '2021-01-31' + INTERVAL 1 MONTH",
    "SELECT count(*) FROM shops WHERE opened < current_date AND year(opened) = 2021",
    "SELECT count(*) FROM shops WHERE date_trunc('month', opened) = '2021-3-1'",
    "SELECT count(*) FROM shops WHERE extract(dow FROM opened) IN (0, 6) AND late IS NOT TRUE",
    "SELECT count(*) FROM shops WHERE (city, kind) IN (('Oslo', 0), ('Lima', 28), ('Oslo', 0))",
    "SELECT count(*) FROM shops WHERE (city, kind) <> ('Oslo', 0)",
    "SELECT count(*) FROM shops WHERE (city, stars) NOT IN (('Oslo', 3), ('Lima', 4))",
    "SELECT count(*) FROM shops WHERE (city, stars) = ('Oslo', NULL) OR (city, id) IN ((NULL, 3))",
    "SELECT count(*) FROM shops WHERE 7 IN (kind, id) OR 3 BETWEEN stars AND stars",
    "SELECT count(*) FROM shops WHERE kind NOT IN (1, NULL) OR city IS DISTINCT FROM 'Oslo'",
    "SELECT count(*) FROM shops WHERE 1 = 1 AND (NULL IS NULL OR kind = 3)",
    "SELECT count(*) FROM shops WHERE 1 = 2 OR kind = 3",
    "SELECT count(*) FROM shops WHERE upper(city) = upper('zürich') AND starts_with(name, 's')",
    "SELECT count(*) FROM shops WHERE name LIKE 'shop! 00%' ESCAPE '!'",
    "SELECT count(*) FROM shops WHERE PUBLIC(id % 10) = 3 AND PUBLIC(name LIKE '%1%')",
    "SELECT count(*) FROM shops WHERE PUBLIC(stars > 4) OR NOT PUBLIC(city = 'Oslo') OR id = 5",
    "SELECT count(*) FROM shops WHERE kind BETWEEN 3 AND 9 AND stars < 4 AND price BETWEEN 5 AND 9",
    "SELECT sum(CASE kind WHEN 5 THEN price ELSE 0 END), count_if(late) FROM shops WHERE id < 900",
    "SELECT var_samp(price), var_pop(id), stddev_pop(stars), stddev(id) FROM shops WHERE kind = 2",
    "SELECT round(sum(price) / count(*), 2) + 1, max(id) - min(id) FROM shops WHERE city = 'Lima'",
    "SELECT max_by(name, id), arg_min(name, id, 3) FROM shops WHERE kind BETWEEN 4 AND 6",
    "SELECT city AS c, count(*) AS n FROM shops WHERE kind < 9 GROUP BY c HAVING n > 160 "
    "ORDER BY sum(price) DESC LIMIT 2 OFFSET 1",
    "SELECT kind // 10 AS tens, late, avg(stars) FROM shops WHERE id > 9 GROUP BY ALL ORDER BY ALL",
    "SELECT upper(city), count(*) FROM shops WHERE city IN ('Oslo', '') GROUP BY city ORDER BY 1",
    "SELECT DISTINCT city FROM shops WHERE kind BETWEEN 1 AND 3 ORDER BY city NULLS FIRST",
    "SELECT count(*) FROM shops WHERE kind = 99 HAVING count(*) > 0",
    "SELECT * FROM shops WHERE kind = 3 AND city = 'Lima' ORDER BY id",
    "SELECT id, 'x', 1 + 2 FROM shops WHERE id IN (5, 3, 5, -1) ORDER BY id",
    "SELECT id FROM shops WHERE id > 5 ORDER BY price DESC, id FETCH FIRST 2 ROWS ONLY",
    "SELECT id FROM shops WHERE id > 5 LIMIT 3",
    "SELECT id FROM shops WHERE id > 5 LIMIT 0",
    "SELECT country, avg(price) FROM shops JOIN cities USING (city) WHERE kind < 20 GROUP BY 1 "
    "ORDER BY 1",
    "SELECT * FROM shops s LEFT JOIN cities c ON s.city = c.city WHERE id > 7 ORDER BY id LIMIT 6",
    "SELECT city, id FROM shops FULL JOIN cities USING (city) WHERE country = 'CH' "
    "ORDER BY id NULLS FIRST LIMIT 3",
    "SELECT s.id, c.* FROM shops s, cities c WHERE s.city = c.city AND (country = 'NO' OR id = 6) "
    "ORDER BY s.id DESC LIMIT 5",
    "SELECT concat_ws('-', city, kind) FROM shops WHERE date(opened) = '2020-02-09' ORDER BY id",
    "SELECT count(*) FROM shops WHERE opened < TIMESTAMP '2020-01-13' + INTERVAL '1.5 days'",
    "SELECT max(opened + INTERVAL '90 min' * 2), min(opened - INTERVAL '2' DAY) FROM shops",
    "SELECT sum(id::HUGEINT << 70), max(id::UHUGEINT) FROM shops WHERE kind = 1",
    'select COUNT(*) from "Shops" where KIND = 3; -- a comment',
    "SELECT kind, min(id) AS lo, avg(id) AS id FROM shops WHERE late GROUP BY kind "
    "HAVING id > 3000 ORDER BY (2) DESC",
    "SELECT count(*) FROM shops WHERE opened = '2020-01-14T02:00:00+09:00'",
    "SELECT count(*) FROM shops WHERE price = '29.155' OR price < '0.005'",
    "SELECT count(*) FILTER (WHERE id = 5), sum(price * 1.19), sum(DISTINCT kind) FROM shops",
    "SELECT count(*) FROM shops JOIN cities ON country = 'NO' AND shops.city = cities.city",
    "SELECT id, sum(id) OVER (ORDER BY id) FROM shops WHERE kind = 3 ORDER BY id LIMIT 4",
    "SELECT count(*) FROM shops WHERE id IN (SELECT 1)",
    "SELECT city, count(*) FROM shops WHERE kind = 1 GROUP BY ROLLUP (city) ORDER BY ALL",
    "SELECT * EXCLUDE (id) REPLACE (-kind AS kind) FROM shops WHERE kind = 1 ORDER BY id LIMIT 2",
    "SELECT COLUMNS('^(id|name)$'), #1, shops FROM shops WHERE id = 7",
    "SELECT DISTINCT ON (city) id FROM shops WHERE kind < 2 ORDER BY city, id DESC",
    "SELECT count(*) FROM shops ANTI JOIN cities USING (city) WHERE kind = 4",
    "SELECT count(*) FROM main.shops NATURAL JOIN cities",
    "SELECT s.city, c.city, city FROM shops s FULL JOIN cities c USING (city) "
    "WHERE country = 'CH' ORDER BY id NULLS FIRST LIMIT 3",
    "SELECT c.city, count(id) FROM shops s RIGHT JOIN cities c USING (city) GROUP BY 1 ORDER BY 1",
    "SELECT c.city, count(id) FROM cities c LEFT JOIN shops s ON s.city = c.city AND kind = 5 "
    "GROUP BY 1 ORDER BY 1",
    "SELECT bool_or(late), avg(opened), geomean(stars), name.upper() FROM shops WHERE id = 3 "
    "GROUP BY name LIMIT 1",
    "SELECT geomean(stars) FROM shops WHERE kind = 3 LIMIT 1",
    "SELECT unnest(range(id % 2)) FROM shops WHERE kind = 0 OR id > 5990 LIMIT 3",
    "SELECT id FROM shops WHERE kind = 3 ORDER BY id LIMIT 2 PERCENT",
    "SELECT name::INT FROM shops WHERE id = -1",
    "WITH shops AS (SELECT id FROM shops WHERE kind = 1) SELECT max(id) FROM shops WHERE id < 99",
    "WITH RECURSIVE hop(n) AS (SELECT 1 UNION SELECT kind FROM shops JOIN hop ON id = n) "
    "SELECT n FROM hop ORDER BY n",
    "SELECT 1 + 1",
    "SELECT count(*) FROM shops WHERE name ILIKE 'SHOPX 00%' ESCAPE 'X'",
    "WITH k AS (SELECT 'OSLO' COLLATE NOCASE x) SELECT count(*) FROM shops "
    "WHERE kind = 1 AND city = (SELECT x FROM k)",
    "SELECT var_pop('nan'::DOUBLE + id), stddev_pop('inf'::DOUBLE + id) FROM shops WHERE id = 1",
]


def test_a_with_clause_does_not_pass_for_the_table_of_its_name(db):
    with pytest.raises(splinter.NotSupportedError, match="both a table and a WITH clause"):
        db.execute("WITH cities AS (FROM cities LIMIT 1) SELECT count(*) FROM main.cities")


@pytest.mark.parametrize("sql", SAME_AS_DUCKDB)
def test_same_as_duckdb(db, plain, sql):
    assert_same(db.execute(sql).fetchall(), plain.execute(sql).fetchall())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (
            "SELECT TOP 3 name FROM shops WHERE kind = 1 ORDER BY stars",
            "SELECT name FROM shops WHERE kind = 1 ORDER BY stars, id LIMIT 3",
        ),
        (
            "SELECT name, max(stars) FROM shops WHERE kind = 1 OR kind = 2 GROUP BY kind",
            "SELECT first(name ORDER BY stars DESC, id), max(stars) FROM shops "
            "WHERE kind IN (1, 2) GROUP BY kind ORDER BY kind",
        ),
        (
            "SELECT topk(id, 2), topk(name, 2 ORDER BY price, id DESC) FROM shops WHERE kind = 1",
            "SELECT max(id, 2), list(name ORDER BY price, id DESC)[:2] FROM shops WHERE kind = 1",
        ),
    ],
)
def test_the_papers_syntax(db, plain, ours, theirs):
    assert_same(db.execute(ours).fetchall(), plain.execute(theirs).fetchall())


def test_histogram_bins_are_upper_bounds(db):
    result = db.execute("SELECT histogram(id, [9, -1, 4]) FROM shops WHERE id < 12").fetchone()
    assert result == ({-1: 0, 4: 5, 9: 5, 2**31 - 1: 2},)


def test_parameters_outside_where_stay_on_the_client(db, plain, providers):
    grouped = (
        "SELECT kind, sum(price) * ? FROM shops WHERE id < ? GROUP BY 1 HAVING count(*) > ? "
        "ORDER BY 1 LIMIT ?"
    )
    rows = "SELECT abs(id - ?::INT) FROM shops WHERE id = ?"
    for sql, parameters in [(grouped, [31337, 100, 2, 4]), (rows, [31337, 7])]:
        found = db.execute(sql, parameters).fetchall()
        assert_same(found, plain.execute(sql, parameters).fetchall())
    assert not any(b"31337" in body for _, body in providers[0].requests)


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("id", [7, 7.0, "7", np.int16(7), np.float32(7)]),
        ("price", [29.16, "29.16"]),
        ("late", [True, "true", 1, np.True_]),
        ("opened", [date(2020, 1, 14), "2020-01-14", pd.Timestamp("2020-01-14")]),
        ("opened", [np.datetime64("2020-01-14", "ns"), "2020-1-14"]),
    ],
)
def test_a_secret_takes_its_columns_type(db, plain, column, values):
    sql = f"SELECT count(*) FROM shops WHERE {column} = ?"
    expected = plain.execute(sql, [str(values[-1]).replace("7.0", "7")]).fetchall()
    assert expected != [(0,)]
    assert [db.execute(sql, [value]).fetchall() for value in values] == [expected] * len(values)


NOT_SUPPORTED, WRONG = splinter.NotSupportedError, splinter.ProgrammingError
REFUSED = [
    ("SELECT count(*) FROM shops WHERE abs(price - 40.7) < 1", NOT_SUPPORTED, "cannot be hidden"),
    ("SELECT count(*) FROM shops WHERE price > id + ?", NOT_SUPPORTED, "cannot be hidden"),
    ("SELECT count(*) FROM shops WHERE PUBLIC(id < ?)", NOT_SUPPORTED, "never reaches"),
    ("SELECT id FROM shops WHERE kind = 1 LIMIT ? + 1000", NOT_SUPPORTED, "at most 1,000"),
    ("SELECT count(*) FROM shops WHERE name LIKE 's_' || ? || '%' || nope", WRONG, "nope"),
    ("SELECT count(*) FROM read_csv('shops.csv')", WRONG, "disabled"),
    ("SELEC count(*) FROM shops", WRONG, "syntax error"),
    ("SELECT count(*) FROM shops WHERE id = %s", WRONG, "written as ?"),
    ("DROP TABLE shops", NOT_SUPPORTED, "one SELECT"),
    ("SELECT 1; SELECT 2", NOT_SUPPORTED, "one SELECT"),
    ("SUMMARIZE shops", NOT_SUPPORTED, "one SELECT"),
    (f"SELECT id{' + 1' * 3000} FROM shops", WRONG, "depth"),
    (f"SELECT id{' + 1' * 900} FROM shops", NOT_SUPPORTED, "nested"),
    ("SELECT count(*) FROM shops WHERE", WRONG, "syntax error"),
    ("SELECT count(*) FROM shops WHERE name = 'open", WRONG, "unterminated"),
    ("SELECT count(*) FROM shops WHERE id = :id", WRONG, "$name"),
    ("SELECT count(*) FROM shop", WRONG, "shops"),
    ("SELECT count(*) FROM other.shops", WRONG, "other"),
    ('SELECT count(*) FROM shops WHERE city = "Oslo"', WRONG, "single quotes"),
    ("SELECT name, count(*) FROM shops", WRONG, "GROUP BY"),
    ("SELECT city FROM shops, cities LIMIT 1", WRONG, "Ambiguous"),
    ("SELECT avg(name) FROM shops", WRONG, "TRY_CAST(name AS DOUBLE)"),
    ("SELECT count(*) FROM shops WHERE id = 'seven'", splinter.DataError, "INTEGER"),
    ("SELECT count(*) FROM shops WHERE city = 7", splinter.DataError, "VARCHAR"),
    ("SELECT count(*) FROM shops WHERE id::BIGINT = 1e18", splinter.DataError, "too coarse"),
]


@pytest.mark.parametrize(("sql", "kind", "reason"), REFUSED, ids=[sql[:60] for sql, *_ in REFUSED])
def test_refused_before_anything_is_sent(db, providers, sql, kind, reason):
    with pytest.raises(kind, match=re.escape(reason)):
        db.execute(sql, [1] * sql.count("?"))
    assert {body for provider in providers for _, body in provider.requests} == {b""}


@pytest.mark.parametrize(
    ("sql", "part"),
    [
        ("SELECT count(*) FROM shops WHERE abs(price - 40.7) < 1", "abs(price - 40.7)"),
        ("SELECT count(*) FROM shops WHERE id > kind + 7", "id > kind + 7"),
        ("SELECT count(*) FROM shops s, cities c WHERE right(c.city, 1) = 'o'", "right(c.city, 1)"),
    ],
)
def test_the_suggested_rewrite_works(db, plain, sql, part):
    with pytest.raises(NOT_SUPPORTED) as refusal:
        db.execute(sql)
    rewrite = re.search(r"PUBLIC\(.*\)", refusal.value.hint)[0]
    assert db.execute(sql.replace(part, rewrite)).fetchall() == plain.execute(sql).fetchall()


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    select = (
        """SELECT i AS "group", DATE '2020-01-01' + i::INT AS "day due" FROM range(2000) t(i)"""
    )
    tables = {"orders": save(tmp_path_factory.mktemp("orders"), "orders", select)}
    with running(tables, 2) as providers, splinter.connect(urls(providers)) as connection:
        yield connection


@pytest.mark.parametrize(
    ("condition", "part", "count"),
    [
        ('"group" % 2 = 0', '"group" % 2', 1000),
        (""" "day due" - 1 < '2020-01-30' """, '"day due" - 1', 30),
    ],
)
def test_a_suggested_rewrite_quotes_awkward_names(orders, condition, part, count):
    sql = f"SELECT count(*) FROM orders WHERE {condition}"
    with pytest.raises(NOT_SUPPORTED) as refusal:
        orders.execute(sql)
    rewrite = re.search(r"PUBLIC\([^.]*\)", refusal.value.hint)[0]
    assert part in rewrite
    assert orders.execute(sql.replace(part, rewrite)).fetchall() == [(count,)]


def test_only_a_query_about_the_one_table_may_leave_out_from(orders):
    assert orders.execute('SELECT count(*) WHERE "group" < 5').fetchall() == [(5,)]
    assert orders.execute("SELECT 1").fetchall() == [(1,)]


def test_a_cast_that_fails_on_other_rows_suggests_try_cast(db):
    with pytest.raises(WRONG, match="TRY_CAST"):
        db.execute("SELECT sum(name::INT) FROM shops WHERE id = -1")


def test_four_providers_give_the_same_answer(providers, plain):
    sql = "SELECT city, sum(price), min(name) FROM shops WHERE id BETWEEN 70 AND 4000 GROUP BY 1"
    with splinter.connect(urls(providers), check_answers=True) as db:
        result = db.execute(sql)
    assert_same(result.fetchall(), plain.execute(f"{sql} ORDER BY 1").fetchall())
    assert len(result.stats.bytes_sent) == len(result.stats.bytes_received) == 4


def test_ties_in_a_topk_over_fetched_rows_go_to_the_earlier_row(db):
    sql = "SELECT topk(id, 4, late), sum(price * 2) FROM shops WHERE id BETWEEN 10 AND 400"
    assert db.execute(sql).fetchone()[0] == [12, 15, 18, 21]


def test_totals_over_an_or_of_two_wide_ranges_fall_back_to_rows(db, plain):
    sql = "SELECT count(*), sum(kind) FROM shops WHERE id < 90 OR price < 1"
    assert db.execute(sql).fetchall() == plain.execute(sql).fetchall()
