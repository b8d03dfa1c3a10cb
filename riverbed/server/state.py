"""The --state folder, which one process holds at a time, and that process's scratch in RAM."""

import fcntl
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from hushkit.common.console.messages import warn
from hushkit.common.errors import UsageError
from hushkit.common.host.files import private_directory
from hushkit.riverbed.protocol.marker import STATE_MARKER
from hushkit.riverbed.server.sandbox.layers import erase

_RAM = "/dev/shm"
_PREFIX = "riverbed-"
_OWN_NAMES = (
    "universes",
    "snapshots",
    "rollback",
    "spares",
    "cache",
    "user",
    "server.key",
    "violations.log",
)
# The read returns when this process ends, even by `kill -9`; its universes end with it.
_SWEEPER = 'trap "" INT TERM HUP; read -r _; for _ in 1 2 3; do chmod -R u+rwx "$1"; rm -rf "$1" && exit; sleep 1; done'  # noqa: E501


@contextmanager
def holding(state: Path) -> Iterator[Path]:
    """Lock `state`, and yield a private folder in RAM that does not outlive this process."""
    if not sys.platform.startswith("linux"):
        raise UsageError("Riverbed's server needs Linux", hint="Run it in a Linux container.")
    mounts = psutil.disk_partitions(all=True)
    if not any(each.mountpoint == _RAM and each.fstype == "tmpfs" for each in mounts):
        raise UsageError(f"Riverbed needs a tmpfs at {_RAM}, for data that may not reach a disk")
    _check_ours(state)
    with (private_directory(state) / STATE_MARKER).open("a+") as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"another Riverbed process is using {state}", hint="Give each its own --state."
            ) from None
        _erase_leftovers(state)
        scratch = Path(tempfile.mkdtemp(prefix=_prefix(state), dir=_RAM))
        with subprocess.Popen(
            ["/bin/sh", "-c", _SWEEPER, "sweeper", scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ):
            yield scratch


def _check_ours(state: Path) -> None:
    """What lies under our names gets replaced and erased, so it must not be someone else's."""
    # A copy made with `*` lacks the marker.
    if (state / STATE_MARKER).exists() or (state / "riverbed.db").exists():
        return
    if taken := [name for name in _OWN_NAMES if os.path.lexists(state / name)]:
        raise UsageError(
            f"{state} has no riverbed.db, but already holds {', '.join(taken)}",
            hint="Give --state a folder of its own. If this one was Riverbed's, restore that file.",
        )
    if state.is_relative_to(Path.cwd()) and any(state.glob("*")):
        warn(f"{state} has files of its own; as --state, it is hidden from the app")


def _prefix(state: Path) -> str:
    # The lock file's identity, which a copy of the folder does not share.
    lock = (state / STATE_MARKER).stat()
    return f"{_PREFIX}{lock.st_dev:x}-{lock.st_ino:x}-"


def _erase_leftovers(state: Path) -> None:
    for left in Path(_RAM).glob(f"{_prefix(state)}*"):
        try:
            if not left.is_symlink() and left.stat().st_uid == os.geteuid():
                erase(left)
        except FileNotFoundError:
            continue  # its sweeper is still at work


def swaps_in_the_clear(root: Path = Path("/")) -> bool:
    """Whether this process's memory, and so that of its universes, can reach a disk unencrypted."""

    def text(path: Path) -> str:
        return path.read_text() if path.is_file() else ""

    groups = (
        line[3:] for line in text(root / "proc/self/cgroup").splitlines() if line[:3] == "0::"
    )
    group = Path(next(groups, "/").lstrip("/"))
    limits = (root / "sys/fs/cgroup" / each / "memory.swap.max" for each in (group, *group.parents))
    if "0\n" in map(text, limits):
        return False

    def is_safe(device: Path) -> bool:
        device = device.resolve()
        if device.name.startswith("zram") or text(device / "dm/uuid").startswith("CRYPT-"):
            return True
        below = list(device.glob("slaves/*"))
        return bool(below) and all(map(is_safe, below))

    for name, kind, *_ in map(str.split, text(root / "proc/swaps").splitlines()[1:]):
        path = root / name.lstrip("/")
        device = root / "sys/class/block" / path.resolve().name
        if kind == "file" and path.exists():
            number = path.stat().st_dev
            device = root / f"sys/dev/block/{os.major(number)}:{os.minor(number)}"
        if not is_safe(device):
            return True
    return False
