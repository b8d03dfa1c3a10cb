"""The table reader: typed and as text, it gives the same rows and columns, or a refusal."""

import io
import tempfile
from contextlib import redirect_stderr, suppress
from pathlib import Path

import duckdb

from hushkit import UsageError
from hushkit.common.tables import load_table, load_text

DATABASE = duckdb.connect(config={"threads": 1})


def seeds():
    return [
        b'name,paid,when\n"Aho, A",1.5,2024-01-15\nBerg,"1,200.50",2024-02-01 08:30\n',
        "Orders\r\n\r\nort;summe\r\nKöln;1.234,5\r\nBonn;(12)\r\n".encode("cp1252"),
        "a\tb\n15-Jan-24\ttrue\nNA\t\n".encode("utf-16"),
        b"area,item,sold\nEast,a,1.5\nEast,b,2\nEast Total,,4\nWest,a,1e3\nTotal costs,,7\nx,y,1\n",
        b'{"a": 1, "b": {"c": [2]}}\n{"a": null, "d": "x"}\n',
    ]


def check(data):
    with (
        tempfile.NamedTemporaryFile() as file,
        DATABASE.cursor() as database,
        redirect_stderr(io.StringIO()),
        suppress(UsageError),
    ):
        Path(file.name).write_bytes(data)
        database.execute("DROP TABLE IF EXISTS text; DROP TABLE IF EXISTS typed")
        load_text(database, "text", file.name)
        load_table(database, "typed", file.name)
        text, typed = database.table("text"), database.table("typed")
        assert (text.columns, text.shape) == (typed.columns, typed.shape)
