"""Refusing what is genuine but not news: messages seen before, or from before we listened."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

from hushkit.common.net.messages import decode, encode
from hushkit.jedi.errors import Replayed, Untimely
from hushkit.jedi.formats.messages import ID_BYTES, RETAINED, WILL
from hushkit.jedi.keyring import clock
from hushkit.jedi.keyring.opening import Opened
from hushkit.jedi.keyring.store import Store
from hushkit.jedi.scheme.hours import HOUR_MS, moment_of

MOST_GAPS = 1024
_AGE, _LASTING_AGE = timedelta(hours=1), timedelta(days=7)
_WILL_MS = 366 * 24 * HOUR_MS
_RAISE_MARK = """INSERT INTO retained VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
    SET (at, number, session) = (excluded.at, excluded.number, excluded.session)
    WHERE (excluded.at, excluded.number, excluded.session) > (at, number, session)"""


@dataclass
class _Seen:
    expires: int
    edges: list[int]
    """The numbers seen, as the start and end of each run."""
    header: bytes | None

    def has(self, number: int) -> bool:
        return bisect_right(self.edges, number) % 2 == 1

    def add(self, number: int) -> None:
        edges = self.edges
        if edges and edges[-1] == number:
            edges[-1] += 1
        elif not self.has(number):
            edges[:] = sorted({*edges} ^ {number, number + 1})
            if len(edges) > 2 * MOST_GAPS:
                del edges[1:3]

    def remove(self, number: int) -> None:
        if self.has(number):
            self.edges = sorted({*self.edges} ^ {number, number + 1})


class _Retained(NamedTuple):
    at_ms: int
    number: int
    session: bytes
    subscriptions: int


class ReplayGuard:
    def __init__(self, store: Store, max_age: timedelta | None) -> None:
        self._store, self._max_age = store, max_age
        self._client = b""
        self._since: int | None = None
        self._age_ms = 0
        self._seen: dict[bytes, _Seen] = {}
        self._unsaved: set[bytes] = set()
        self._retained: dict[str, _Retained] = {}
        self._unsaved_topics: set[str] = set()
        self._wills: dict[bytes, int] = {}
        self._swept = 0
        self.subscriptions = 0

    def listen(self, lasting_name: bytes) -> None:
        """Call before a message can come. What this keyring has had by then is no longer news."""
        if self._since is not None and lasting_name == self._client:
            return
        self._client, since = lasting_name, clock.now_ms()
        age = self._max_age or (_LASTING_AGE if lasting_name else _AGE)
        self._age_ms = age // timedelta(milliseconds=1)
        if lasting_name:
            self._store.query(
                "INSERT OR IGNORE INTO subscribers VALUES (?, ?)", lasting_name, since
            )
            statement = "SELECT since FROM subscribers WHERE client = ?"
            ((since,),) = self._store.query(statement, lasting_name)
        statement = "SELECT session, expires, numbers, header FROM seen WHERE client = ?"
        for session, expires, numbers, header in self._store.query(statement, lasting_name):
            self._seen[session] = _Seen(expires, decode(numbers, list[int]), header)
        self._since = since

    def header_of(self, session_id: bytes) -> bytes | None:
        seen = self._seen.get(session_id)
        return seen.header if seen else None

    def is_news(self, opened: Opened, *, as_retained: bool) -> bool:
        """False for a retained message that has been delivered since the last subscription."""
        now, session = clock.now_ms(), opened.session
        if opened.at_ms > now + clock.SKEW_MS:
            raise _untimely(opened, now, "which is in the future")
        if as_retained and opened.flags & RETAINED:
            if opened.flags & WILL:
                # It was sealed before all that its connection published, and yet comes last.
                return self._wills.get(session.digest) != self.subscriptions
            last, this = self._newest(session.topic), (opened.at_ms, opened.number, session.digest)
            if last and this == last[:3]:
                return last.subscriptions != self.subscriptions
            if last and this < last[:3]:
                raise Replayed("the retained message is older than one that has been delivered")
            return True
        if self._since is None:
            raise Replayed("a message came before any subscription")
        if opened.flags & WILL:
            # A will is dated when its sender connects, which may be long ago.
            if session.writer and session.writer.scope.until * HOUR_MS < now - self._age_ms:
                raise _untimely(opened, now, "and its sender's grant has expired")
        elif opened.at_ms < self._since - clock.SKEW_MS:
            raise _untimely(opened, now, "before this client began to listen")
        elif opened.at_ms < now - self._age_ms:
            raise _untimely(opened, now, "longer ago than max_age")
        seen = self._seen.get(session.digest[:ID_BYTES])
        if seen and seen.has(opened.number):
            raise Replayed("the message has been delivered before")
        return True

    def _newest(self, topic: str) -> _Retained | None:
        """The newest retained message that this keyring has had there."""
        rows = self._store.query("SELECT at, number, session FROM retained WHERE topic = ?", topic)
        stored = [_Retained(at, number, session, -1) for at, number, session in rows]
        return max(filter(None, [self._retained.get(topic), *stored]), default=None)

    def note(self, opened: Opened) -> None:
        session = opened.session
        name = session.digest[:ID_BYTES]
        if (seen := self._seen.get(name)) is None:
            kept = _WILL_MS if opened.flags & WILL else self._age_ms + clock.SKEW_MS
            expires = max((session.hour + 1) * HOUR_MS, clock.now_ms()) + kept
            # After a restart, the messages that the broker kept for us may all be compact.
            seen = self._seen[name] = _Seen(expires, [], session.encoded if self._client else None)
        seen.add(opened.number)
        self._unsaved.add(name)
        if opened.flags & WILL:
            self._wills[session.digest] = self.subscriptions
        elif opened.flags & RETAINED:
            new = _Retained(opened.at_ms, opened.number, session.digest, self.subscriptions)
            last = self._retained.get(session.topic)
            if not last or last <= new:
                self._retained[session.topic] = new
                self._unsaved_topics.add(session.topic)

    def save(self, unacknowledged: Callable[[], list[Opened]]) -> None:
        """What the program has not acknowledged is left out, to be let in again after a restart."""
        if not (names := self._unsaved.copy()):
            return
        self._unsaved -= names
        self._unsaved_topics -= (topics := self._unsaved_topics.copy())
        marks = {topic: self._retained[topic][:3] for topic in topics}
        copies = {
            name: replace(seen, edges=seen.edges.copy())
            for name in names
            if (seen := self._seen.get(name))
        }
        # Asked only now, since another thread may be handing over more.
        for opened in unacknowledged():
            session = opened.session
            if seen := copies.get(name := session.digest[:ID_BYTES]):
                seen.remove(opened.number)
                self._unsaved.add(name)
            if opened.flags & RETAINED and not opened.flags & WILL and session.topic in marks:
                own = opened.at_ms, opened.number, session.digest
                marks[session.topic] = min(marks[session.topic], own)
                self._unsaved_topics.add(session.topic)
        now = clock.now_ms()
        rows = [
            (self._client, name, seen.expires, encode(seen.edges), seen.header)
            for name, seen in copies.items()
        ]
        with self._store.locked() as database:
            database.executemany("REPLACE INTO seen VALUES (?, ?, ?, ?, ?)", rows)
            database.executemany(_RAISE_MARK, [(topic, *mark) for topic, mark in marks.items()])
            if now > self._swept + HOUR_MS:
                self._swept = now
                database.execute("DELETE FROM seen WHERE expires < ?", [now])
                self._seen = {k: v for k, v in self._seen.copy().items() if v.expires >= now}


def _untimely(opened: Opened, now: int, why: str) -> Untimely:
    return Untimely(
        f"the message is dated {moment_of(opened.at_ms):%Y-%m-%dT%H:%M:%S}Z, {why}; the clock "
        f"here says {moment_of(now):%Y-%m-%dT%H:%M:%S}Z",
        hint="Ask the sender to check its clock, and check this one: they must agree within five "
        "minutes. If they do, the broker has held the message back or replayed it.",
    )
