"""A universe's first process: it starts, limits, pauses and stops the app, as the server says.

Every universe pays for each import here, hence the underscored modules. Messages are lists of
strings, joined by NUL, with descriptors attached.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import select
import sys
import time

from . import usage
from .gate import Gate, answers, listening
from .kernel import Call, confine, libc, send, words
from .quota import Quota
from .timers import UNSEEN, VISITED
from .usage import kill

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterator

    from .suspension import Suspension

CONTROL = "/.riverbed/control"
NAME_SERVER = ("127.0.0.53", 53)
MAX_TASKS = 1024
_WATCH_SECONDS = 0.5
_LOOK_SECONDS = 0.1
# CPU time that may be used at once, above the limit.
_BURST_SECONDS = 1.0
_SET_DUMPABLE = 4
_FILE_SIZE_LIMIT, _CORE_LIMIT = 1, 4


def _until(condition: "Callable[[], object]", seconds: float) -> "Generator[None, None, bool]":
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        yield
    return True


def _sleep(seconds: float) -> "Generator[None, None, bool]":
    return _until(bool, seconds)


class Init:
    """Work that takes time is a generator among the `_chores`, each resumed every few ms."""

    def __init__(self) -> None:
        self._control = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        self._control.connect(CONTROL)
        self._gate, self._quota = Gate(self._control), Quota()
        self._poll = select.poll()
        self._poll.register(self._control, select.POLLIN)
        self._wake_up, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._poll.register(self._wake_up, select.POLLIN)
        _signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        self._chores: list[Iterator[None]] = []
        # By process; and by process group, in the order of their start, which outlives them.
        self._roles: dict[int, str] = {}
        self._groups: dict[int, str] = {}
        self._memory_limit, self._file_size_limit, self._cores, self._patience = (
            1 << 62,
            -1,
            1e9,
            0.0,
        )
        self._paused = self._stopping = self._throttled = self._stops_writes = False
        self._is_starting = True
        self._suspension: Suspension | None = None
        # Threads that were active before any request came, and so are doing no user's job.
        self._pollers: set[int] = set()
        self._active: set[int] = set()
        self._next_watch, self._unlinked = 0.0, 0
        self._metered, self._cpu_used, self._cpu_debt = time.monotonic(), 0.0, -_BURST_SECONDS
        reader, self._output = os.pipe()
        names = _socket.socket(type=_socket.SOCK_DGRAM)
        names.bind(NAME_SERVER)
        self._tell("hello", descriptors=(names.fileno(), reader))
        os.close(reader)

    def _tell(self, *fields: object, descriptors: tuple[int, ...] = ()) -> None:
        send(self._control, *fields, descriptors=descriptors)

    def run(self) -> None:
        while True:
            wait = 0.002 if self._chores else max(0.001, self._next_watch - time.monotonic())
            asleep = self._paused and not self._chores
            for descriptor, kinds in self._poll.poll(None if asleep else wait * 1000):
                if descriptor == self._control.fileno():
                    self._obey(os.fsdecode(self._control.recv(1 << 20)).split("\0"))
                elif descriptor == self._wake_up:
                    os.read(descriptor, 4096)
                    self._reap()
                elif kinds & select.POLLIN:
                    self._intercept(descriptor)
                else:
                    self._poll.unregister(descriptor)
            for chore in list(self._chores):
                if next(chore, "done"):
                    self._chores.remove(chore)
            if time.monotonic() >= self._next_watch and not self._paused:
                self._watch()

    def _intercept(self, listener: int) -> None:
        try:
            call = Call(listener)
        except ProcessLookupError:
            return
        (self._gate if call.is_connect else self._quota).intercept(call)

    def _obey(self, message: list[str]) -> None:
        match message:
            case [""]:
                os._exit(0)  # the server is gone, and the kernel ends the rest with us
            case ["environment", *pairs]:
                os.environ.clear()
                os.environ.update(pair.partition("=")[::2] for pair in pairs)
            case ["limits", memory, cores, patience, stops_writes, *own_ports]:
                self._memory_limit, self._cores = int(memory), float(cores)
                self._patience, self._stops_writes = float(patience), stops_writes == "True"
                self._gate.own_ports = set(map(int, own_ports))
            case ["disk", file_size, quota] if not self._stopping:
                self._quota.set(int(quota), file_size == "0")
                self._limit_files(int(file_size))
            case ["run", role, *command] if not self._stopping:
                process = self._spawn(command)
                self._roles[process] = self._groups[process] = role
            case ["await", *ports]:
                self._chores.append(self._await_ports(list(map(int, ports))))
            case ["sockets", host, count]:
                family = _socket.AF_INET6 if ":" in host else _socket.AF_INET
                fresh = [_socket.socket(family) for _ in range(int(count))]
                self._tell("sockets", descriptors=tuple(each.fileno() for each in fresh))
            case ["verdict", call, error]:
                self._gate.decide(int(call), int(error))
            case ["look"]:
                self._chores.append(self._look())
            case ["visit"]:
                libc.mkdir(VISITED.encode(), 0o700)
                self._tell("visited")
            case ["pause", level] if not self._stopping:
                self._paused = True
                kill(-1, _signal.SIGSTOP)
                self._chores.append(self._suspend(int(level)))
            case ["resume"]:
                self._wake()
                self._chores.append(self._resume())
            case ["stop"]:
                self._stop()

    def _await_ports(self, ports: list[int]) -> "Iterator[None]":
        for port in ports:
            while not answers(port):
                yield
        if apps := [process for process, role in self._roles.items() if role == "app"]:
            self._is_starting = False
            self._pollers = usage.active_threads(usage.processes(), set()) | {*apps}
        self._tell("open", *(answers(port) or "" for port in ports))

    def _look(self) -> "Iterator[None]":
        running = usage.processes()
        used, first = usage.cpu_seconds(running), usage.active_threads(running, self._active)
        yield from _sleep(_LOOK_SECONDS)
        running = usage.processes()
        self._active = first & usage.active_threads(running, first)
        computes = self._throttled or usage.cpu_seconds(running) - used > _LOOK_SECONDS / 4
        waits = bool(self._active - self._pollers) or usage.has_timers(running)
        self._tell("working", computes or waits, os.path.exists(UNSEEN))

    def _suspend(self, level: int) -> "Iterator[None]":
        yield from _sleep(_LOOK_SECONDS)
        if not self._paused or self._suspension:
            return
        try:
            from .suspension import Suspension

            suspension = self._suspension = Suspension(level)
        except (ImportError, OSError):
            return
        for _ in suspension.move_out():
            yield
            if self._suspension is not suspension:
                return
        # Only glibc has this, and keeps what was freed until it is called.
        getattr(libc, "malloc_trim", bool)(0)

    def _wake(self) -> None:
        suspension, self._suspension, self._paused = self._suspension, None, False
        if suspension and not suspension.move_in():
            self._fail("suspension", 0)

    def _resume(self) -> "Iterator[None]":
        # Workers first: a master such as gunicorn's kills one whose heartbeat is old.
        running = usage.processes()
        parents = {int(fields[1]) for _, fields in running}
        for process in {process for process, _ in running} - parents:
            kill(process, _signal.SIGCONT)
        yield from _sleep(0.04)
        if not self._paused:
            kill(-1, _signal.SIGCONT)

    def _limit_files(self, size: int) -> None:
        self._file_size_limit = size
        for process, _ in usage.processes():
            libc.prlimit(process, _FILE_SIZE_LIMIT, words((size, 8), (-1, 8)), None)

    def _spawn(self, command: list[str]) -> int:
        ours, theirs = _socket.socketpair()
        child = os.fork()
        if child == 0:
            try:
                os.dup2(self._output, 1)
                os.dup2(self._output, 2)
                os.setpgid(0, 0)
                libc.prlimit(0, _FILE_SIZE_LIMIT, words((self._file_size_limit, 8), (-1, 8)), None)
                # Docker grants one capability, without which its own filter hides pidfd_getfd.
                libc.capset(words((0x20080522, 4), (0, 4)), bytes(24))
                for number in (_signal.SIGPIPE, _signal.SIGTERM):
                    _signal.signal(number, _signal.SIG_DFL)
                send(theirs, "filtered", descriptors=(confine(stop_writes=self._stops_writes),))
                os.execvp(command[0], command)
            except BaseException as error:
                os.write(2, f"cannot start {command[0]}: {error}\n".encode(errors="replace"))
            os._exit(127)
        theirs.close()
        for _, _, rights in ours.recvmsg(16, _socket.CMSG_SPACE(4), _socket.MSG_CMSG_CLOEXEC)[1]:
            self._poll.register(int.from_bytes(rights[:4], "little"), select.POLLIN)
        return child

    def _reap(self) -> None:
        while True:
            try:
                child, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not child:
                return
            if os.WIFSTOPPED(status):
                continue  # one that is held
            role, status = self._roles.pop(child, None), os.waitstatus_to_exitcode(status)
            if role == "command":
                self._tell("finished", status)
            elif role == "app" or (role and status):
                self._fail(role, status)

    def _watch(self) -> None:
        running = usage.processes()
        self._meter_cpu(running)
        if self._is_starting:
            self._tell("listening", *[port for port in listening() if port != self._gate.port][:8])
        unlinked, memfds = usage.unlinked_files(running)
        if unlinked != self._unlinked:
            self._unlinked = unlinked
            self._tell("unlinked", unlinked)
        # Saving may take more than running did.
        leeway = 2 if self._stopping else 1
        if usage.exceeds_memory(running, memfds, leeway * self._memory_limit):
            cause = "memory"
        elif sum(int(fields[17]) for _, fields in running) > leeway * MAX_TASKS:
            cause = "tasks"
        else:
            return
        if self._stopping:
            os._exit(0)
        self._fail(cause, 0)

    def _meter_cpu(self, running: list[usage.Process]) -> None:
        now, used = time.monotonic(), usage.cpu_seconds(running)
        owed = self._cpu_debt + max(0, used - self._cpu_used) - self._cores * (now - self._metered)
        self._metered, self._cpu_used, self._cpu_debt = now, used, max(owed, -_BURST_SECONDS)
        if owed > 0 or self._throttled:
            kill(-1, _signal.SIGSTOP if owed > 0 else _signal.SIGCONT)
        self._throttled = owed > 0
        # Near the limit, in short turns, so that a request never waits long.
        turn = 0.1 if owed > -_BURST_SECONDS / 2 else _WATCH_SECONDS
        self._next_watch = now + (min(_WATCH_SECONDS, owed / self._cores) if owed > 0 else turn)

    def _fail(self, cause: str, status: int) -> None:
        if not self._stopping:
            self._tell("ended", cause, status)
            for group, role in self._groups.items():
                if role == "app" and cause != "companion":
                    kill(-group, _signal.SIGKILL)
            self._stop()

    def _stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            self._wake()
            self._chores.append(self._wind_down())

    def _wind_down(self) -> "Iterator[None]":
        """The app first, then each companion, the last started first; then what left its group."""
        self._quota.set(0, False)
        self._limit_files(-1)
        kill(-1, _signal.SIGCONT)
        for group, role in [*reversed(self._groups.items()), (1, "process")]:
            # The group, since a shell ends at once while the program that it started saves.
            kill(-group, _signal.SIGTERM)
            if not (yield from _until(lambda at=-group: not kill(at, 0), self._patience)):  # type: ignore[misc]
                self._tell("killed", role)
                kill(-group, _signal.SIGKILL)
        os._exit(0)


def main() -> None:
    # Where a core dump is piped to a program, only a limit of exactly 1 prevents it.
    libc.prlimit(0, _CORE_LIMIT, words((1, 8), (1, 8)), None)
    with open("/proc/self/coredump_filter", "wb", buffering=0) as dumped:
        dumped.write(b"0")
    # The app runs as the same user, and could otherwise read this process or take its sockets.
    libc.prctl(_SET_DUMPABLE, 0, 0, 0, 0)
    os.chdir(sys.argv[2])
    Init().run()
