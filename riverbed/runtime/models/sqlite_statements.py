"""What one SQL statement does to the taint of a database, and what taint its answer has."""

from __future__ import annotations

from ..exits import files, verdicts
from .sqlite_text import first_word

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TRANSACTIONS = frozenset(["begin", "commit", "end", "rollback", "savepoint", "release"])
_QUERIES = ("select", "values")
_CHANGES = ("insert", "replace", "update", "delete", "with")


class Statement:
    """One execution: what to do before it, and which of its rows are clean."""

    def __init__(self, connection: Any, sql: str, parameters: Any, from_user: bool) -> None:
        self._connection, self._rows = connection, connection._riverbed_rows
        self._sql, self._parameters = sql, parameters
        self.word = first_word(sql)
        self.tainted = from_user or connection._riverbed_named_by_user
        self.clean_rows: Any = ()
        self.text_tainted = self.rowid_tainted = False
        self.only_reads = self.word in _QUERIES
        self._tables_before: set[str] | None = None

    def before(self) -> None:
        if self.word in _TRANSACTIONS or (self.tainted and self.only_reads):
            return
        extent = self._rows.extent(self._connection)
        if extent is None and not self.tainted:
            return
        if self.only_reads or self.word in _CHANGES:
            self._before_data(extent)
        else:
            self._before_other(extent)

    def _before_data(self, extent: bytes | None) -> None:
        connection, rows = self._connection, self._rows
        plan = rows.plan(connection, self._sql, self._parameters)
        self.only_reads = not (plan.written or plan.deleted)
        if extent == files.WHOLE:
            stores = plan.written and (self.tainted or plan.read)
            if stores and (self.tainted or len(rows.paths(connection)) > 1):
                rows.taint(connection, files.WHOLE)
            self.tainted = True
        elif self.only_reads:
            self.tainted = self.tainted or bool(rows.tainted_tables(connection, plan.read))
        else:
            self._before_change(plan)

    def _before_change(self, plan: Any) -> None:
        connection, rows = self._connection, self._rows
        listed = rows.has_list(connection, for_writing=True)
        reads = listed and not self.tainted and bool(rows.tainted_tables(connection, plan.read))
        stores = bool(plan.written) and (self.tainted or (reads and plan.moves_data))
        self.tainted = self.tainted or reads
        if stores and (plan.elsewhere or len(rows.paths(connection)) > 1):
            rows.taint(connection, files.WHOLE)
            return
        if stores:
            rows.taint(connection, files.BY_ROW)
            if not listed:
                rows.make_list(connection)
        if stores or listed:
            for table in plan.written | plan.deleted:
                rows.watch(connection, table, stores and table in plan.written)
        rows.statement_tainted = stores

    def _before_other(self, extent: bytes | None) -> None:
        connection, rows = self._connection, self._rows
        if self.word == "vacuum" and "into" in self._sql.lower():
            raise connection.NotSupportedError("Riverbed cannot follow VACUUM INTO; use backup()")
        if self.word == "attach" and self.tainted:
            verdicts.judge_storage("file name", verdicts.HIDDEN)
        elif self.tainted and self.word in ("create", "alter", "pragma"):
            if self.word != "pragma" or "=" in self._sql:
                rows.taint(connection, files.WHOLE)
        elif self.word == "create":
            plan = rows.plan(connection, self._sql, self._parameters)
            copies = plan.creates and plan.selects
            if copies and (extent == files.WHOLE or rows.tainted_tables(connection, plan.read)):
                rows.taint(connection, files.WHOLE)
        elif extent == files.BY_ROW and rows.has_list(connection, for_writing=False):
            if self.word == "alter":
                rows.stop_watching(connection)
                self._tables_before = rows.table_names(connection)
            elif self.word == "vacuum":
                rows.prepare_for_vacuum(connection)
        self.tainted = self.tainted or extent == files.WHOLE

    def after(self, from_user: bool) -> None:
        connection, rows = self._connection, self._rows
        if not self.only_reads:
            if self.word not in _CHANGES and self.word not in ("begin", "commit", "end"):
                rows.forget_schema()
            if self._tables_before is not None:
                now = rows.table_names(connection)
                for old, new in zip(
                    sorted(self._tables_before - now), sorted(now - self._tables_before)
                ):
                    rows.rename(connection, old, new)
        elif not from_user and not connection._riverbed_named_by_user:
            # Now, since the query holds its snapshot: another process may have written meanwhile.
            extent = rows.extent(connection)
            self.tainted = self.tainted or extent == files.WHOLE
            if extent == files.BY_ROW:
                plan = rows.plan(connection, self._sql, self._parameters)
                tables = rows.tainted_tables(connection, plan.read)
                if tables:
                    self.tainted = True
                    found = rows.clean_answer(connection, self._sql, self._parameters, plan, tables)
                    self.clean_rows = found
                if self._reads_a_rowid(plan):
                    self.tainted, self.clean_rows = True, ()
        self.tainted_writes = rows.tainted_writes

    def _reads_a_rowid(self, plan: Any) -> bool:
        """SQLite keeps copies of rowids outside the rows, and the user may have chosen one."""
        latest = self._rows.rowid_from_user and "last_insert_rowid" in plan.functions
        return bool(latest or "sqlite_sequence" in self._sql.lower())

    def note_rowid(self, rowid: int | None) -> None:
        """A rowid that stands in a tainted statement is the user's; another is SQLite's count."""
        given = (
            self._parameters.values() if isinstance(self._parameters, dict) else self._parameters
        )
        in_text = self.text_tainted and str(rowid) in self._sql
        self.rowid_tainted = self.tainted and (in_text or rowid in given or str(rowid) in given)
        self._rows.rowid_from_user = self.rowid_tainted

    def is_clean(self, row: Any) -> bool:
        if self._rows.tainted_writes != self.tainted_writes:
            return False
        try:
            return not self.tainted or row in self.clean_rows
        except TypeError:
            return False
