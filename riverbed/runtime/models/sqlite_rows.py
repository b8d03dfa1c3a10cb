"""Which rows of a SQLite database hold user data.

A table in the database lists them, so the list commits, rolls back and is copied with the rows.
Temporary triggers keep it. To learn which rows of an answer are clean, the query is put again to
the clean rows alone: a row that is in that answer too owes nothing to user data. Where either
fails, the whole table or the whole database is tainted.
"""

from __future__ import annotations

import _thread

from ..exits import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Tools leave tables with this prefix alone, and SQLite refuses to drop them.
LIST = "sqlite_riverbed_1"
_TRIGGER = "riverbed "
_EVERY_ROW = "'all'"
_LONGEST_CLEAN_ANSWER = 10_000
_REMEMBERED_PLANS = 256
_OK, _DENY, _IGNORE = 0, 1, 2
_CREATE_TABLE, _CREATE_TEMP_TABLE, _DELETE, _INSERT, _READ, _SELECT, _UPDATE = (
    2,
    4,
    9,
    18,
    20,
    21,
    23,
)
_FUNCTION = 31
# Databases in memory may share their cache, which a connection cannot tell.
_shared_memory = {"rows": False, "whole": False}


def _name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def decoded(text: bytes) -> str:
    return text.decode("utf-8", "surrogateescape")


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class Plan:
    """What a statement touches, as SQLite reports while compiling it."""

    def __init__(self) -> None:
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.deleted: set[str] = set()
        self.functions: set[str] = set()
        self.selects = self.indirect = self.elsewhere = self.creates = False

    def note(self, action: int, first: Any, second: Any, schema: Any, source: Any) -> None:
        self.indirect |= source is not None
        self.selects |= action == _SELECT
        self.creates |= action in (_CREATE_TABLE, _CREATE_TEMP_TABLE)
        if action == _FUNCTION:
            self.functions.add(second.lower())
        elif action in (_READ, _INSERT, _UPDATE, _DELETE) and not first.startswith("sqlite_"):
            group = {_READ: self.read, _DELETE: self.deleted}.get(action, self.written)
            group.add(first.lower())
            # SQLite folds only ASCII, so no stand-in under the listed name would hide this table.
            self.indirect |= first.lower().encode() != first.encode().lower()
            self.elsewhere |= group is self.written and schema != "main"

    @property
    def moves_data(self) -> bool:
        """Whether it may copy one row's data into another row."""
        return self.selects or self.indirect or len(self.read | self.written) > 1


