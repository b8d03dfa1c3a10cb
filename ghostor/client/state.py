"""What a user keeps: pinned keys, names, receipts and tokens."""

import fcntl
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec import msgpack

from hushkit.common.errors import Error
from hushkit.common.net.messages import encode
from hushkit.common.storage.database import Migration, open_database, transaction
from hushkit.ghostor.protocol.content import Listing
from hushkit.ghostor.protocol.digests import Digest
from hushkit.ghostor.protocol.header import Locator
from hushkit.ghostor.protocol.notes import Checkpoint

T = TypeVar("T")
DATABASE = "user.db"


def _add_copies(database: sqlite3.Connection) -> None:
    database.execute(
        """CREATE TABLE copies (
            place BLOB NOT NULL, name BLOB NOT NULL, path BLOB NOT NULL, mode INTEGER NOT NULL,
            size INTEGER NOT NULL, key BLOB NOT NULL, chunks BLOB NOT NULL,
            PRIMARY KEY (place, name))"""
    )
    synced = database.execute("SELECT key, value FROM settings WHERE key LIKE 'synced %'")
    for key, value in synced.fetchall():
        title, _time = msgpack.decode(value)
        database.execute("REPLACE INTO settings VALUES (?, ?)", (key, encode(title)))


_MIGRATIONS: list[Migration] = [
    [
        "CREATE TABLE settings (key TEXT PRIMARY KEY, value BLOB NOT NULL)",
        """CREATE TABLE objects (
            name BLOB PRIMARY KEY, ticket BLOB NOT NULL, padding INTEGER NOT NULL DEFAULT 0,
            position INTEGER NOT NULL DEFAULT -1, known BLOB, anchor BLOB)""",
        """CREATE TABLE titles (
            title TEXT PRIMARY KEY, name BLOB NOT NULL, owned INTEGER NOT NULL, counter INTEGER,
            seen INTEGER NOT NULL DEFAULT 0, got INTEGER NOT NULL DEFAULT 0,
            shape INTEGER, size INTEGER)""",
        """CREATE TABLE receipts (
            id INTEGER PRIMARY KEY AUTOINCREMENT, name BLOB NOT NULL, epoch INTEGER NOT NULL,
            made REAL NOT NULL, digest BLOB NOT NULL)""",
        "CREATE INDEX receipts_by_name ON receipts (name, epoch)",
        "CREATE INDEX titles_by_name ON titles (name)",
        "CREATE TABLE purchases (payment TEXT PRIMARY KEY, blindings BLOB)",
        "CREATE TABLE tokens (token BLOB PRIMARY KEY)",
    ],
    _add_copies,
    [
        "ALTER TABLE titles ADD COLUMN had INTEGER NOT NULL DEFAULT 0",
        "UPDATE titles SET had = seen WHERE got",
    ],
]
# So that an operation costs one statement. It lives in the connection, and not in the file.
_RECORDING = """
    CREATE TEMP VIEW recording (name, ticket, position, epoch, made, digest)
    AS VALUES (0, 0, 0, 0, 0, 0);
    CREATE TEMP TRIGGER record INSTEAD OF INSERT ON recording BEGIN
        INSERT INTO objects (name, ticket, position, known)
        VALUES (new.name, new.ticket, new.position, new.digest)
        ON CONFLICT (name) DO UPDATE SET position = new.position, known = new.digest
        WHERE position < new.position;
        INSERT INTO receipts (name, epoch, made, digest)
        VALUES (new.name, new.epoch, new.made, new.digest);
    END"""
_WITNESSED = "witnessed"
_digest, _checkpoint = msgpack.Decoder(Digest).decode, msgpack.Decoder(Checkpoint).decode


class Entry(NamedTuple):
    """`counter` gives the key of the object or, if it is another's, of its bookmark.

    `seen` is the last version that the user knew of, and `had` the last that they got or put.
    `got` is whether they have ever read it.
    """

    title: str
    locator: Locator
    owned: bool
    counter: int | None
    seen: int
    had: int
    got: int
    shape: int | None
    size: int | None


class Watched(NamedTuple):
    """`anchor` is the last digest that was verified, and `padding` the header's empty slots."""

    locator: Locator
    padding: int
    anchor: Digest | None


class Pending(NamedTuple):
    """An object, and an epoch in which the user has receipts of it to verify."""

    name: bytes
    epoch: int


def _synced_key(path: Path) -> str:
    return f"synced {sha256(bytes(path.resolve())).hexdigest()}"


