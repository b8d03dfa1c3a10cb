"""The shell, PostgreSQL's clients, SQLAlchemy, Arrow, Polars and asyncio."""

import asyncio
import os
import re
import subprocess
import sys
import warnings
from datetime import date
from decimal import Decimal
from itertools import chain
from pathlib import Path

import pandas as pd
import pexpect
import psycopg
import pytest
import sqlalchemy

from hushkit import splinter
from tests.splinter.oracle import assert_same
from tests.splinter.providers import urls
from tests.support.commands import hushkit_service, run_hushkit

ROW = "SELECT id, name, city, price, stars, opened, late, name::BLOB FROM shops WHERE id = ?"


def flags(providers):
    return [word for url in urls(providers[:2]) for word in ("-p", url)]


def test_the_shell_completes_remembers_and_stores_nothing(providers, tmp_path):
    env = os.environ | {"HOME": str(tmp_path), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    arguments = ["-m", "hushkit", "splinter", "shell", *flags(providers)]
    shell = pexpect.spawn(sys.executable, arguments, env=env, cwd=tmp_path, timeout=120)

    def enter(keys, expected):
        shell.expect_exact("\x1b[?2004h")  # a new prompt
        shell.send(keys)
        shell.expect_exact(expected)

    enter("\\d shops\r", "DECIMAL(6,2)")
    enter("SELECT nope FROM shops;\r", "error: ")
    enter("SELECT upper(name) FROM sho\t", "ps")
    shell.send("\rWHERE id = 7;\r")
    shell.expect_exact("SHOP 0007")
    enter("\x1b[A", "WHERE")
    shell.send("\r")
    shell.expect_exact("SHOP 0007")
    enter("\\q\r", pexpect.EOF)
    assert not list(tmp_path.iterdir())


def test_the_shell_runs_a_script(providers):
    script = (
        "\\d\nSELECT ';\n' = name AS same FROM shops -- one;\nWHERE id = 1; SELECT 1/; \nSELECT 7"
    )
    result = run_hushkit(
        "splinter", "shell", *flags(providers), "--format=csv", input=script, status=1
    )
    assert "cities,3," in result.stdout
    assert result.stdout.endswith("same\nFalse\n7\n7\n")
    assert result.stderr.count("error: ") == 1


@pytest.fixture(scope="module")
def gateway(_shared_providers):
    command = ["splinter", "gateway", *flags(_shared_providers), "--listen=127.0.0.1:0"]
    with hushkit_service(*command) as (child, url):
        yield url
        assert child.log == f"listening on {url}"


def test_psql(gateway, providers):
    def psql(command):
        done = subprocess.run(
            ["psql", "-XAt", gateway, "-c", command], capture_output=True, text=True
        )
        return done.stdout + done.stderr

    assert (
        psql("SELECT name, late, [id] FROM public.shops WHERE city = 'Zürich' AND id < 2")
        == "shop 0001|f|[1]\n"
    )
    assert not any("Zürich".encode() in body for _, body in providers[0].requests)
    assert psql("BEGIN; SELECT count(*) FROM cities; COMMIT") == "BEGIN\n3\nCOMMIT\n"
    assert "|shops|table|" in psql("\\dt")
    assert "HINT:  Add a term" in psql("SELECT id FROM shops WHERE abs(price - 1) < 2")
    columns = "SELECT column_name FROM information_schema.columns WHERE table_name = 'cities'"
    assert psql(columns) == "city\ncountry\n"
    assert psql("SELECT count(*) AS pg_total FROM cities") == "3\n"
    assert "price|numeric(6,2)|||\n" in psql("\\d shops")
    for command in ("\\d", "\\d+ cities", "\\dn", "\\l", "\\dv", "\\di", "\\df", "\\du", "\\dt+"):
        assert "ERROR" not in psql(command), command


def test_a_secret_that_looks_like_the_catalog_changes_no_traffic(gateway, providers):
    def seen(source):
        for provider in providers:
            provider.sizes.clear()
        with psycopg.connect(gateway) as connection:
            connection.execute(f"SELECT count(*) FROM {source}")
        return [provider.sizes.copy() for provider in providers[:2]]

    def paths(sizes):
        return [path for path, _, _ in sizes[0]]

    values = ("pg_class version()", "shop")
    seen("shops WHERE name = 'new to the gateway'")
    odd, usual = (seen(f"shops WHERE name = '{value}'") for value in values)
    assert odd == usual
    # The controls: a real question about the catalog, and the same values in public.
    assert paths(seen("pg_class")) != paths(usual)
    odd, usual = (seen(f"shops WHERE PUBLIC(name = '{value}')") for value in values)
    assert paths(odd) == paths(usual) and odd != usual


def test_what_other_clients_ask_on_connecting(gateway):
    script = Path(__file__).with_name("corpus").joinpath("catalog.sql").read_text()
    with psycopg.connect(gateway, autocommit=True) as connection:
        for wanted, sql in re.findall(r"(?ms)^-- shows: (.*?)\n(.*?);$", script):
            rows = connection.execute(sql).fetchall()
            assert wanted in (map(str, chain(*rows)) if rows else ["nothing"]), sql
    url = gateway.replace("postgresql:", "postgresql+psycopg:")
    engine = sqlalchemy.create_engine(url)
    cities = sqlalchemy.Table("cities", sqlalchemy.MetaData(), autoload_with=engine)
    assert [(c.name, str(c.type)) for c in cities.c] == [("city", "TEXT"), ("country", "TEXT")]
    assert sorted(sqlalchemy.inspect(engine).get_table_names()) == ["cities", "shops"]
    engine.dispose()


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg(gateway, providers, plain, binary):
    with psycopg.connect(gateway) as connection:

        def run(sql, *values):
            return connection.execute(sql.replace("?", "%s"), values, binary=binary).fetchall()

        for number in range(7):  # from the sixth time on, it is prepared
            assert_same(run(ROW, number), plain.execute(ROW, [number]).fetchall())
        sql = "SELECT count(*), sum(id) FROM shops WHERE opened = ? AND price < ? AND late = ?"
        for values in [(date(2020, 1, 14), Decimal("30.5"), False), (None, 1.5, True)]:
            assert run(sql, *values) == plain.execute(sql, values).fetchall()
        assert run("SELECT id FROM shops WHERE name = ? OR id = ANY(?)", "shop 0009", [3]) == [
            (3,),
            (9,),
        ]
        with pytest.raises(psycopg.ProgrammingError, match="no table"):
            run("SELECT 1 FROM nowhere WHERE x = ?", 1)
        connection.rollback()
        assert run("SHOW TimeZone") == [("UTC",)]


def test_the_gateway_stays_on_this_machine(providers):
    command = ["splinter", "gateway", *flags(providers), "--listen=0.0.0.0:0"]
    assert "only on this machine" in run_hushkit(*command, status=2).stderr


def test_sqlalchemy_and_pandas(db, providers):
    with warnings.catch_warnings(action="error"):
        frame = pd.read_sql("SELECT name FROM shops WHERE id = ?", db.engine(), params=(7,))
        assert frame.name.tolist() == ["shop 0007"]
        assert pd.read_sql("cities", db.engine()).country.tolist() == ["NO", "CH", "CH"]
    url = sqlalchemy.URL.create("splinter", query={"provider": urls(providers[:2]), "grace": "5"})
    engine = sqlalchemy.create_engine(url)
    shops = sqlalchemy.Table("shops", sqlalchemy.MetaData(), autoload_with=engine)
    query = sqlalchemy.select(shops.c.id, shops.c.price).where(shops.c.kind.in_([7, 14]))
    with engine.connect() as connection:
        found = connection.execute(query.order_by(shops.c.id).limit(2000).offset(1)).all()
    engine.dispose()
    assert (found[0], len(found)) == ((2, Decimal("8.29")), 299)


def test_arrow_and_polars(db, plain):
    sql = "SELECT id, price, opened, [city] AS cities FROM shops WHERE id < ? ORDER BY id DESC"
    assert (
        db.execute(sql, [5]).arrow().to_pylist()
        == plain.sql(sql, params=[5]).to_arrow_table().to_pylist()
    )
    cursor = db.execute("SELECT name FROM shops WHERE kind = 0 ORDER BY id LIMIT 3")
    cursor.fetchone()
    assert cursor.pl()["name"].to_list() == ["shop 0040", "shop 0080"]
    assert cursor.fetchall() == []


async def test_asyncio(providers):
    sql = "SELECT name FROM shops WHERE id = ?"
    async with await splinter.connect_async(urls(providers[:2])) as db:
        cursors = await asyncio.gather(*(db.execute(sql, [number]) for number in range(5)))
        assert [each.fetchone()[0] for each in cursors] == [f"shop 000{n}" for n in range(5)]
        assert (await db.explain(sql)).stats.rounds == 1
        assert len(await db.tables()) == 2
    with pytest.raises(splinter.InterfaceError, match="closed"):
        await db.execute(sql, [1])
