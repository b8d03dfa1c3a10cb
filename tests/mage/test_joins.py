"""Tables, joins and products before the circuit, and SQL over them, against DuckDB and numpy."""

import random
import threading
from datetime import date, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pytest

from hushkit import UsageError, mage
from hushkit.mage.apps.query.running import Side
from hushkit.mage.formats import set_sizes
from hushkit.mage.formats.garbled_interface import GmwCosts
from hushkit.mage.garbled.guarantee import Guarantee
from hushkit.mage.garbled.roles import Sharer
from hushkit.mage.local import play_both
from hushkit.mage.psi import steps, switching
from hushkit.mage.psi.peer import Peer
from hushkit.mage.runtime.rendezvous import Security
from tests.mage.streams import both
from tests.mage.test_numbers import planned


@mage.program
def pairs(left=None, right=None):
    a = mage.table("a", mage.GARBLER, 700, {"x": mage.integer(1, 999)}, key="email", repeats=left)
    b = mage.table("b", mage.EVALUATOR, 30, {"y": mage.fixed(-9, 9)}, key="mail", repeats=right)
    joined = mage.join(a, b)
    mage.output("pairs", mage.pack(matched=joined.matched, x=joined["x"], y=joined["b.y"]))
    mage.output("rows", a.present.sum() + b.present.sum())


@pytest.mark.parametrize(("left", "right"), [(1, 1), (None, None), (4, None), (None, 2), (3, 2)])
def test_a_join_gives_each_pair_once(tmp_path, monkeypatch, left, right):
    monkeypatch.setattr(set_sizes, "_PARTITION_ROWS", 600)
    a = [(n // (left or 4), n + 1) for n in range(650)]
    b = [(n // (right or (5 if left else 1)) * 40, n / 4 - 3) for n in range(25)]
    (tmp_path / "b.csv").write_text(
        "y,mail\n" + "".join(f"{y},U{k}@X.org\n" for k, y in b) + "1,NA\n"
    )
    table = {"email": [f"u{k}@x.org" for k, _ in a] + ["NA"], "x": [x for _, x in a] + [1]}
    plan = mage.plan(pairs(left, right), workers=1 + bool(right))
    assert [each.name for each in plan.inputs] == ["a", "b"] and "semi-honest only" in repr(plan)
    for run in (mage.simulate, mage.run_local):
        results = run(plan, {"a": table, "b": tmp_path / "b.csv"})
        found = sorted(row for row in results["pairs"].tolist() if any(row))
        assert found == sorted((True, x, y) for j, x in a for k, y in b if j == k)
        assert results["rows"] == 677


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        (
            {"mail": ["p", "q", "q"], "y": [0] * 3},
            "key of row 2 is in 2 rows, and the plan allows 1",
        ),
        ({"mail": range(31), "y": [0] * 31}, "more than the 30 rows"),
        ({"mail": [1, 2], "y": [0, 10]}, "in row 2, 10 in field 'y' does not fit"),
        ({"mail": [1, 2], "y": [0]}, "not lists of one length"),
        ({"mail": [1]}, "no column 'y'"),
    ],
)
def test_a_table_that_does_not_suit_the_plan_is_refused(table, complaint):
    with pytest.raises(UsageError, match=complaint):
        mage.run_local(mage.plan(pairs()), {"a": {"email": [], "x": []}, "b": table})


def using(use):
    @mage.program
    def program():
        a, b = (
            mage.table(party, party, 4, {column: mage.integer(0, 9)}, key="id", repeats=1)
            for party, column in zip(mage.Party, "xy", strict=True)
        )
        mage.output("result", use(mage.join(a, b), lambda: mage.join(b, a)))

    plan = mage.plan(program())
    return plan, {step.shuffles for step in plan._interface.steps}


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        (lambda p, _: (p["x"] * p["y"] + 0).sum(), 26),
        (lambda p, _: np.max(mage.where(p["x"] > 2, p["y"], 0)), 6),
        (lambda p, _: mage.mean(np.maximum(p["x"], 3), where=p.matched), 3),
        (lambda p, _: mage.group_by(p["x"] > 2, [0, 1], where=p.matched).sum(p["y"]), [4, 6]),
    ],
)
def test_a_join_is_not_shuffled_if_no_output_depends_on_its_order(use, expected):
    plan, shuffles = using(use)
    inputs = {
        "garbler": {"id": [*"abc"], "x": [1, 2, 3]},
        "evaluator": {"id": [*"bcd"], "y": [4, 6, 8]},
    }
    assert shuffles == {False} and np.array_equal(mage.simulate(plan, inputs)["result"], expected)


