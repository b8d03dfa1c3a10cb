"""A link whose sends never wait, for a protocol in which both sides send at the same time."""

from queue import SimpleQueue

from hushkit.mage.runtime.links import Link
from hushkit.mage.runtime.tasks import TaskGroup


class Outbox:
    """The protocol must await an answer now and then, since nothing else limits what is held."""

    def __init__(self, link: Link, tasks: TaskGroup) -> None:
        self._link, self._tasks = link, tasks
        self._waiting: SimpleQueue[bytes | None] = SimpleQueue()
        tasks.on_stop(lambda: self._waiting.put(None))
        self._all_sent = tasks.start(self._send_all)

    def _send_all(self) -> None:
        while (data := self._waiting.get()) is not None:
            self._link.send(data, may_keep=True)

    def send(self, data: bytes | memoryview) -> None:
        self._waiting.put(bytes(data))

    def receive(self, size: int) -> bytearray:
        return self._link.receive(size)

    def finish(self) -> None:
        self._waiting.put(None)
        self._tasks.wait([self._all_sent])
