"""Splitting a SQL script, against SQLite running it whole."""

import sqlite3
from contextlib import closing

from hushkit.riverbed.runtime.models.sqlite_text import first_word, statements_of

# These could reach files.
REFUSED = (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_PRAGMA)


def seeds():
    return [
        b"BEGIN; INSERT INTO t VALUES ('a;''b'); -- c;\n/* d; */ SELECT 1 [e;], 2 `f;`",
        b'CREATE TEMP TRIGGER "x;" AFTER INSERT ON t BEGIN SELECT 1; DELETE FROM t; END; SELECT 1',
        b"EXPLAIN CREATE TRIGGER x AFTER INSERT ON t BEGIN SELECT CASE 1 WHEN 1 THEN 2 END; END;;",
    ]


def effect(run):
    """What a script leaves in a new database, or None if it fails."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.set_authorizer(lambda action, *_: action in REFUSED)
        database.set_progress_handler(lambda: True, 100_000)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10_000)
        database.execute("CREATE TABLE t (a)")
        try:
            run(database)
        except (sqlite3.Error, UnicodeError):
            return None
        return database.total_changes, database.in_transaction


def check(data):
    script = data[:400].decode(errors="replace").replace("\0", "")
    statements = statements_of(script)
    assert all(first_word(sql) and sql in script for sql in statements)
    if (whole := effect(lambda database: database.executescript(script))) is not None:
        # `execute` refuses two statements at once, and half of one.
        parts = effect(lambda database: [database.execute(sql).close() for sql in statements])
        assert parts == whole or any(mark in script for mark in "?:@$#")  # Unbound parameters.
