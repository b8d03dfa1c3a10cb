"""Threads that fail together: the first error stops the rest, and is the one reported."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Self

from hushkit.common.errors import Error

TICK_SECONDS = 0.2


class CancelledError(Error):
    def __init__(self, message: str = "the run was stopped") -> None:
        super().__init__(message)


class TaskGroup:
    """Use it in a `with` block, which ends by stopping and awaiting every thread."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        """Guards whatever `wait_for` looks at; notify it of changes."""
        self.failure: BaseException | None = None
        self._stoppers: list[Callable[[], object]] = []
        self._threads: list[threading.Thread] = []

    def on_stop(self, stop: Callable[[], object]) -> None:
        """`stop` must wake a thread that could otherwise wait for ever."""
        with self.changed:
            if self.failure is None:
                self._stoppers.append(stop)
                return
        stop()

    def fail(self, error: BaseException) -> None:
        with self.changed:
            self.failure = self.failure or error
            stoppers, self._stoppers = self._stoppers, []
            self.changed.notify_all()
        for stop in stoppers:
            with suppress(OSError):
                stop()

    def start(self, work: Callable[[], object]) -> threading.Event:
        """Return an event that is set if `work` succeeds."""
        done = threading.Event()

        def run() -> None:
            try:
                work()
            except BaseException as error:
                self.fail(error)
            else:
                self.signal(done)

        thread = threading.Thread(target=run, daemon=True)
        with self.changed:
            thread.start()
            self._threads = [each for each in self._threads if each.is_alive()] + [thread]
        return done

    def signal(self, event: threading.Event) -> None:
        with self.changed:
            event.set()
            self.changed.notify_all()

    def check(self) -> None:
        if self.failure is not None:
            raise self.failure

    def wait_for(self, ready: Callable[[], object], tick: Callable[[], None] | None = None) -> None:
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.failure or ready(), TICK_SECONDS)
                if ready():
                    return
            self.check()
            if tick:
                tick()

    def wait(
        self, events: Iterable[threading.Event], tick: Callable[[], None] | None = None
    ) -> None:
        awaited = list(events)
        self.wait_for(lambda: all(event.is_set() for event in awaited), tick)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.fail(error or CancelledError())
        while running := [each for each in self._threads if each.is_alive()]:
            running[0].join()
