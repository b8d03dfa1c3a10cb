"""`sqlite3`: connections and cursors that consult and keep the taint of each row."""

from __future__ import annotations

import _thread

from ..exits import files, verdicts
from ..flow.calls import prepare
from ..flow.twins import plain, twin
from ..flow.values import always_tainted, carries, inert, mark, mark_error, mark_fresh, tainted
from ..interpreter import Namespace, impersonate, replace, to_text
from .files import spelled
from .sqlite_rows import Rows
from .sqlite_text import first_word, statements_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TRANSACTIONS = frozenset(["begin", "commit", "end", "rollback", "savepoint", "release"])
_QUERIES = ("select", "values")
_CHANGES = ("insert", "replace", "update", "delete", "with")
_native = Namespace()


class _Fetching(_thread._local):
    """Converters are registered for the whole module, and are not told for whom they work."""

    tainted = False


_fetching = _Fetching()


def _bindings(parameters: Any) -> tuple[Any, bool]:
    """The parameters adapted, which shows any taint in the app's objects, and whether it did."""
    if isinstance(parameters, dict):
        named = {plain(name): _adapted(value) for name, value in parameters.items()}
        bare = {name: plain(value) for name, value in named.items()}
        if hasattr(parameters, "__missing__"):
            return parameters, True
        return bare, carries(named)
    if not (hasattr(parameters, "__getitem__") and hasattr(parameters, "__len__")):
        return parameters, carries(parameters)
    values = [_adapted(parameters[place]) for place in range(len(parameters))]
    return [plain(value) for value in values], carries(values)


def _adapted(value: Any) -> Any:
    if inert(value):
        return value
    if tainted(value) and inert(plain(value)):
        return value
    adapter = _native.adapters.get((value.__class__, _native.PrepareProtocol))
    if adapter is not None:
        return prepare(adapter)(value)
    conformed = (
        value.__conform__(_native.PrepareProtocol) if hasattr(value, "__conform__") else None
    )
    return value if conformed is None else conformed


class _Statement:
    """One execution: what to do before it, and which of its rows are clean."""

    def __init__(self, connection: Any, sql: str, parameters: Any, from_user: bool) -> None:
        self._connection, self._rows = connection, connection._riverbed_rows
        self._sql, self._parameters = sql, parameters
        self.word = first_word(sql)
        self.tainted = from_user or connection._riverbed_named_by_user
        self.clean_rows: Any = ()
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
            raise _native.NotSupportedError("Riverbed cannot follow VACUUM INTO; use backup()")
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
        self.tainted_writes = rows.tainted_writes

    def is_clean(self, row: Any) -> bool:
        if self._rows.tainted_writes != self.tainted_writes:
            return False
        try:
            return not self.tainted or row in self.clean_rows
        except TypeError:
            return False


def _within(statement: _Statement, rows: Rows, step: Any, *args: Any) -> Any:
    """Let SQLite work on a statement, during which it may call the app's functions."""
    outer = rows.running, _fetching.tainted
    rows.running, _fetching.tainted = statement, statement.tainted
    try:
        return step(*args)
    except Exception as error:
        if statement.tainted:
            mark_error(error)
        raise
    finally:
        rows.running, _fetching.tainted = outer


def _run(cursor: Any, native: Any, sql: Any, sample: Any, given: Any, from_user: bool) -> Any:
    connection = cursor.connection
    rows = connection._riverbed_rows
    from_user = from_user or tainted(sql)
    with rows.lock:
        statement = _Statement(connection, plain(sql), sample, from_user)
        outer = rows.statement_tainted, rows.internal
        try:
            rows.statement_tainted = False
            _within(statement, rows, statement.before)
            # VACUUM copies the list of tainted rows, which the app may not touch.
            rows.internal = statement.word == "vacuum"
            statement.tainted_writes = rows.tainted_writes
            cursor._riverbed_statement = statement
            _within(statement, rows, native, cursor, plain(sql), given)
        finally:
            rows.statement_tainted, rows.internal = outer
        _within(statement, rows, statement.after, from_user)
    return cursor


