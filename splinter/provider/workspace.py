"""One build's session with the database: the shape's SQL, under a time limit."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb

from hushkit.common.errors import UsageError
from hushkit.common.tables.sql import identifier
from hushkit.splinter.protocol.expressions import Node, render
from hushkit.splinter.protocol.shapes import Shape
from hushkit.splinter.protocol.values import family_of
from hushkit.splinter.provider.errors import TooCostlyError
from hushkit.splinter.provider.snapshot import Snapshot, stored_name

SMALLER = "Narrow it with PUBLIC(...), or use fewer columns, groups or rows."
_INTERRUPT_SECONDS = 0.05
_EVERY_ROW = "Providers compute every row, matching or not. TRY_CAST gives NULL where CAST fails."


class Workspace:
    def __init__(self, cursor: duckdb.DuckDBPyConnection, snapshot: Snapshot, shape: Shape) -> None:
        self.cursor = cursor
        self.shape = shape
        self.tables = [snapshot.tables[source.table] for source in shape.sources]
        self.sources = f"main.{identifier(shape.sources[0].table)} t0"
        for number, source in enumerate(shape.sources[1:], 1):
            on = self.sql(source.on) if source.on else "TRUE"
            self.sources += f" {source.join} JOIN main.{identifier(source.table)} t{number} ON {on}"
        self.filter = f" WHERE {self.sql(shape.where)}" if shape.where else ""
        self.rows = self.sources + self.filter

    def sql(self, node: Node) -> str:
        return render(node, self._column)

    def _column(self, node: Node) -> str | None:
        if node.op != "column":
            return None
        known = 0 <= node.source < len(self.tables)
        if not known or all(c.name != node.text for c in self.tables[node.source].columns):
            raise UsageError(f"there is no column {node.text[:60]!r}")
        return f"t{node.source}.{stored_name(node.text)}"

    def types(self, expressions: Sequence[str]) -> list[str]:
        if not expressions:
            return []
        statement = f"DESCRIBE SELECT {', '.join(expressions)} FROM {self.sources}"
        types = [row[1] for row in self.cursor.execute(statement).fetchall()]
        for expression, sql_type in zip(expressions, types, strict=True):
            if family_of(sql_type) is None:
                raise UsageError(
                    f"{expression} has the type {sql_type}, which Splinter cannot encode",
                    hint="Cast it to VARCHAR or a number; epoch(...) gives an interval's seconds.",
                )
        return types

    def one_row(self, selection: Sequence[str], rows: str) -> tuple[Any, ...]:
        return self.cursor.execute(f"SELECT {', '.join(selection)} FROM {rows}").fetchall()[0]


def grouped(rows: str, grouping: Sequence[str], aggregates: Sequence[str]) -> str:
    places = ", ".join(str(place + 1) for place in range(len(grouping)))
    rest = f"GROUP BY {places}" if grouping else "HAVING count(*) > 0"
    return f"SELECT {', '.join([*grouping, *aggregates])} FROM {rows} {rest}"


@contextmanager
def workspace(
    snapshot: Snapshot, shape: Shape, seconds: float, stopping: threading.Event
) -> Iterator[Workspace]:
    finished = threading.Event()
    deadline = time.monotonic() + seconds

    def watch(cursor: duckdb.DuckDBPyConnection) -> None:
        # An interruption between two statements would be lost, so keep at it.
        while not finished.wait(_INTERRUPT_SECONDS):
            if stopping.is_set() or time.monotonic() > deadline:
                cursor.interrupt()

    with snapshot.database.cursor() as cursor:
        watcher = threading.Thread(target=watch, args=(cursor,), daemon=True)
        watcher.start()
        try:
            yield Workspace(cursor, snapshot, shape)
        except duckdb.InterruptException:
            raise TooCostlyError(
                f"preparing the query takes more than the limit of {seconds:g} s", hint=SMALLER
            ) from None
        except (duckdb.OutOfMemoryException, MemoryError):
            raise TooCostlyError(
                "preparing the query needs more memory than the limit", hint=SMALLER
            ) from None
        except duckdb.Error as error:
            hint = _EVERY_ROW if isinstance(error, duckdb.ConversionException) else None
            raise UsageError(str(error).partition("\n")[0][:400], hint=hint) from None
        finally:
            finished.set()
            watcher.join()