@pytest.mark.parametrize(
    "use",
    [
        lambda p, _: p.matched,
        lambda p, _: p["x"][:9].sum(),
        lambda p, _: p["x"].cumsum().max(),
        lambda p, _: p["x"].sum(axis=()),
        lambda p, _: mage.argmax(p["x"]),
        lambda p, _: (p["x"] * range(len(p["x"]))).sum(),
        lambda p, _: p["x"] @ np.arange(len(p["x"])),
        lambda p, _: mage.mean(np.arange(len(p["x"])), where=p.matched),
        lambda p, _: mage.group_by(np.arange(len(p["x"])), 2, where=p.matched).count(),
        lambda p, _: mage.group_by(p["x"], 2).sum(np.arange(len(p["x"]))),
        lambda p, again: (p.matched & again().matched).sum(),
    ],
)
def test_any_other_join_is_shuffled(use):
    assert using(use)[1] == {True}


def test_the_trial_without_a_shuffle_never_changes_a_result():
    def used_up(p, _):
        return sum((p["x"] * weight).sum() for weight in weights)

    def by_type(p, _):
        return (p["x"] * (2 if isinstance(p["x"], mage.SecretArray) else 1)).sum()

    weights = iter([1, 10])
    inputs = {"garbler": {"id": [1, 2], "x": [2, 3]}, "evaluator": {"id": [1, 2], "y": [0, 0]}}
    assert mage.simulate(using(by_type)[0], inputs)["result"] == 10
    assert (
        mage.simulate(using(lambda p, _: used_up(p, _) + p["y"].sum())[0], inputs)["result"] == 55
    )


def test_a_file_may_give_keys_alone(tmp_path):
    @mage.program
    def shared():
        a, b = (mage.table(party, party, 3, key="id", repeats=1) for party in mage.Party)
        mage.output("count", mage.join(a, b).matched.sum())

    (tmp_path / "t.csv").write_text("id\nann\nbob\n")
    inputs = {"garbler": tmp_path / "t.csv", "evaluator": {"id": ["bob", "eve"]}}
    assert mage.simulate(mage.plan(shared()), inputs)["count"] == 1


def test_a_plan_with_a_step_does_not_claim_to_be_checked():
    with pytest.raises(UsageError, match="join of a and b has no form that stands"):
        mage.run_local(mage.plan(pairs()), {"a": {}, "b": {}}, security="checked")
    with pytest.raises(UsageError, match="would let a partner who cheats learn your input"):
        inputs = {"a": {"email": [], "x": []}}
        mage.run(mage.plan(pairs()), inputs, party=mage.GARBLER, relay="127.0.0.1:0")
    told = Guarantee.of(mage.plan(pairs()), Security.SEMI_HONEST, Security.CHECKED).text
    assert "no check for the plan's join of a and b" in told


def test_a_large_product_is_checked_by_default_between_machines():
    draw = np.random.default_rng(0)
    a, b = (draw.integers(0, 4, (16, 16)) for _ in "ab")
    plan, inputs = planned(lambda a, b: a @ b, *((mage.integer(0, 3), each) for each in (a, b)))
    guarantee = Guarantee.of(plan, None, Security.CHECKED)
    assert guarantee.security is Security.CHECKED and "matrix product" not in repr(guarantee.plan)
    assert "matrix product" in repr(Guarantee.of(plan, Security.SEMI_HONEST).plan)
    assert np.array_equal(mage.run_local(plan, inputs, security="checked")["r0"], a @ b)


