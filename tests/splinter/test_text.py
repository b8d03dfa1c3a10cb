"""Names and values stay text: in SQL, notebooks, terminals, spreadsheets and metrics."""

import csv
import io
import urllib.request

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from prometheus_client.parser import text_string_to_metric_families

from hushkit import splinter
from hushkit.common.tables.sql import identifier, literal
from tests.splinter.providers import running, urls
from tests.support.commands import run_hushkit

TABLE = 't"; DROP TABLE t; --\n<i>'
COLUMN = "=<script>\"x'</script>\x1b[2J{}"
VALUES = ["<img src=x onerror=alert(1)>", '=HYPERLINK("x")', "'); --", "\x1b]0;title\x07"]
SELECT = f"SELECT {identifier(COLUMN)} FROM {identifier(TABLE)}"


@pytest.fixture(scope="module")
def served():
    with running({TABLE: pd.DataFrame({COLUMN: VALUES})}) as providers:
        yield urls(providers)


def test_in_sql_and_notebooks(served):
    with splinter.connect(served) as db:
        for value in VALUES:
            secret = db.execute(f"{SELECT} WHERE {identifier(COLUMN)} = ?", [value])
            public = f"{SELECT} WHERE PUBLIC({identifier(COLUMN)} = {literal(value)})"
            assert secret.fetchall() == db.execute(public).fetchall() == [(value,)]
        result = db.execute(SELECT)
        explained = db.explain(f"{SELECT} WHERE PUBLIC({identifier(COLUMN)} <> '<img src=x>')")
        for thing in (result, explained, db.tables()):
            page = BeautifulSoup(thing._repr_html_(), "html.parser")
            assert not page.select("img, script, i")
            assert "<script>" in page.text
        assert VALUES[0] not in repr(result)
        assert next(result) == (VALUES[0],), "showing a result fetches nothing"


def test_in_terminals_spreadsheets_and_metrics(served):
    command = ["splinter", "query", SELECT, *(word for url in served for word in ("-p", url))]
    assert "\x1b" not in run_hushkit(*command).stdout
    cells = [
        row[0] for row in csv.reader(io.StringIO(run_hushkit(*command, "--format=csv").stdout))
    ]
    assert len(cells) == 1 + len(VALUES)
    assert not any(cell.startswith("=") for cell in cells)
    with urllib.request.urlopen(f"{served[0]}/metrics") as response:
        families = {f.name: f for f in text_string_to_metric_families(response.read().decode())}
    assert families["splinter_table_rows"].samples[0].labels["table"] == TABLE
