"""A universe's first process: it runs the app, and is the broker's hands inside the fence.

The fence is the empty network namespace, and does not depend on this code. What this adds is
the way out: a seccomp filter stops each connect(), and the socket is joined to one that the
broker holds, if the broker agrees. Every universe pays for each import here, hence the
underscored modules.

Messages are lists of strings, joined by NUL, with descriptors attached.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import errno
import os
import select
import sys
import time

CONTROL = "/.riverbed/control"
NAME_SERVER = ("127.0.0.53", 53)
MAX_TASKS = 1024
_WATCH_SECONDS = 0.5

# The audit architecture; seccomp, connect and socket; and the three keyring calls.
_MACHINES = {
    "x86_64": (0xC000003E, 317, 42, 41, (248, 249, 250)),
    "aarch64": (0xC00000B7, 277, 203, 198, (217, 218, 219)),
}
_IO_URING_SETUP, _PIDFD_GETFD, _X32 = 425, 438, 0x40000000
_RECEIVE_CALL, _ANSWER_CALL = 0xC0502100, 0xC0182101
_SET_DUMPABLE, _NO_NEW_PRIVILEGES = 4, 38
_FILE_SIZE_LIMIT = 1

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long


def _syscall(*arguments: object) -> int:
    wide = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = _libc.syscall(*wide)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _words(*fields: tuple[int, int]) -> bytes:
    """Pack (value, size) pairs. Both machines above are little-endian."""
    return b"".join((value % 256**size).to_bytes(size, "little") for value, size in fields)


def _filter() -> bytes:
    architecture, _, connect, socket, keyrings = _MACHINES[os.uname().machine]
    load, equals, at_least, give = 0x20, 0x15, 0x35, 0x06
    allow, notify, fail = 0x7FFF0000, 0x7FC00000, 0x50000
    program = [(load, 0, 0, 4), (equals, 1, 0, architecture), (give, 0, 0, fail | errno.ENOSYS)]
    program += [(load, 0, 0, 0), (at_least, 0, 1, _X32), (give, 0, 0, fail | errno.ENOSYS)]
    program += [(equals, 0, 1, connect), (give, 0, 0, notify)]
    # Keyrings outlive a universe, and io_uring makes sockets unseen by this filter.
    for number in (*keyrings, _IO_URING_SETUP):
        program += [(equals, 0, 1, number), (give, 0, 0, fail | errno.ENOSYS)]
    program += [(equals, 1, 0, socket), (give, 0, 0, allow), (load, 0, 0, 16)]
    # Other families, such as vsock, are not confined by a network namespace.
    for family in (_socket.AF_UNIX, _socket.AF_INET, _socket.AF_INET6, _socket.AF_NETLINK):
        program += [(equals, 0, 1, family), (give, 0, 0, allow)]
    program += [(give, 0, 0, fail | errno.EAFNOSUPPORT)]
    return b"".join(_words((op, 2), (yes, 1), (no, 1), (k, 4)) for op, yes, no, k in program)


def _confine() -> int:
    """Put this process and its descendants under the filter; return the listener for its stops."""
    code = _filter()
    buffer = ctypes.create_string_buffer(code, len(code))
    program = _words((len(code) // 8, 8), (ctypes.addressof(buffer), 8))
    _libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    set_filter, new_listener = 1, 8
    return _syscall(_MACHINES[os.uname().machine][1], set_filter, new_listener, program)


def _send(channel: _socket.socket, *fields: object, descriptors: tuple[int, ...] = ()) -> None:
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, _words(*((n, 4) for n in descriptors)))
    channel.sendmsg([os.fsencode("\0".join(map(str, fields)))], [rights] if descriptors else [])


def _processes() -> list[tuple[int, list[bytes]]]:
    """Each process but this one, with the fields of its stat file that follow the name."""
    found = []
    for name in os.listdir("/proc"):
        if name.isdigit() and name != "1":
            try:
                with open(f"/proc/{name}/stat", "rb") as stream:
                    found.append((int(name), stream.read().rpartition(b") ")[2].split()))
            except OSError:
                continue
    return [each for each in found if each[1]]


def _status(process: int, *names: bytes) -> int:
    with open(f"/proc/{process}/status", "rb") as stream:
        return sum(int(line.split()[1]) for line in stream if line.startswith(names))


def _signal_process(process: int, number: int) -> None:
    try:
        os.kill(process, number)
    except ProcessLookupError:
        return


def _answers(port: int) -> str | None:
    """Return the loopback address at which something listens on `port`."""
    for family, host in ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1")):
        try:
            probe = _socket.socket(family)
            probe.settimeout(1)
            probe.connect((host, port))
            # A port in the ephemeral range can be connected to itself.
            if probe.getsockname()[1] != port:
                return host
        except OSError:
            continue
    return None


def _listening() -> list[int]:
    """The TCP ports on which anything in this universe listens."""
    ports = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        try:
            with open(table, "rb") as stream:
                rows = [line.split() for line in stream]
        except OSError:
            continue
        ports |= {int(row[1][-4:], 16) for row in rows if row[3] == b"0A"}
    return sorted(ports)


class Gate:
    """Turns each connect() to the outside into a question for the broker."""

    def __init__(self, control: _socket.socket) -> None:
        self.own_ports: set[int] = set()
        self._control = control
        self._waiting: dict[int, tuple[int, _socket.socket]] = {}
        self._door = _socket.socket()
        self._door.bind(("127.0.0.54", 0))
        self._door.listen(128)
        self._door.settimeout(2)
        self.port: int = self._door.getsockname()[1]

    def _answer(self, listener: int, call: int, error: int | None) -> None:
        """End the call with `error` (0 for success), or with None let the kernel make it."""
        answer = _words((call, 8), (0, 8), (-(error or 0), 4), (error is None, 4))
        _libc.ioctl(listener, ctypes.c_ulong(_ANSWER_CALL), answer)

    def intercept(self, listener: int) -> None:
        stop = ctypes.create_string_buffer(80)
        if _libc.ioctl(listener, ctypes.c_ulong(_RECEIVE_CALL), stop):
            return
        call, thread, descriptor, pointer = (
            int.from_bytes(stop.raw[start : start + size], "little")
            for start, size in ((0, 8), (8, 4), (32, 4), (40, 8))
        )
        try:
            destination = self._destination(thread, pointer)
            caller = destination and self._tcp_socket(thread, descriptor)
        except (OSError, OverflowError, ValueError):
            destination = caller = None
        if destination and caller:
            self._waiting[call] = (listener, caller)
            mark = caller.getsockopt(_socket.IPPROTO_TCP, _socket.TCP_KEEPINTVL)
            _send(self._control, "connect", call, *destination, mark)
        else:
            self._answer(listener, call, None)

    def _destination(self, thread: int, pointer: int) -> tuple[str, int] | None:
        """Where the call wants to go, unless that is inside the universe."""
        with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
            address = os.pread(memory.fileno(), 24, pointer)
        family, port = int.from_bytes(address[:2], "little"), int.from_bytes(address[2:4], "big")
        if family not in (_socket.AF_INET, _socket.AF_INET6):
            return None
        packed = address[4:8] if family == _socket.AF_INET else address[8:24]
        host = _socket.inet_ntop(family, packed)
        if host.startswith("::ffff:"):
            family, host = _socket.AF_INET, host.removeprefix("::ffff:")
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        if (host.startswith("127.") or host == "::1") and self._is_own(port, host):
            return None
        return host, port

    def _is_own(self, port: int, host: str) -> bool:
        # Both families, since a client of "localhost" tries one after the other.
        ipv4 = "127.0.0.1" if host == "::1" else host
        for family, address in ((_socket.AF_INET, ipv4), (_socket.AF_INET6, "::1")):
            try:
                probe = _socket.socket(family)
                probe.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
                probe.bind((address, port))
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    return True
        return port in self.own_ports

    def _tcp_socket(self, thread: int, descriptor: int) -> _socket.socket | None:
        process = os.pidfd_open(_status(thread, b"Tgid:"))
        try:
            caller = _socket.socket(fileno=_syscall(_PIDFD_GETFD, process, descriptor, 0))
        finally:
            os.close(process)
        state = caller.getsockopt(_socket.IPPROTO_TCP, _socket.TCP_INFO, 1)
        unconnected = b"\x07"
        return caller if state == unconnected else None

    def decide(self, call: int, error: int) -> None:
        listener, caller = self._waiting.pop(call)
        if not error:
            try:
                self._join(call, caller)
            except OSError as failure:
                error = failure.errno or errno.ECONNREFUSED
                _send(self._control, "joined", call)
        self._answer(listener, call, error)

    def _join(self, call: int, caller: _socket.socket) -> None:
        host, port = self._door.getsockname()
        door = (f"::ffff:{host}" if caller.family == _socket.AF_INET6 else host, port)
        if (error := caller.connect_ex(door)) not in (0, errno.EINPROGRESS):
            raise OSError(error, "")
        while True:
            descriptor, peer = self._door._accept()  # type: ignore[attr-defined]
            inner = _socket.socket(fileno=descriptor)
            if peer[1] == caller.getsockname()[1]:
                # Once more, which moves a non-blocking socket from connecting to connected.
                caller.connect_ex(door)
                _send(self._control, "joined", call, descriptors=(inner.fileno(),))
                return


class Init:
    def __init__(self) -> None:
        self._control = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        self._control.connect(CONTROL)
        self._gate = Gate(self._control)
        self._poll = select.poll()
        self._poll.register(self._control, select.POLLIN)
        self._wake_up, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._poll.register(self._wake_up, select.POLLIN)
        _signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        # What is left to do before the universe is ready, in order.
        self._steps: list[list[str]] = []
        self._roles: dict[int, str] = {}
        self._memory_limit = 1 << 62
        self._file_size_limit = -1
        self._paused = self._stopping = False
        self._held_back: list[int] = []
        self._next_watch = 0.0
        reader, self._output = os.pipe()
        names = _socket.socket(type=_socket.SOCK_DGRAM)
        names.bind(NAME_SERVER)
        _send(self._control, "hello", descriptors=(names.fileno(), reader))
        os.close(reader)

    def run(self) -> None:
        while True:
            wait = 0.002 if self._steps else 0.05 if self._held_back else _WATCH_SECONDS
            events = self._poll.poll(None if self._paused else wait * 1000)
            for descriptor, kinds in events:
                if descriptor == self._control.fileno():
                    self._obey(os.fsdecode(self._control.recv(1 << 20)).split("\0"))
                elif descriptor == self._wake_up:
                    os.read(descriptor, 4096)
                    self._reap()
                elif kinds & select.POLLIN:
                    self._gate.intercept(descriptor)
                else:
                    self._poll.unregister(descriptor)
            while self._steps and not self._stopping and self._try_step(*self._steps[0]):
                del self._steps[0]
            if time.monotonic() > self._next_watch and not self._paused:
                self._next_watch = time.monotonic() + _WATCH_SECONDS
                self._watch()

    def _obey(self, message: list[str]) -> None:
        match message:
            case [""]:
                os._exit(0)  # the server is gone, and the kernel ends the rest with us
            case ["environment", *pairs]:
                os.environ.clear()
                os.environ.update(pair.partition("=")[::2] for pair in pairs)
            case ["limits", memory, file_size, *own_ports]:
                self._memory_limit, self._file_size_limit = int(memory), int(file_size)
                self._gate.own_ports = set(map(int, own_ports))
                for process, _ in _processes():
                    self._limit_file_size(process)
            case ["step", *step]:
                self._steps.append(step)
            case ["sockets", host, count]:
                family = _socket.AF_INET6 if ":" in host else _socket.AF_INET
                fresh = [_socket.socket(family) for _ in range(int(count))]
                _send(self._control, "sockets", descriptors=tuple(s.fileno() for s in fresh))
            case ["verdict", call, error]:
                self._gate.decide(int(call), int(error))
            case ["pause"]:
                self._paused = True
                _signal_process(-1, _signal.SIGSTOP)
            case ["resume"]:
                self._resume()
            case ["stop"]:
                self._stopping, self._paused = True, False
                for process in list(self._roles):
                    _signal_process(-process, _signal.SIGTERM)
                _signal_process(-1, _signal.SIGCONT)
                self._reap()

    def _resume(self) -> None:
        # Workers first: a master such as gunicorn's kills one whose heartbeat is old.
        processes = _processes()
        parents = {int(stat[1]) for _, stat in processes}
        self._held_back = [number for number, _ in processes if number in parents]
        for number, _ in processes:
            if number not in parents:
                _signal_process(number, _signal.SIGCONT)
        self._paused, self._next_watch = False, time.monotonic() + 0.04

    def _try_step(self, kind: str, *arguments: str) -> bool:
        if "first-start command" in self._roles.values():
            return False
        if kind == "run":
            self._roles[self._spawn(list(arguments[1:]))] = arguments[0]
        elif kind == "port":
            return _answers(int(arguments[0])) is not None
        elif kind == "announce":
            _send(self._control, arguments[0], *(_answers(int(n)) or "" for n in arguments[1:]))
        return True

    def _limit_file_size(self, process: int) -> None:
        limits = _words((self._file_size_limit, 8), (-1, 8))
        _libc.prlimit(process, _FILE_SIZE_LIMIT, limits, None)

    def _spawn(self, command: list[str]) -> int:
        ours, theirs = _socket.socketpair()
        child = os.fork()
        if child == 0:
            try:
                os.dup2(self._output, 1)
                os.dup2(self._output, 2)
                os.setpgid(0, 0)
                self._limit_file_size(0)
                # Docker grants one capability, without which its own filter hides pidfd_getfd.
                _libc.capset(_words((0x20080522, 4), (0, 4)), bytes(24))
                _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
                _send(theirs, "filtered", descriptors=(_confine(),))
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
                child = 0
            if not child:
                break
            role = self._roles.pop(child, None)
            if role and not self._stopping and (status or role == "app"):
                self._end(role, os.waitstatus_to_exitcode(status))
        if self._stopping and not self._roles:
            os._exit(0)

    def _watch(self) -> None:
        if self._held_back:
            self._held_back = []
            _signal_process(-1, _signal.SIGCONT)
        if self._steps:
            ports = [port for port in _listening() if port != self._gate.port]
            _send(self._control, "listening", *ports[:8])
        memory = tasks = 0
        for process, stat in _processes():
            tasks += int(stat[17])
            try:
                memory += 1024 * _status(process, b"RssAnon:", b"VmSwap:")
            except OSError:
                continue
        shared = os.statvfs("/dev/shm")
        if memory + (shared.f_blocks - shared.f_bfree) * shared.f_frsize > self._memory_limit:
            self._end("memory", 0)
        if tasks > MAX_TASKS:
            self._end("tasks", 0)

    def _end(self, cause: str, status: int) -> None:
        _send(self._control, "ended", cause, status)
        os._exit(0)


if __name__ == "__main__":
    # The app runs as the same user, and could otherwise read this process or take its sockets.
    _libc.prctl(_SET_DUMPABLE, 0, 0, 0, 0)
    os.chdir(sys.argv[1])
    Init().run()
