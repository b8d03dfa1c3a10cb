"""A progress bar on standard error; plain lines where that is not a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from hushkit.common.console.messages import note

_SECONDS_BETWEEN_LINES = 5.0


@contextmanager
def progress(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes how much of `total` is done."""
    if not sys.stderr.isatty():
        yield _line_reporter(label, total)
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=total)
        yield lambda done: bar.update(task, completed=done)


def _line_reporter(label: str, total: float) -> Callable[[float], None]:
    started = last_line = time.monotonic()

    def report(done: float) -> None:
        nonlocal last_line
        now = time.monotonic()
        if 0 < done <= total and now - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = now
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            note(f"{label}: {done / total:.0%}, {left} left")

    return report