def _cursor_class(native: Any) -> Any:
    class Cursor(native):  # type: ignore[misc]
        _riverbed_statement: Any = None

        def execute(self, sql: Any, parameters: Any = (), /) -> Any:
            if not isinstance(sql, str):
                return native.execute(self, sql, parameters)
            given, from_user = _bindings(parameters)
            return _run(self, native.execute, sql, given, given, from_user)

        def executemany(self, sql: Any, many: Any, /) -> Any:
            bound = [_bindings(parameters) for parameters in many]
            if not isinstance(sql, str) or not bound:
                return native.executemany(self, sql, [])
            given = [parameters for parameters, _ in bound]
            from_user = any(flag for _, flag in bound)
            return _run(self, native.executemany, sql, given[0], given, from_user)

        def executescript(self, script: Any, /) -> Any:
            connection = self.connection
            rows = connection._riverbed_rows
            involved = tainted(script) or rows.app_functions or rows.extent(connection)
            if not isinstance(script, str) or not (involved or "attach" in script.lower()):
                return native.executescript(self, script)
            # Python adds no transaction of its own to a script.
            native.executescript(self, "")
            level, connection.isolation_level = connection.isolation_level, None
            try:
                for sql in statements_of(plain(script)):
                    _run(self, native.execute, sql, (), (), tainted(script))
                    native.fetchall(self)
            finally:
                connection.isolation_level = level
            return self

        def __next__(self) -> Any:
            statement = self._riverbed_statement
            if statement is None:
                return native.__next__(self)
            rows = self.connection._riverbed_rows
            factory, self.row_factory = self.row_factory, None  # type: ignore[has-type]
            try:
                with rows.lock:
                    row = _within(statement, rows, native.__next__, self)
            finally:
                self.row_factory = factory
            if not statement.is_clean(row):
                verdicts.note_user_data()
                row = mark_fresh(row)
            return row if factory is None else factory(self, row)

        def fetchone(self) -> Any:
            return next(self, None)

        def fetchmany(self, size: int | None = None) -> list[Any]:
            size = self.arraysize if size is None else size
            return [row for _, row in zip(range(size), self)] if size > 0 else list(self)

        def fetchall(self) -> list[Any]:
            return list(self)

    return impersonate(Cursor, native)


def _called_by_sql(connection: Any, function: Any) -> Any:
    rows, weak = connection._riverbed_rows, __import__("_weakref").ref(connection)

    def call(*args: Any) -> Any:
        statement = rows.running
        # Without a statement, this is the end of one that the app abandoned.
        from_user = statement is None or statement.tainted
        result = prepare(function)(*(mark(args) if from_user else args))
        if statement is not None and carries(result) and not rows.statement_tainted:
            statement.tainted, statement.clean_rows = True, ()
            if not statement.only_reads:
                rows.taint(weak(), files.WHOLE)
        return plain(result)

    return None if function is None else call


def _aggregate(connection: Any, kind: Any) -> Any:
    run = _called_by_sql(connection, lambda method, *args: prepare(method)(*args))

    class Aggregate:
        def __init__(self) -> None:
            self._inner = kind()

        def __getattr__(self, name: str) -> Any:
            method = getattr(self._inner, name)
            return lambda *args: run(method, *args)

    return None if kind is None else Aggregate