def _loose_key(name: bytes, epoch: int) -> str:
    return f"loose {name.hex()} {epoch:016x}"


def _identity(folder: Path) -> tuple[int, int]:
    status = (folder / DATABASE).stat()
    return status.st_dev, status.st_ino


@contextmanager
def exclusively(folder: Path, purpose: str, *, wait: bool = True) -> Iterator[bool]:
    """Yields whether the lock was had."""
    with (folder / f"{purpose}.lock").open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            held = True
        except BlockingIOError:
            held = False
        yield held


class UserState:
    """Threads and processes may share it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._database = open_database(folder / DATABASE, _MIGRATIONS, any_thread=True)
        self.identity = _identity(folder)
        # A power cut may take the last receipts, but no operation then waits for the disk.
        self._database.execute("PRAGMA synchronous = NORMAL")
        self._database.executescript(f"PRAGMA temp_store = MEMORY; {_RECORDING}")
        self._lock = threading.RLock()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock:
            try:
                return self._database.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def _failure(self, error: sqlite3.Error) -> Error:
        return Error(f"cannot use {self.folder / DATABASE}: {error}")

    @contextmanager
    def together(self, *, durable: bool = False) -> Iterator[None]:
        with self._lock:
            try:
                if durable:
                    self.query("PRAGMA synchronous = FULL")
                with transaction(self._database):
                    yield
            except sqlite3.Error as error:
                raise self._failure(error) from error
            finally:
                if durable:
                    self.query("PRAGMA synchronous = NORMAL")

    def is_in_place(self) -> bool:
        """False once the folder has been deleted or replaced."""
        return (self.folder / DATABASE).exists() and _identity(self.folder) == self.identity

    def setting(self, key: str, kind: type[T]) -> T | None:
        rows = self.query("SELECT value FROM settings WHERE key = ?", key)
        return msgpack.decode(rows[0][0], type=kind) if rows else None

    def set(self, key: str, value: object) -> None:
        self.query("REPLACE INTO settings VALUES (?, ?)", key, encode(value))

    def entries(self, title: str | None = None) -> list[Entry]:
        sql = """SELECT title, name, ticket, owned, counter, seen, had, got, shape, size
            FROM titles JOIN objects USING (name)"""
        if title is None:
            rows = self.query(f"{sql} ORDER BY title")
        else:
            rows = self.query(f"{sql} WHERE title = ?", title)
        return [Entry(row[0], Locator(*row[1:3]), bool(row[3]), *row[4:]) for row in rows]

    def add(self, title: str, locator: Locator, *, owned: bool, counter: int | None) -> Entry:
        self._watch(locator)
        self.query(
            "REPLACE INTO titles (title, name, owned, counter) VALUES (?, ?, ?, ?)",
            *(title, locator.name, owned, counter),
        )
        return self.entries(title)[0]

    def saw(
        self, title: str, version: int, listing: Listing, how: Literal["listed", "put", "got"]
    ) -> None:
        had, got = 0 if how == "listed" else version, how == "got"
        self.query(
            """UPDATE titles SET seen = ?1, had = max(had, ?2), got = max(got, ?3), shape = ?4,
            size = ?5 WHERE title = ?6 AND seen <= ?1""",
            *(version, had, got, listing.shape.value, min(listing.size, 1 << 62), title),
        )

    def lost_access(self, title: str) -> None:
        self.query("UPDATE titles SET shape = NULL, size = NULL WHERE title = ?", title)

    def synced(self, path: Path) -> str | None:
        """The title that `path` was last put as or got from."""
        return self.setting(_synced_key(path), str)

    def sync(self, path: Path, title: str) -> None:
        if not path.resolve().is_relative_to(self.folder.resolve()):
            self.set(_synced_key(path), title)

    def forget(self, title: str) -> None:
        """Its receipts stay until they are verified."""
        with self.together():
            self.query("DELETE FROM titles WHERE title = ?", title)
            self.query("DELETE FROM copies WHERE name NOT IN (SELECT name FROM titles)")

    def _watch(self, locator: Locator) -> None:
        sql = "INSERT OR IGNORE INTO objects (name, ticket) VALUES (?, ?)"
        self.query(sql, locator.name, locator.ticket)

    def pad(self, name: bytes, padding: int) -> None:
        self.query("UPDATE objects SET padding = ? WHERE name = ?", padding, name)

    def bearings(self, name: bytes) -> tuple[Digest | None, Checkpoint | None]:
        """The furthest digest that we have of the object, and the latest witnessed checkpoint."""
        ((digest, checkpoint),) = self.query(
            """SELECT (SELECT known FROM objects WHERE name = ?),
            (SELECT value FROM settings WHERE key = ?)""",
            *(name, _WITNESSED),
        )
        return digest and _digest(digest), checkpoint and _checkpoint(checkpoint)

    def witnessed(self) -> Checkpoint | None:
        return self.setting(_WITNESSED, Checkpoint)

    def witness(self, checkpoint: Checkpoint) -> None:
        if (kept := self.witnessed()) is None or kept.size < checkpoint.size:
            self.set(_WITNESSED, checkpoint)

    def record(self, locator: Locator, digest: Digest) -> None:
        self.query(
            "INSERT INTO recording VALUES (?, ?, ?, ?, ?, ?)",
            *(locator.name, locator.ticket, digest.index, digest.epoch, time.time()),
            encode(digest),
        )

    def watched(self, name: bytes | None = None) -> list[Watched]:
        """In a random order, which tells the server nothing."""
        sql = "SELECT name, ticket, padding, anchor FROM objects"
        if name is None:
            rows = self.query(f"{sql} ORDER BY random()")
        else:
            rows = self.query(f"{sql} WHERE name = ?", name)
        return [Watched(Locator(n, t), padding, a and _digest(a)) for n, t, padding, a in rows]

    def receipts(self, name: bytes, before: int) -> dict[int, Digest]:
        sql = "SELECT id, digest FROM receipts WHERE name = ? AND epoch < ?"
        return {number: _digest(stored) for number, stored in self.query(sql, name, before)}

    def loose_ends(self, name: bytes, before: int) -> list[Digest]:
        """Digests that their own epoch's checkpoint holds, but that are not tied to the anchor."""
        sql = "SELECT value FROM settings WHERE key >= ? AND key < ?"
        rows = self.query(sql, _loose_key(name, 0), _loose_key(name, before))
        return [_digest(stored) for (stored,) in rows]

    def settle(
        self,
        name: bytes,
        receipts: Sequence[int],
        anchor: Digest | None,
        *,
        loose: Digest | None = None,
        tied: Sequence[Digest] = (),
    ) -> None:
        with self.together():
            self._database.executemany("DELETE FROM receipts WHERE id = ?", zip(receipts))
            for digest in tied:
                self.query("DELETE FROM settings WHERE key = ?", _loose_key(name, digest.epoch))
            if loose:
                self.set(_loose_key(name, loose.epoch), loose)
            if anchor:
                stored = encode(anchor)
                self.query("UPDATE objects SET anchor = ? WHERE name = ?", stored, name)
                self.query(
                    """UPDATE objects SET position = ?1, known = ?2
                    WHERE name = ?3 AND position < ?1""",
                    *(anchor.index, stored, name),
                )
            self.query(
                """DELETE FROM objects WHERE name = ?1
                AND NOT EXISTS (SELECT 1 FROM titles WHERE name = ?1)
                AND NOT EXISTS (SELECT 1 FROM receipts WHERE name = ?1)""",
                name,
            )
            self.query(
                """DELETE FROM settings WHERE key >= ? AND key < ?
                AND NOT EXISTS (SELECT 1 FROM objects WHERE name = ?)""",
                *(_loose_key(name, 0), _loose_key(name, 1 << 62), name),
            )

    def unverified(self) -> dict[bytes, int]:
        return dict(self.query("SELECT name, count(*) FROM receipts GROUP BY name"))

    def oldest_receipt(self) -> float | None:
        rows = self.query("SELECT made FROM receipts ORDER BY id LIMIT 1")
        return rows[0][0] if rows else None

    def pending(self) -> dict[Pending, float]:
        """With the time of the first receipt of each."""
        rows = self.query("SELECT name, epoch, min(made) FROM receipts GROUP BY name, epoch")
        return {Pending(name, epoch): made for name, epoch, made in rows}

    def last_receipt(self) -> int:
        """The number of the newest that waits, or 0."""
        return int(self.query("SELECT coalesce(max(id), 0) FROM receipts")[0][0])

    def last_epoch(self) -> int:
        """Of the receipts that wait, or -1."""
        return int(self.query("SELECT coalesce(max(epoch), -1) FROM receipts")[0][0])

    def close(self) -> None:
        with self._lock:
            self._database.close()
