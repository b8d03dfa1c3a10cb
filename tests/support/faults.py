"""Faults to put a service through, and what it may not leak meanwhile."""

import resource
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from hushkit.common.net.address import Address
from tests.support.waiting import has_ended, wait_until


@contextmanager
def small_disk(folder, mebibytes):
    """Mount a file system of that size on `folder`. It needs root, so it is for slow tests."""
    folder.mkdir(parents=True, exist_ok=True)
    options = f"size={mebibytes}m"
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk, *, spare=0):
    """Leave a `small_disk` with only `spare` bytes free, for the length of the block."""
    ballast = disk / "ballast"
    with ballast.open("wb", buffering=0) as stream:
        with suppress(OSError):
            while stream.write(bytes(1 << 16)):
                pass
        stream.truncate(max(0, stream.tell() - spare))
    try:
        yield
    finally:
        ballast.unlink()


def capped(*, seconds=20, mebibytes=1024):
    """A `preexec_fn` that caps a child's processor time and memory."""

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes << 20, mebibytes << 20))

    return cap


def family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def kill_and_expect_no_orphans(pid):
    """`kill -9` one process, and wait for all that it started to end by themselves."""
    members = family(pid)
    members[0].kill()
    wait_until(lambda: all(map(has_ended, members)), timeout=30)


@dataclass(frozen=True)
class Footprint:
    """What a process holds, with its descendants."""

    mebibytes: float
    descriptors: int
    processes: int

    @classmethod
    def of(cls, pid, *, with_files=True):
        """Its share of a program's files changes when others start that program, or end it."""
        sizes = []
        for member in family(pid):
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                size = member.memory_full_info().pss - (0 if with_files else _mapped_files(member))
                sizes.append((size / 2**20, member.num_fds()))
        return cls(sum(size for size, _ in sizes), sum(count for _, count in sizes), len(sizes))


def _mapped_files(process):
    totals = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
    return 1024 * int(totals.partition("Pss_File:")[2].split()[0])


def crowd(pid, visit, *, clients=200, seconds=60, growth_mebibytes=32, settle=1):
    """Call `visit(client, turn)` from many threads at once, and check that `pid` stays flat.

    `visit` asserts its own answer. The load comes in two halves: the first fills the service's
    caches and pools, and the second may add nothing to them. Returns the number of visits.
    """
    turns = [0] * clients
    failed = threading.Event()

    def keep_visiting(client, deadline):
        try:
            while time.monotonic() < deadline and not failed.is_set():
                visit(client, turns[client])
                turns[client] += 1
        except BaseException:
            failed.set()
            raise

    def half():
        deadline = time.monotonic() + seconds / 2
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(keep_visiting, range(clients), [deadline] * clients))
        time.sleep(settle)
        return Footprint.of(pid)

    warm, after = half(), half()
    print(f"{sum(turns)} visits; half-way {warm}; at the end {after}")
    assert after.mebibytes <= warm.mebibytes + growth_mebibytes, (warm, after)
    assert after.descriptors <= warm.descriptors + 8, (warm, after)
    assert after.processes <= warm.processes, (warm, after)
    return sum(turns)


@contextmanager
def stalled_peer(url, opening):
    """Connect to one of the test's own services, send the start of a message, and fall silent."""
    with socket.create_connection(Address.parse(url.rpartition("//")[2])) as connection:
        connection.sendall(opening)
        yield connection