class Rows:
    """One connection's view of the taint. It holds no reference to that connection, which CPython
    must stay free to close when the app drops it."""

    def __init__(self, native: Any, shares_memory: bool) -> None:
        self.lock = _thread.RLock()
        self.internal = False
        self.statement_tainted = False
        self.running: Any = None
        self.app_authorizer: Any = None
        self.app_functions: set[str] = set()
        self.tainted_writes = 0
        self.rowid_from_user = False
        self._native = native
        self._memory = _shared_memory if shares_memory else {"rows": False, "whole": False}
        self._paths: list[str] | None = None
        self._plans: dict[str, Plan] = {}
        self._noting: Plan | None = None
        self._compilations = 0
        self._schema: Any = None
        self._hooked = False

    def ask(self, connection: Any, sql: str, parameters: Any = (), limit: int = -1) -> Any:
        """Run a statement of our own. Its first word must not make Python open a transaction."""
        internal, self.internal = self.internal, True
        text_factory, connection.text_factory = connection.text_factory, decoded
        cursor = self._native.Cursor(connection)
        try:
            cursor.execute(sql, parameters)
            return cursor.fetchall() if limit < 0 else cursor.fetchmany(limit)
        finally:
            cursor.close()
            self.internal, connection.text_factory = internal, text_factory

    def _change(self, connection: Any, sql: str, parameters: Any = ()) -> None:
        self.ask(connection, f"WITH unused AS (SELECT 1) {sql}", parameters)

    def paths(self, connection: Any) -> list[str]:
        """The files of the main database and of those attached; empty for one in memory."""
        if self._paths is None:
            listed = self.ask(connection, "PRAGMA database_list")
            self._paths = [path for _, schema, path in listed if schema != "temp"]
        return self._paths

    def forget_schema(self) -> None:
        self._paths = None
        self._plans.clear()

    def extent(self, connection: Any) -> bytes | None:
        """`files.WHOLE`, `files.BY_ROW`, or None for a database without user data."""
        paths = self.paths(connection)
        labels = {files.label(path) for path in paths if path} - {None}
        if self._memory["rows"]:
            labels.add(files.BY_ROW)
        if not labels and not self._memory["whole"]:
            return None
        by_row = labels == {files.BY_ROW} and len(paths) == 1 and not self._memory["whole"]
        return files.BY_ROW if by_row else files.WHOLE

    def taint(self, connection: Any, extent: bytes) -> None:
        """User data is about to be stored."""
        self.tainted_writes += 1
        paths = self.paths(connection)
        for path in filter(None, paths):
            files.guard_content(path, "database", extent)
        # A temporary table is in no file, even if the database is.
        if not all(paths) or extent == files.WHOLE:
            self._memory["rows" if extent == files.BY_ROW else "whole"] = True

    def hook(self, connection: Any, *, again: bool = False) -> None:
        """Setting the authorizer `again` makes SQLite put its cached statements before it."""
        kind = self._native.Connection
        if again or not self._hooked:
            kind.set_authorizer(connection, self._authorise)
        if not self._hooked:
            self._hooked = True
            kind.create_function(connection, "riverbed_tainted", 0, lambda: self.statement_tainted)

    def _authorise(self, action: int, *details: Any) -> Any:
        first, second, schema, source = map(self._text, details)
        if source is not None and source.startswith(_TRIGGER):
            return _OK
        if self._noting is not None:
            self._noting.note(action, first, second, schema, source)
        if self.internal:
            return _OK
        if first == LIST and action in (_READ, _INSERT, _UPDATE, _DELETE):
            return _IGNORE if action == _READ else _DENY
        if self.app_authorizer is None:
            return _OK
        return self.app_authorizer(action, *details)

    def _text(self, detail: Any) -> Any:
        """PyPy gives an authorizer C strings."""
        if detail is None or isinstance(detail, str):
            return detail
        return self._native._ffi.string(detail).decode() if detail else None

    def plan(self, connection: Any, sql: str, parameters: Any) -> Plan:
        """Raises what the statement itself would, if it does not compile."""
        self.hook(connection)
        # Inside a transaction, a read would take a lock that a write may be unable to upgrade.
        if not connection.in_transaction:
            schema = self.ask(connection, "PRAGMA schema_version")
            if schema != self._schema:
                self._schema = schema
                self._plans.clear()
        if sql not in self._plans:
            if len(self._plans) >= _REMEMBERED_PLANS:
                self._plans.clear()
            plan = self._noting = Plan()
            # The comment defeats the statement cache, as only compiling consults the authorizer.
            self._compilations += 1
            try:
                self.ask(connection, f"/* {self._compilations} */ EXPLAIN {sql}", parameters, 1)
            finally:
                self._noting = None
            self._plans[sql] = plan
        return self._plans[sql]

    def has_list(self, connection: Any, *, for_writing: bool) -> bool:
        try:
            if for_writing and connection.in_transaction:
                self._change(connection, f"DELETE FROM {LIST} WHERE 0")
            else:
                self.ask(connection, f"SELECT 1 FROM {LIST} WHERE 0")
        except self._native.OperationalError as error:
            if "no such table" not in str(error):
                raise
            return False
        return True

    def make_list(self, connection: Any) -> None:
        self.ask(connection, "PRAGMA writable_schema = ON")
        try:
            columns = "name TEXT, row, PRIMARY KEY (name, row)"
            self.ask(connection, f"CREATE TABLE IF NOT EXISTS {LIST} ({columns}) WITHOUT ROWID")
        finally:
            self.ask(connection, "PRAGMA writable_schema = OFF")

    def tainted_tables(self, connection: Any, tables: set[str]) -> list[str]:
        if not tables or not self.has_list(connection, for_writing=False):
            return []
        query = f"SELECT 1 FROM {LIST} WHERE name = ? LIMIT 1"
        return [table for table in sorted(tables) if self.ask(connection, query, (table,))]

    def watch(self, connection: Any, table: str, tainted: bool) -> None:
        """Have the list follow the changes that are about to be made to `table`."""
        try:
            self.ask(connection, f"SELECT _rowid_ FROM main.{_name(table)} WHERE 0")
        except self._native.OperationalError as error:
            if "no such" not in str(error):
                raise
            if tainted:
                self._taint_table(connection, table)
            return
        if tainted and self._hides_its_rowid(connection, table):
            self._taint_table(connection, table)
        try:
            for event, body in _trigger_bodies(table).items():
                trigger = f"TEMP TRIGGER IF NOT EXISTS {_name(f'{_TRIGGER}{event} {table}')}"
                target = f"AFTER {event} ON main.{_name(table)}"
                self.ask(connection, f"CREATE {trigger} {target} BEGIN {body} END")
        except self._native.OperationalError as error:
            # A virtual table keeps its data who knows where; a view's own triggers are followed.
            if "cannot create" not in str(error):
                raise
            if tainted and "virtual" in str(error):
                self.taint(connection, files.WHOLE)

    def _hides_its_rowid(self, connection: Any, table: str) -> bool:
        columns = self.ask(connection, f"PRAGMA main.table_xinfo({_name(table)})")
        return any(column[1].lower() == "_rowid_" for column in columns)

    def _taint_table(self, connection: Any, table: str) -> None:
        self._change(connection, f"INSERT OR IGNORE INTO {LIST} VALUES (?, {_EVERY_ROW})", (table,))

    def table_names(self, connection: Any) -> set[str]:
        query = "SELECT name FROM sqlite_master WHERE type = 'table'"
        return {name.lower() for (name,) in self.ask(connection, query)}

    def stop_watching(self, connection: Any) -> None:
        query = f"SELECT name FROM sqlite_temp_master WHERE name LIKE '{_TRIGGER}%'"
        for (trigger,) in self.ask(connection, query):
            self.ask(connection, f"DROP TRIGGER temp.{_name(trigger)}")

    def rename(self, connection: Any, old: str, new: str) -> None:
        self._change(
            connection, f"UPDATE OR REPLACE {LIST} SET name = ? WHERE name = ?", (new, old)
        )

    def prepare_for_vacuum(self, connection: Any) -> None:
        """VACUUM may renumber the rows of a table that has no INTEGER PRIMARY KEY."""
        for table in self.tainted_tables(connection, self.table_names(connection)):
            columns = self.ask(connection, f"PRAGMA table_info({_name(table)})")
            if [column[2].upper() for column in columns if column[5]] != ["INTEGER"]:
                self._taint_table(connection, table)

    def clean_answer(
        self, connection: Any, sql: str, parameters: Any, plan: Plan, tables: list[str]
    ) -> Any:
        """Rows that a query gives without the tainted rows of `tables`; maybe not all of them."""
        bare = "".join(letter for letter in sql.lower() if letter.isalnum() or letter == ".")
        # A view or a qualified name would reach past the stand-ins, and the app's own functions
        # must not be called twice.
        if plan.indirect or "main." in bare or plan.functions & self.app_functions:
            return ()
        stand_ins = ", ".join(
            f"{_name(table)} AS (SELECT * FROM main.{_name(table)} WHERE NOT EXISTS (SELECT 1 FROM "
            f"{LIST} AS l WHERE l.name = {_literal(table)} "
            f"AND l.row IN ({_name(table)}._rowid_, {_EVERY_ROW})))"
            for table in tables
        )
        query = f"WITH {stand_ins} SELECT * FROM ({sql.rstrip().rstrip(';')}\n)"
        try:
            return set(self.ask(connection, query, parameters, _LONGEST_CLEAN_ANSWER))
        except (self._native.Error, self._native.Warning, TypeError):
            return ()


def _trigger_bodies(table: str) -> dict[str, str]:
    # No conflict clause, since that of the app's statement would override it.
    old, new = (f"name = {_literal(table)} AND row = {age}._rowid_" for age in ("OLD", "NEW"))
    add = f"INSERT INTO {LIST} SELECT {_literal(table)}, NEW._rowid_ WHERE"
    was, already = (f"EXISTS (SELECT 1 FROM {LIST} WHERE {row})" for row in (old, new))
    return {
        "INSERT": f"DELETE FROM {LIST} WHERE {new}; {add} riverbed_tainted();",
        "UPDATE": f"{add} (riverbed_tainted() OR {was}) AND NOT {already};",
        "DELETE": f"DELETE FROM {LIST} WHERE {old};",
    }
