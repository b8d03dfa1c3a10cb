"""What a universe's processes really use, and whether they are at work, read from /proc."""

import os
import stat

from .kernel import process_status
from .timers import IDLE, JOB

Process = tuple[int, list[bytes]]

_TICKS = os.sysconf("SC_CLK_TCK")
# It wakes now and then to give memory back, in Redis and Arrow among others.
_ALLOCATOR = b"jemalloc_bg_thd\n"
# nanosleep and clock_nanosleep; select and pselect6; futex; restart_syscall.
_SLEEPS, _SELECTS, _FUTEX, _RESTART = {
    "x86_64": ((b"35", b"230"), (b"23", b"270"), b"202", b"219"),
    "aarch64": ((b"101", b"115"), (b"72",), b"98", b"128"),
}[os.uname().machine]


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as stream:
            return stream.read()
    except OSError:
        return b""


def _listed(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _stat_fields(process: int) -> list[bytes]:
    return _read(f"/proc/{process}/stat").rpartition(b") ")[2].split()


def processes() -> list[Process]:
    """Each process but this one, with the fields of its stat file that follow the name."""
    numbers = (int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1")
    return [(number, fields) for number in numbers if (fields := _stat_fields(number))]


def kill(process: int, number: int) -> bool:
    try:
        os.kill(process, number)
    except ProcessLookupError:
        return False
    return True


def stopped_threads(process: int) -> list[int]:
    """All of its threads, or none if any is not stopped."""
    threads = list(map(int, _listed(f"/proc/{process}/task")))
    return threads if all(_stat_fields(thread)[:1] == [b"T"] for thread in threads) else []


def cpu_seconds(running: list[Process]) -> float:
    """Since the start, with that of the processes that have ended."""
    ticks = [tick for _, fields in running for tick in fields[11:15]] + _stat_fields(1)[13:15]
    return sum(map(int, ticks)) / _TICKS


def unlinked_files(running: list[Process]) -> tuple[int, dict[int, int]]:
    """The bytes of open files without a name; and apart, by inode, those of memfds."""
    seen, stored, in_memory, shared = set(), 0, {}, os.stat("/dev/shm").st_dev
    for process, _ in running:
        for name in _listed(f"/proc/{process}/fd"):
            try:
                status = os.stat(path := f"/proc/{process}/fd/{name}")
                identity = (status.st_dev, status.st_ino)
                if status.st_nlink or not stat.S_ISREG(status.st_mode) or identity in seen:
                    continue
                seen.add(identity)
                if os.readlink(path).startswith("/memfd:"):
                    in_memory[status.st_ino] = 512 * status.st_blocks
                elif status.st_dev != shared:
                    stored += 512 * status.st_blocks
            except OSError:
                continue
    return stored, in_memory


def exceeds_memory(running: list[Process], memfds: dict[int, int], limit: int) -> bool:
    """Each page counts once, however many processes share it."""
    shared = os.statvfs("/dev/shm")
    limit -= (shared.f_blocks - shared.f_bfree) * shared.f_frsize + sum(memfds.values())
    segments = (row.split() for row in _read("/proc/sysvipc/shm").splitlines()[1:])
    limit -= sum(int(row[-2]) + int(row[-1]) for row in segments)
    # The kernel walks every page to share them out, so that waits until the plain sum is over.
    upper = {process: _resident(process) for process, _ in running}
    if sum(upper.values()) <= limit:
        return False
    return sum(_proportional(process, memfds, most) for process, most in upper.items()) > limit


def _resident(process: int) -> int:
    try:
        return 1024 * process_status(process, b"RssAnon:", b"RssShmem:", b"VmSwap:")
    except OSError:
        return 0


def _proportional(process: int, memfds: dict[int, int], otherwise: int) -> int:
    try:
        total = process_status(process, b"Pss_Anon:", b"SwapPss:", file="smaps_rollup")
        if not process_status(process, b"RssShmem:"):
            return 1024 * total
    except OSError as error:
        return otherwise if isinstance(error, PermissionError) else 0
    counts = False
    for line in _read(f"/proc/{process}/smaps").splitlines():
        if not (words := line.split(None, 5))[0].endswith(b":"):
            nameless = words[-1].startswith((b"/dev/zero", b"[anon_shmem", b"/memfd:"))
            counts = nameless and words[1].endswith(b"s") and int(words[4]) not in memfds
        elif counts and words[0] == b"Pss:":
            total += int(words[1])
    return 1024 * total


def has_timers(running: list[Process]) -> bool:
    """Whether a job waits in an event loop: see `timers.py`."""
    shown = tuple(f"{JOB}{process}-" for process, _ in running)
    return any(f"/run/{name}".startswith(shown) for name in _listed("/run"))


def active_threads(running: list[Process], before: set[int]) -> set[int]:
    """Those that run, or sleep for a set time. One that waits for a client or a queue is idle."""
    active = set()
    for process, _ in running:
        for thread in map(int, _listed(f"/proc/{process}/task")):
            name = _read(f"/proc/{process}/task/{thread}/comm")
            if name == _ALLOCATOR or os.path.exists(f"{IDLE}{thread}"):
                continue
            call, *arguments = _read(f"/proc/{process}/task/{thread}/syscall").split() or [b""]
            if (
                call in (b"running", *_SLEEPS)
                or (call in _SELECTS and arguments[0] == b"0x0")
                or (call == _FUTEX and arguments[3] != b"0x0")
                # After a pause, the kernel no longer says which call it was.
                or (call == _RESTART and thread in before)
            ):
                active.add(thread)
    return active
