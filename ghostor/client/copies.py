"""What each local file was when it was last got or put, which tells a copy from the user's work."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hushkit.ghostor.client.state import UserState
from hushkit.ghostor.protocol.content import CHUNK_BYTES, ContentKey, Listing, Mode


class Copy(NamedTuple):
    """An item of the object `name`, where `path` lists it, as it lay at `place`.

    The ids of its `chunks` under `key` stand for its content, so a transfer hashes nothing more.
    """

    place: bytes
    name: bytes
    path: bytes
    mode: int
    size: int
    key: bytes
    chunks: bytes

    def is_intact(self) -> bool:
        with suppress(OSError):
            status = os.lstat(self.place)
            if self.mode == Mode.FOLDER:
                return stat.S_ISDIR(status.st_mode)
            if stat.S_ISREG(status.st_mode) and status.st_size == self.size:
                key = ContentKey(self.key)
                with open(self.place, "rb") as file:
                    pieces = enumerate(iter(lambda: file.read(CHUNK_BYTES), b""))
                    return b"".join(key.chunk_id(*piece) for piece in pieces) == self.chunks
        return False


def _join(folder: bytes, path: bytes) -> bytes:
    return os.path.join(folder, path) if folder and path else folder or path


class Copies:
    """The copy at `target` of the object `name`, or of the file or folder `inside` it."""

    def __init__(self, state: UserState, name: bytes, target: Path, inside: bytes = b"") -> None:
        self._state, self._name, self._inside = state, name, inside
        self.target = target.resolve()
        self._top = bytes(self.target)

    def of(self, listing: Listing, key: bytes) -> list[Copy]:
        inline = listing.inline and ContentKey(key).chunk_id(0, listing.inline)
        return [
            Copy(
                _join(self._top, item.path),
                self._name,
                _join(self._inside, item.path),
                *(item.mode.value, item.size, key, inline or item.chunks),
            )
            for item in listing.items
        ]

    def recorded(self) -> dict[bytes, list[Copy]]:
        """By place, whichever object they came from."""
        below = os.path.join(self._top, b"")
        sql = "SELECT * FROM copies WHERE place = ? OR (place > ? AND place < ?)"
        found = defaultdict(list)
        for row in self._state.query(sql, self._top, below, below[:-1] + b"0"):
            found[row[0]].append(Copy(*row))
        return dict(found)

    def departed(self, present: Iterable[Copy]) -> list[Copy]:
        """What this folder held and no longer lists, with each entry before its own folder.

        Another copy of the same object that merely lies within the target is no part of it.
        """
        places = {self._top, *(copy.place for copy in present)}
        return [
            copy
            for place, copies in sorted(self.recorded().items(), reverse=True)
            for copy in copies
            if place not in places
            and copy.name == self._name
            and copy.path == _join(self._inside, place[len(self._top) :].lstrip(b"/"))
        ]

    def record(self, present: Iterable[Copy], gone: Iterable[Copy]) -> None:
        # The page's uploads and downloads only pass through the state folder.
        if self.target.is_relative_to(self._state.folder.resolve()):
            return
        with self._state.together():
            for copy in gone:
                self._state.query("DELETE FROM copies WHERE place = ? AND name = ?", *copy[:2])
            for copy in present:
                self._state.query("REPLACE INTO copies VALUES (?, ?, ?, ?, ?, ?, ?)", *copy)
