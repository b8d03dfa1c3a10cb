"""What the program asked for. A genuine message of another topic is still a wrong one."""

from collections.abc import Iterable

from paho.mqtt.client import topic_matches_sub

from hushkit.jedi.errors import Forged
from hushkit.jedi.keyring.store import Store

_MOST_REMEMBERED = 1 << 16


def unshared(text: str) -> str:
    return text.split("/", 2)[-1] if text.startswith("$share/") else text


class Subscriptions:
    def __init__(self, store: Store) -> None:
        self._store, self._client = store, b""
        self._current: frozenset[str] = frozenset()
        self._former: frozenset[str] = frozenset()
        self._wanted: set[str] = set()

    def resume(self, lasting_name: bytes) -> None:
        """The broker remembers a lasting session's filters, so we do too."""
        self._client = lasting_name
        if lasting_name:
            rows = self._store.query("SELECT filter FROM filters WHERE client = ?", lasting_name)
            self._current |= {text for (text,) in rows}

    def add(self, filters: Iterable[str]) -> None:
        new = set(filters) - self._current
        self._write("INSERT OR IGNORE INTO filters VALUES (?, ?)", new)
        self._current |= new

    def remove(self, filters: Iterable[str]) -> None:
        gone = self._current.intersection(filters)
        self._write("DELETE FROM filters WHERE client = ? AND filter = ?", gone)
        self._former = gone | (self._former if len(self._former) < _MOST_REMEMBERED else set())
        self._current -= gone
        self._wanted = set()

    def _write(self, statement: str, filters: Iterable[str]) -> None:
        if self._client and filters:
            with self._store.locked() as database:
                database.executemany(statement, [(self._client, text) for text in filters])

    def overlap(self, topic: str) -> bool:
        """A broker may send a copy for each filter that matches."""
        return sum(topic_matches_sub(unshared(each), topic) for each in self._current) > 1

    def want(self, topic: str) -> bool:
        """False for what may have been on its way when the program unsubscribed."""
        if topic in (wanted := self._wanted):
            return True
        if _matches(self._current, topic):
            if len(wanted) < _MOST_REMEMBERED:
                wanted.add(topic)
            return True
        if _matches(self._former, topic):
            return False
        raise Forged("this client did not subscribe to that topic")


def _matches(filters: frozenset[str], topic: str) -> bool:
    return topic in filters or any(topic_matches_sub(unshared(each), topic) for each in filters)