def _calling_class(native: Any) -> Any:
    """The part of a connection through which SQLite calls the app."""

    class Calling(native):  # type: ignore[misc]
        def create_function(self, name: str, narg: int, func: Any, **options: Any) -> None:
            self._riverbed_rows.app_functions.add(name.lower())
            native.create_function(self, name, narg, _called_by_sql(self, func), **options)

        def create_aggregate(self, name: str, n_arg: int, aggregate_class: Any) -> None:
            self._riverbed_rows.app_functions.add(name.lower())
            native.create_aggregate(self, name, n_arg, _aggregate(self, aggregate_class))

        def create_collation(self, name: str, compare: Any, /) -> None:
            native.create_collation(self, name, _called_by_sql(self, compare))

        def set_authorizer(self, authorizer_callback: Any) -> None:
            rows = self._riverbed_rows
            rows.app_authorizer = _called_by_sql(self, authorizer_callback)
            rows.hook(self, again=True)

        def set_trace_callback(self, trace_callback: Any) -> None:
            rows, report = self._riverbed_rows, _called_by_sql(self, trace_callback)
            native.set_trace_callback(self, report and (lambda sql: rows.internal or report(sql)))

        def enable_load_extension(self, enable: bool, /) -> None:
            if enable:
                verdicts.refuse_native_code("a SQLite extension", _native.NotSupportedError)
            native.enable_load_extension(self, enable)

    def create_window_function(self: Any, name: str, count: int, kind: Any, /) -> None:
        self._riverbed_rows.app_functions.add(name.lower())
        native.create_window_function(self, name, count, _aggregate(self, kind))

    if hasattr(native, "create_window_function"):
        Calling.create_window_function = create_window_function
    return Calling


def _holds_user_data(connection: Any) -> bool:
    rows = connection._riverbed_rows
    return bool(connection._riverbed_named_by_user or rows.extent(connection) is not None)


def _serialize(self: Any, **options: Any) -> Any:
    content = _native.Connection.serialize(self, **options)
    return twin(content) if _holds_user_data(self) else content


def _deserialize(self: Any, data: Any, /, **options: Any) -> None:
    _native.Connection.deserialize(self, data, **options)
    self._riverbed_rows.forget_schema()
    if tainted(data):
        self._riverbed_rows.taint(self, files.WHOLE)


def _open_blob(self: Any, /, *args: Any, readonly: bool = False, **options: Any) -> Any:
    if not readonly:
        raise _native.NotSupportedError("Riverbed cannot follow writes to a blob; use UPDATE")
    blob = _native.Connection.blobopen(self, *args, readonly=True, **options)
    return always_tainted(blob) if _holds_user_data(self) else blob


def _connection_class(native: Any, cursor_class: Any) -> Any:
    class Connection(_calling_class(native)):  # type: ignore[misc]
        def __init__(self, database: Any, *args: Any, **options: Any) -> None:
            database = spelled(database)
            name = to_text(database)
            self._riverbed_named_by_user = tainted(database)
            self._riverbed_rows = Rows(_native, name.startswith("file:") and "memory" in name)
            if tainted(database):
                files.guard_name(name.removeprefix("file:").partition("?")[0])
            native.__init__(self, plain(database), *args, **options)

        def cursor(self, factory: Any = cursor_class) -> Any:
            return native.cursor(self, factory)

        def execute(self, /, *args: Any) -> Any:
            return self.cursor().execute(*args)

        def executemany(self, /, *args: Any) -> Any:
            return self.cursor().executemany(*args)

        def executescript(self, /, *args: Any) -> Any:
            return self.cursor().executescript(*args)

        def backup(self, target: Any, **options: Any) -> None:
            if isinstance(target, Connection) and _holds_user_data(self):
                whole = self._riverbed_rows.extent(self) != files.BY_ROW
                target._riverbed_rows.taint(target, files.WHOLE if whole else files.BY_ROW)
            native.backup(self, target, **options)

    newer = {"serialize": _serialize, "deserialize": _deserialize, "blobopen": _open_blob}
    for name in filter(lambda name: hasattr(native, name), newer):
        setattr(Connection, name, newer[name])
    return impersonate(Connection, native)


def _register_converter(original: Any, name: Any, converter: Any, /) -> None:
    original(name, lambda raw: prepare(converter)(twin(raw) if _fetching.tainted else raw))


def model_sqlite(module: Any) -> None:
    vars(_native).update(vars(module))
    module.Cursor = _cursor_class(module.Cursor)
    kind = module.Connection = _connection_class(module.Connection, module.Cursor)

    def connect(original: Any, /, *args: Any, **options: Any) -> Any:
        if len(args) < 6:
            options.setdefault("factory", kind)
        return original(*args, **options)

    replace(module, "connect", connect)
    replace(module, "register_converter", _register_converter)