def test_neither_side_knows_where_a_pair_lands(monkeypatch):
    """Each side in turn keeps its permutation fixed. The other's still moves every row."""
    rows, honest = np.arange(200, dtype=np.uint8)[:, None], switching.random_bytes

    def shuffle(link, is_receiver):
        fixed.here = is_receiver == fixing
        return switching.shuffled(Peer(link, is_receiver=is_receiver), rows * is_receiver)

    fixed = threading.local()
    monkeypatch.setattr(switching, "random_bytes", lambda *shape: honest(*shape) * (not fixed.here))
    for fixing in (False, True):
        shares = both(lambda link: shuffle(link, True), lambda link: shuffle(link, False))
        opened = shares[0] ^ shares[1]
        assert np.array_equal(np.sort(opened, 0), rows) and (opened == rows).sum() < 20, fixing


@pytest.mark.parametrize(
    ("left", "right", "function"),
    [
        (np.int8, np.uint8, lambda a, b: a @ b.T),
        (np.uint32, np.int16, lambda a, b: b[::-1] @ a.T),
        (np.uint64, np.uint64, lambda a, b: a @ b.T),
        (np.int32, np.int32, lambda a, b: np.matmul(a, b.T, dtype=np.int32)),
        (np.int16, np.int16, lambda a, b: a.ravel() @ b.ravel()),
    ],
)
def test_products_on_shares_agree_with_numpy(monkeypatch, left, right, function):
    monkeypatch.setattr(steps, "_PRODUCTS_AT_ONCE", 3000)
    arrays = []
    for seed, dtype in enumerate((left, right)):
        limits = np.iinfo(dtype)
        values = np.random.default_rng(seed).integers(limits.min, limits.max, (4, 1024), dtype)
        values[0, :], values[1, :] = limits.min, limits.max
        arrays.append(values)
    plan, inputs = planned(function, (left, arrays[0]), (right, arrays[1]))
    wide = [each if left in (np.uint64, np.int32) else each.astype(np.int64) for each in arrays]
    assert "step    matrix product" in repr(plan)
    for run in (mage.simulate, mage.run_local):
        assert np.array_equal(run(plan, inputs)["r0"], function(*wide))


def test_a_product_of_32_bits_takes_under_100_bytes():
    side = (np.uint32, np.zeros((256, 256), int))
    plan, _ = planned(lambda a, b: mage.matmul(a, b, dtype=np.uint32), side, side)
    assert plan.traffic_bytes / 256**3 < 100


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder, draw = tmp_path_factory.mktemp("shop"), random.Random(0)

    def day():
        return date(2020, 1, 1) + timedelta(draw.randrange(900))

    customers = [
        f"{n % 50},{draw.choice(['north', 'south', ''])},{draw.choice([18, 35, 70, ''])},{day()}"
        for n in range(60)
    ]
    orders = [
        f"{draw.randrange(30, 70)},{draw.choice(['web', 'south'])},"
        f"{draw.randrange(-500, 9000) / 100:.2f},{day()}"
        for _ in range(150)
    ]
    (folder / "customers.csv").write_text(
        "\n".join(["id,region,age,since", *customers, ",north,1,"])
    )
    (folder / "orders.csv").write_text("\n".join(["id,channel,amount,day", *orders, ",web,1.00,"]))
    return folder


def answers(folder, query, names=("customers", "orders")):
    sides = [Side(query, name, folder / f"{name}.csv") for name in names]
    return play_both(lambda party, *rest: sides[party is mage.GARBLER].run(party, *rest))


