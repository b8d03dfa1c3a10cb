"""A universe's writable layer: a folder on disk, or in RAM.

app/ is the overlay's upper folder; tmp/, var/ and home/ are mounted as they are. The app sees
nothing else in it.
"""

import os
import shutil
import stat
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

    def log(self, text: bytes) -> None:
        output = self.path / "output.log"
        with suppress(OSError), output.open("ab") as stream:
            stream.write(text)
            if stream.tell() > MAX_OUTPUT_BYTES:
                output.replace(self.path / "output.log.1")

    def size(self) -> int:
        total = 0
        for folder, folders, files in os.walk(self.path):
            for name in (*folders, *files):
                with suppress(OSError):
                    total += max(os.lstat(f"{folder}/{name}").st_blocks * 512, _SMALLEST_ENTRY)
        return total

    def erase(self) -> None:
        erase(self.path)


def erase(path: Path) -> None:
    """Remove a tree, even where the app or the overlay left folders without permissions."""
    if not path.exists():
        return
    for folder, folders, _ in os.walk(path):
        for name in folders:
            mode = os.lstat(f"{folder}/{name}").st_mode
            if stat.S_ISDIR(mode) and mode & 0o700 != 0o700:
                os.chmod(f"{folder}/{name}", 0o700)
    shutil.rmtree(path)
