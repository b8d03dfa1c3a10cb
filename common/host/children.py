"""Start child processes that end with their parent, however the parent ends."""

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Self

from hushkit.common.errors import Error, UsageError

READY_PREFIX = "listening on "
START_TIMEOUT = 120.0
STOP_TIMEOUT = 10
_KEPT_LINES = 200

Argument = str | os.PathLike[str]

# The read returns when the parent's end of the pipe closes, which `kill -9` does too. Linux's
# parent-death signal would not do: it follows the starting thread, and macOS has none.
_GUARD = f"""
read -r _
kill -s TERM -- "-$1"
for _ in {" ".join(map(str, range(STOP_TIMEOUT)))}; do kill -s 0 -- "-$1" || exit; sleep 1; done
kill -s KILL -- "-$1"
"""


def hushkit_command(*arguments: Argument) -> list[Argument]:
    """The command line for this installation's `hushkit`, blind to modules in the folder."""
    return [sys.executable, "-P", "-m", "hushkit", *arguments]


class Child:
    """A process group under supervision. Use it in a `with` block, or call `stop`.

    The last lines of its standard error are kept for error messages, and each is passed to
    `on_line`. Its standard output joins them unless `stdout` says otherwise.
    """

    def __init__(
        self,
        command: Sequence[Argument],
        *,
        name: str,
        env: Mapping[str, str] | None = None,
        cwd: Argument | None = None,
        stdout: int | IO[bytes] | None = None,
        pass_fds: Sequence[int] = (),
        on_line: Callable[[str], None] | None = None,
    ) -> None:
        self.name = name
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._url: str | None = None
        self._settled = threading.Event()
        self._stopped = False
        reader, writer = os.pipe()
        try:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=writer if stdout is None else stdout,
                stderr=writer,
                env=env,
                cwd=cwd,
                pass_fds=pass_fds,
                process_group=0,
            )
        except OSError as error:
            os.close(reader)
            raise UsageError(f"cannot start {name}: {error}") from error
        finally:
            os.close(writer)
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "guard", str(self.process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._collector = threading.Thread(
            target=self._collect, args=(reader, on_line), daemon=True
        )
        self._collector.start()

    def _collect(self, reader: int, on_line: Callable[[str], None] | None) -> None:
        with open(reader, encoding="utf-8", errors="replace") as stream:
            while raw := stream.readline(8192):
                line = raw.rstrip("\n")
                self._lines.append(line)
                if self._url is None and line.startswith(READY_PREFIX):
                    self._url = line.removeprefix(READY_PREFIX).strip()
                    self._settled.set()
                if on_line:
                    on_line(line)
        self._settled.set()

    @property
    def log(self) -> str:
        return "\n".join(list(self._lines))

    def wait_until_listening(self, timeout: float | None = START_TIMEOUT) -> str:
        """Return the URL from the child's first `listening on URL` line."""
        if not self._settled.wait(timeout):
            raise Error(f"{self.name} was not ready after {timeout:g} s", hint=self.log)
        if self._url is None:
            raise Error(f"{self.name} ended before it was ready", hint=self.log)
        return self._url

    def wait(self, timeout: float | None = None) -> int:
        """Return the exit status, once the child has ended by itself."""
        try:
            status = self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise Error(f"{self.name} still ran after {timeout:g} s", hint=self.log) from None
        self.stop()
        return status

    def stop(self) -> None:
        """Ask the whole group to end, and kill what is left of it."""
        if self._stopped:
            return
        self._stopped = True
        self._signal_group(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_TIMEOUT)
        self._signal_group(signal.SIGKILL)
        self.process.wait()
        self._guard.kill()
        self._guard.communicate()
        self._collector.join(1)

    def _signal_group(self, number: int) -> None:
        # macOS answers PermissionError for a group that holds only zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.stop()