JOIN = "FROM customers c JOIN orders o ON o.id = c.id"


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT count(*), count(age), sum(amount), avg(age), min(day) AS day, max(amount) {JOIN}",
        f"SELECT count(*) AS n, sum(amount) AS s {JOIN} WHERE age > 200",
        f"SELECT count(*) AS n {JOIN} GROUP BY round((age - 40) / 1000) ORDER BY n",
        f"SELECT region, channel, sum(amount * age) AS s {JOIN}"
        " WHERE amount > 5 GROUP BY ALL ORDER BY ALL",
        f"SELECT region, count(*) AS n {JOIN}"
        " WHERE day >= since AND (age < 30 OR amount > 50) GROUP BY 1 ORDER BY n DESC, 1",
        f"SELECT year(day) AS y, round(avg(amount), 2) AS a {JOIN}"
        " GROUP BY y HAVING count(*) > 20 AND avg(age) > 1 ORDER BY y LIMIT 2",
        "SELECT count(*) FILTER (region = channel) AS n, sum(amount / age) AS s"
        " FROM orders JOIN customers USING (id)",
    ],
)
def test_a_query_agrees_with_duckdb(shop, query):
    database = duckdb.connect()
    database.execute(f"CREATE TABLE customers AS FROM '{shop}/customers.csv'")
    database.execute(f"CREATE TABLE orders AS FROM '{shop}/orders.csv'")
    expected = database.sql(query)
    for names, rows in answers(shop, query).values():
        assert names == expected.columns
        rows = [[float(x) if isinstance(x, Decimal) else x for x in row] for row in rows]
        assert rows == [
            [pytest.approx(x) if isinstance(x, float) else x for x in row]
            for row in expected.fetchall()
        ]


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        (f"SELECT region, amount {JOIN}", "must be in an aggregate"),
        (f"SELECT * {JOIN}", "must be in an aggregate"),
        (f"SELECT count(DISTINCT age) {JOIN}", "cannot have DISTINCT"),
        (f"SELECT median(age) {JOIN}", "cannot have median"),
        (f"SELECT count(*) {JOIN} WHERE age IN (SELECT 1)", "cannot have"),
        (f"SELECT count(*) {JOIN.replace('JOIN', 'LEFT JOIN')}", "a LEFT JOIN"),
        (f"SELECT count(*) {JOIN.replace('=', '<')}", "without equal keys"),
        (f"SELECT count(*) {JOIN} GROUP BY region COLLATE NOCASE", "cannot have .*COLLATE"),
        (f"SELECT count(*) {JOIN.replace(' c ', ' c(age, id) ')}", "not just a name"),
        (f"SELECT count(*) {JOIN.replace(' c ', ' c TABLESAMPLE 1% ')}", "not just a name"),
        (f"SELECT age // 10 AS age, count(*) {JOIN} GROUP BY age", "both a column and the alias"),
        (f"SELECT -age AS age {JOIN} GROUP BY 1 ORDER BY age + 0", "both a column and the alias"),
        (f"SELECT count(*) {JOIN} WHERE to_days(age) = to_hours(o.id)", "the interval"),
        (f"SELECT sum(age * 1e-10) {JOIN}", "would lose its digits"),
        (f"SELECT count(*) {JOIN.replace('.id', '.id * 1e-14')}", "only past 12 decimal places"),
        (f"SELECT sum(id) {JOIN}", "in both tables, or in neither"),
        (f"SELECT sum(c.nothing) {JOIN}", "no column c.nothing"),
        (f"SELECT count(*) {JOIN} WHERE region < channel", "on text and text"),
        (
            "SELECT count(*) FROM customers, orders WHERE age = channel",
            "numbers on one side|text on one side",
        ),
    ],
)
def test_what_a_query_cannot_do_is_named(shop, query, complaint):
    with pytest.raises(UsageError, match=complaint):
        answers(shop, query)


@pytest.mark.parametrize("amount", ["CASE WHEN age > 30 THEN amount END", "amount % age"])
def test_an_operator_that_the_circuit_lacks_is_refused_before_meeting(shop, amount):
    with pytest.raises(UsageError, match="where it needs both sides"):
        Side(f"SELECT sum({amount}) {JOIN}", "customers", shop / "customers.csv")


def test_a_query_takes_gmw_where_the_planner_chooses_it(shop, monkeypatch):
    def counted(self, *arguments, **options):
        sharers.append(honest(self, *arguments, **options))

    honest, sharers = Sharer.__init__, []
    monkeypatch.setattr(Sharer, "__init__", counted)
    monkeypatch.setattr(GmwCosts, "seconds", lambda *_: 0)
    test_a_query_agrees_with_duckdb(shop, f"SELECT count(*), max(age) {JOIN}")
    assert len(sharers) == 2
