"""What a server must remember about its universes, in SQLite. It holds no app's data."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hushkit.common.errors import Error, UsageError
from hushkit.riverbed.link.dialer import Target
from hushkit.riverbed.link.messages import Service, Ticket
from hushkit.riverbed.link.tickets import GRANT_SECONDS, Claim

VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE universes (
    id TEXT PRIMARY KEY, policy TEXT NOT NULL, revision INTEGER NOT NULL,
    exchanged INTEGER NOT NULL, tracked INTEGER NOT NULL, home TEXT
);
CREATE TABLE seats (
    owner TEXT, site TEXT, universe TEXT NOT NULL REFERENCES universes ON DELETE CASCADE,
    since REAL NOT NULL, issued REAL NOT NULL, ticket BLOB NOT NULL, PRIMARY KEY (owner, site)
);
CREATE INDEX seats_by_universe ON seats (universe, issued);
CREATE TABLE hops (
    universe TEXT REFERENCES universes ON DELETE CASCADE,
    host TEXT, port INTEGER, protocol TEXT, name TEXT, digest TEXT,
    PRIMARY KEY (universe, host, port, protocol, name, digest)
);
CREATE TABLE errands (
    owner TEXT, purpose TEXT, host TEXT, port INTEGER, protocol TEXT, name TEXT, digest TEXT,
    ticket BLOB NOT NULL, PRIMARY KEY (owner, purpose, host, port, protocol, name, digest)
);
CREATE TABLE forgotten (owner TEXT, site TEXT, issued REAL NOT NULL, PRIMARY KEY (owner, site));
PRAGMA user_version = {VERSION};
COMMIT;
"""


@dataclass
class Record:
    id: str
    policy: str
    revision: int
    # It has traded data with another server's universe, whose members we cannot know.
    exchanged: bool = False
    # All its data entered under the value-tracking runtime.
    tracked: bool = False
    # HOST:PORT of the server that it lives on, if not this one.
    home: str | None = None


class Seat(NamedTuple):
    site: str
    universe: str
    since: float
    issued: float


class Trail(NamedTuple):
    """Where data was sent, as the app addressed it, and the digest of its policy there.

    `name` is empty for a destination of the policy. For a server that the universe itself moved
    to, it is the name on that server's certificate.
    """

    host: str
    port: int
    protocol: Service
    name: str
    digest: str

    @property
    def target(self) -> Target:
        if self.name:
            return Target(self.host, self.port, self.protocol, self.name)
        return Target.at(self.host, self.port, self.protocol)


class Errand(NamedTuple):
    """An order of `owner` that the host at the end of `trail` has yet to confirm."""

    owner: str
    purpose: str
    trail: Trail


def _claim(ticket: bytes) -> Claim:
    return Claim.of(msgspec.msgpack.decode(ticket, type=Ticket))


class Store:
    def __init__(self, path: Path) -> None:
        path.touch(0o600)
        self._database = sqlite3.connect(path, isolation_level=None)
        try:
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            self._database.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;")
            self._database.execute("PRAGMA journal_mode = TRUNCATE")
            if version == 0:
                self._database.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise UsageError(f"cannot open {path}: {error}") from None
        if version > VERSION:
            raise UsageError(f"{path} was written by a newer Hushkit", hint="Upgrade Hushkit.")

    def close(self) -> None:
        self._database.close()

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            raise Error(f"the server cannot keep its records: {error}") from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Nothing may be awaited inside."""
        self._run("BEGIN")
        try:
            yield
            self._run("COMMIT")
        finally:
            self._database.rollback()

    def records(self) -> list[Record]:
        return [Record(*row) for row in self._run("SELECT * FROM universes ORDER BY rowid")]

    def save(self, record: Record) -> None:
        self._run(
            "INSERT INTO universes VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id) DO UPDATE SET "
            "policy = ?2, revision = ?3, exchanged = ?4, tracked = ?5, home = ?6",
            *astuple(record),
        )

    def delete(self, universe: str) -> None:
        self._run("DELETE FROM universes WHERE id = ?", universe)

    def seats(self, owner: str) -> list[Seat]:
        rows = self._run("SELECT site, universe, since, issued FROM seats WHERE owner = ?", owner)
        return [Seat(*row) for row in rows]

    def seat(self, claim: Claim, universe: str, *, since: float | None = None) -> None:
        self._run(
            "INSERT INTO seats VALUES (?1, ?2, ?3, ?6, ?4, ?5) ON CONFLICT (owner, site) DO UPDATE "
            "SET universe = ?3, issued = ?4, ticket = ?5",
            *(claim.owner, claim.site, universe, claim.grant.issued),
            msgspec.msgpack.encode(claim.ticket),
            claim.grant.issued if since is None else since,
        )

    def member_count(self, universe: str) -> int:
        rows = self._run("SELECT count(DISTINCT owner) FROM seats WHERE universe = ?", universe)
        return int(rows[0][0])

    def claims(self, universe: str) -> Iterator[Claim]:
        """Each seat's stored claim, the newest first."""
        rows = self._run(
            "SELECT ticket FROM seats WHERE universe = ? ORDER BY issued DESC", universe
        )
        return (_claim(ticket) for (ticket,) in rows)

    def add_trail(self, universe: str, trail: Trail) -> None:
        self._run("INSERT OR IGNORE INTO hops VALUES (?, ?, ?, ?, ?, ?)", universe, *trail)

    def trails(self, universe: str) -> list[Trail]:
        return [
            Trail(*row[1:]) for row in self._run("SELECT * FROM hops WHERE universe = ?", universe)
        ]

    def add_errands(self, order: Claim, trails: Iterable[Trail]) -> None:
        for trail in trails:
            self._run(
                "INSERT OR REPLACE INTO errands VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                *(order.owner, order.grant.purpose, *trail, msgspec.msgpack.encode(order.ticket)),
            )

    def errands(self) -> dict[Errand, Claim]:
        rows = self._run("SELECT * FROM errands")
        return {Errand(row[0], row[1], Trail(*row[2:7])): _claim(row[7]) for row in rows}

    def drop_errand(self, errand: Errand, order: Claim) -> None:
        """Unless a newer order has taken its place."""
        self._run(
            "DELETE FROM errands WHERE (owner, purpose, host, port, protocol, name, digest, ticket)"
            " = (?, ?, ?, ?, ?, ?, ?, ?)",
            *(errand.owner, errand.purpose, *errand.trail, msgspec.msgpack.encode(order.ticket)),
        )

    def note_forgotten(self, order: Claim) -> None:
        """Kept until every older grant has expired, so that none can bring the data back."""
        self._run("DELETE FROM forgotten WHERE issued < ?", time.time() - GRANT_SECONDS)
        self._run(
            "INSERT INTO forgotten VALUES (?1, ?2, ?3) ON CONFLICT (owner, site) DO UPDATE "
            "SET issued = max(issued, ?3)",
            *(order.owner, order.grant.site, order.grant.issued),
        )

    def is_forgotten(self, claim: Claim) -> bool:
        return bool(
            self._run(
                "SELECT 1 FROM forgotten WHERE owner = ? AND site = ? AND issued >= ?",
                *(claim.owner, claim.grant.site, claim.grant.issued),
            )
        )
