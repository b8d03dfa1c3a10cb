"""A universe's writable layer: a folder on disk, or in RAM.

app/ is the overlay's upper folder; tmp/, var/ and home/ are mounted as they are. The app sees
nothing else in it.
"""

import errno
import os
import shutil
import stat
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hushkit.common.host.files import private_directory, sync_directory

HOME = Path("/home/universe")
WRITABLE = {Path("/tmp"): "tmp", Path("/var"): "var", HOME: "home"}
WORK = "work"
MAX_OUTPUT_BYTES = 1 << 20
_SMALLEST_ENTRY = 1024


@dataclass(frozen=True)
class Layer:
    path: Path

    def create(self) -> None:
        if not (self.path / WORK).exists():
            private_directory(self.path)
            for name in ("app", "tmp", "home", "var/tmp", "var/lib", "var/log", WORK):
                (self.path / name).mkdir(parents=True, exist_ok=True)

    def has(self, mark: str) -> bool:
        return (self.path / mark).exists()

    def mark(self, mark: str) -> None:
        """Marks lie beside the data they describe, so they move and vanish with it."""
        (self.path / mark).touch()
        sync_directory(self.path)
        sync_directory(self.path.parent)

    def log(self, text: bytes) -> None:
        output = self.path / "output.log"
        with suppress(OSError), output.open("ab") as stream:
            stream.write(text)
            if stream.tell() > MAX_OUTPUT_BYTES:
                output.replace(self.path / "output.log.1")

    def size(self) -> int:
        total, folders = 0, [str(self.path)]
        while folders:
            try:
                with os.scandir(folders.pop()) as entries:
                    for entry in entries:
                        with suppress(FileNotFoundError):
                            status = entry.stat(follow_symlinks=False)
                            total += max(status.st_blocks * 512, _SMALLEST_ENTRY)
                            folders += [entry.path] * stat.S_ISDIR(status.st_mode)
            except OSError as error:
                if error.errno == errno.ENAMETOOLONG:
                    return sys.maxsize  # too deep to measure, so it could be any size
        return total

    def erase(self) -> None:
        erase(self.path)


def erase(path: Path) -> None:
    """Remove a tree, even where the app or the overlay left folders without permissions."""
    if not path.exists():
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        # These go to any depth, and follow no link below `path`.
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            subprocess.run([*command, "--", path], stderr=subprocess.DEVNULL)
        if path.exists():
            raise OSError(errno.EIO, "a universe's files could not be erased") from None
