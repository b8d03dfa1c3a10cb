"""Garbled tables on their way from the garbler to the evaluator."""

from queue import SimpleQueue

from hushkit.mage.runtime.links import Link
from hushkit.mage.runtime.records import RECORD_BYTES
from hushkit.mage.runtime.tasks import TaskGroup
from hushkit.native.engine.interpreter import TableStream

# Large buffers make hand-overs rare, and several ride out a thread's wait for a core.
_BUFFERS = 8
_LEAST_BUFFER_BYTES = 64 << 10
# This one stays in the second-level cache, and takes a whole record beside what is left over.
_RECEIVING_BYTES = RECORD_BYTES + (16 << 10)
_NAP_SECONDS = 0.0005


class TableSender:
    """A thread sends while the next tables are garbled, since TCP and TLS cost as much as that."""

    def __init__(self, peer: Link, tasks: TaskGroup, window_bytes: int) -> None:
        self._peer, self._tasks = peer, tasks
        self._filled: SimpleQueue[memoryview | None] = SimpleQueue()
        self._freed: SimpleQueue[bool] = SimpleQueue()
        self._in_flight = 0
        size = max(1, window_bytes // _BUFFERS // _LEAST_BUFFER_BYTES) * _LEAST_BUFFER_BYTES
        self.stream = TableStream(self._hand_over, size)
        tasks.on_stop(self._stop)
        tasks.start(self._send_all)

    def _send_all(self) -> None:
        while (tables := self._filled.get()) is not None:
            self._peer.send(tables, may_keep=True)
            self._freed.put(True)

    def _stop(self) -> None:
        self._filled.put(None)
        self._freed.put(False)

    def _hand_over(self, tables: memoryview) -> int:
        self._filled.put(tables)
        self._in_flight += 1
        self._await_fewer_than(_BUFFERS)
        return len(tables)

    def _await_fewer_than(self, count: int) -> None:
        while self._in_flight >= count:
            if not self._freed.get():
                self._tasks.check()
            self._in_flight -= 1

    def finish(self) -> None:
        self._await_fewer_than(1)
        self._stop()


def tables_from(peer: Link) -> TableStream:
    peer.nap_seconds = _NAP_SECONDS
    return TableStream(peer.recv_into, _RECEIVING_BYTES)
