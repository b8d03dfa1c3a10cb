"""From what the broker delivers to what the program is given, in order within each topic."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from paho.mqtt.client import MQTTMessage

from hushkit.common.errors import Error
from hushkit.jedi.errors import MissingKey, Replayed
from hushkit.jedi.formats import messages
from hushkit.jedi.formats.certificates import id_from
from hushkit.jedi.formats.envelope import PREFIX_BYTES, Kind, kind_of
from hushkit.jedi.formats.messages import ID_BYTES, WILL, Frame
from hushkit.jedi.keyring import clock
from hushkit.jedi.keyring.opening import Opened, Opener
from hushkit.jedi.keyring.tesla import Verifier, is_disclosure
from hushkit.jedi.mqtt import properties
from hushkit.jedi.mqtt.control import session_topic
from hushkit.jedi.mqtt.replays import ReplayGuard
from hushkit.jedi.scheme.hours import moment_of

KEY_WAIT_MS = 10_000
MOST_HELD_BYTES = 256 << 20
MOST_FETCHES = 1 << 14
_OVERHEAD_BYTES = 2048


class Message(MQTTMessage):
    """paho's message, in the clear, with what its seal proves."""

    __slots__ = ("_opened",)

    def __init__(self, sealed: MQTTMessage, opened: Opened) -> None:
        self.timestamp, self.state, self.info = sealed.timestamp, sealed.state, sealed.info
        self.mid, self.qos, self.dup = sealed.mid, sealed.qos, sealed.dup
        self._topic, self.retain = sealed._topic, sealed.retain
        self.properties = properties.join(sealed.properties, opened.properties)
        self.payload, self._opened = opened.payload, opened

    @property
    def sealed_at(self) -> datetime:
        """By the writer's clock."""
        return moment_of(self._opened.at_ms)

    @property
    def sequence(self) -> int:
        """It rises with each message of one writer, topic and hour."""
        return self._opened.number

    @property
    def writer(self) -> str | None:
        """The writer's id, unless it is anonymous."""
        chain = self._opened.session.writer
        return None if chain is None else str(id_from(chain.holder))

    @property
    def is_will(self) -> bool:
        return bool(self._opened.flags & WILL)


@dataclass(frozen=True)
class Outlets:
    deliver: Callable[[MQTTMessage], None]
    release: Callable[[MQTTMessage], None]
    """The broker need not send that message again."""
    discard: Callable[[MQTTMessage, Error | None], None]
    fetch: Callable[[str, Callable[[], None]], None]
    """Subscribe to a topic, and call back once what is retained there has come."""
    is_crowded: Callable[[], bool]
    """Whether the broker may soon send no more, until some messages are released."""
    unsubscribe: Callable[[list[str]], None]


class Inbox:
    def __init__(
        self, opener: Opener, guard: ReplayGuard, outlets: Outlets, tesla_skew: float | None
    ) -> None:
        self._opener, self._guard, self._out = opener, guard, outlets
        self._held: dict[str, deque[tuple[MQTTMessage, int]]] = {}
        self._bytes = 0
        self._fetching: dict[str, tuple[str, bytes, int]] = {}
        self._absent: set[str] = set()
        self._proven: deque[tuple[MQTTMessage, Opened]] = deque()
        self._failed: MQTTMessage | None = None
        self._tesla: Verifier[MQTTMessage] | None = None
        if tesla_skew is not None:
            self._tesla = Verifier(opener, tesla_skew, self._prove, outlets.discard)
        self.paused = True
        self._resumed = 0

    def resume(self) -> None:
        self.paused, self._resumed = False, clock.now_ms()
        self.tick()

    def pause(self) -> None:
        self.paused = True
        self._fetching.clear()
        self._absent.clear()

    def drop_failed(self) -> None:
        """A message on which the program fails must not outlive its session, and stop the next."""
        if self._proven and self._proven[0][0] is self._failed:
            self._proven.popleft()

    def receive(self, topic: str, message: MQTTMessage) -> None:
        now = clock.now_ms()
        if self.paused or topic in self._held or not self._settle(topic, message, now):
            if self._bytes + _size(message) > MOST_HELD_BYTES:
                self._out.discard(message, Error("too many messages are waiting for their keys"))
                return
            self._bytes += _size(message)
            self._held.setdefault(topic, deque()).append((message, now))
        self._deliver_proven()
        if self._absent and self._out.is_crowded():
            self._drain_all()

    def learn(self, control_topic: str, announcement: bytes) -> str | None:
        """Return the topic that was waiting for this wrapped key, if any."""
        if not announcement or (wanted := self._fetching.get(control_topic)) is None:
            return None
        topic, session_id, _ = wanted
        kind_of(announcement, "the retained key", Kind.SESSION)
        self._opener.learn(topic, announcement[PREFIX_BYTES:], session_id)
        self._stop_fetching([control_topic])
        return topic

    def _drain_all(self) -> None:
        for topic in list(self._held):
            self.drain(topic)

    def tick(self) -> None:
        self._deliver_proven()
        self._drain_all()
        now = clock.now_ms()
        self._stop_fetching([name for name, (*_, end) in self._fetching.items() if end < now])
        if self._tesla:
            self._tesla.expire()

    def _stop_fetching(self, names: list[str]) -> None:
        if names:
            self._out.unsubscribe(names)
        for name in names:
            self._fetching.pop(name, None)
            self._absent.discard(name)

    def drain(self, topic: str) -> None:
        while not self.paused and (queue := self._held.get(topic)):
            if not self._settle(topic, *queue[0]):
                return
            self._bytes -= _size(queue.popleft()[0])
            if not queue:
                del self._held[topic]
            self._deliver_proven()

    def _settle(self, topic: str, message: MQTTMessage, arrived: int) -> bool:
        """False while its wrapped key may still come."""
        try:
            self._open(topic, message, arrived)
        except MissingKey as error:
            if self._fetch(topic, messages.parse_frame(bytes(message.payload)).body[:ID_BYTES]):
                return False
            self._out.discard(message, error)
        except Error as error:
            self._out.discard(message, error)
        return True

    def _fetch(self, topic: str, session_id: bytes) -> bool:
        name, now = session_topic(topic, session_id), clock.now_ms()
        # The wait counts from a message's arrival, so that the waits of a flood do not add up.
        queue = self._held.get(topic)
        first = max(queue[0][1], self._resumed) if queue else now
        if name not in self._fetching and len(self._fetching) < MOST_FETCHES:
            self._fetching[name] = topic, session_id, now + KEY_WAIT_MS
            self._out.fetch(name, partial(self._answered, name, topic))
        # A key that the broker lacks is not worth holding up all other messages for.
        hopeless = name in self._absent or name not in self._fetching
        return now < first + KEY_WAIT_MS and not (hopeless and self._out.is_crowded())

    def _answered(self, name: str, topic: str) -> None:
        if name in self._fetching:
            self._absent.add(name)
            self.drain(topic)

    def _open(self, topic: str, message: MQTTMessage, arrived: int) -> None:
        data = bytes(message.payload)
        # Nobody signs the deletion of a retained message: its publisher sends a sealed one too.
        if not data or is_disclosure(data):
            if data and self._tesla:
                self._tesla.disclose(topic, data)
            self._out.discard(message, None)
            return
        frame = messages.parse_frame(data)
        try:
            session = self._opener.session_of(topic, frame)
        except MissingKey:
            if (header := self._guard.header_of(frame.body[:ID_BYTES])) is None:
                raise
            session = self._opener.session_of(topic, Frame(header, frame.body))
        if session.interval and self._tesla:
            self._tesla.receive(session, frame.body, message, arrived)
            # Its key comes in a later message, and a second copy would be too late to be trusted.
            self._out.release(message)
        else:
            body = self._opener.check_signature(session, frame.body)
            self._proven.append((message, self._opener.decrypt(session, body)))

    def _prove(self, message: MQTTMessage, opened: Opened) -> None:
        self._proven.append((message, opened))

    def _deliver_proven(self) -> None:
        """Apart from the checks, so that the program's own errors are not taken for refusals."""
        while self._proven and not self.paused:
            message, opened = self._proven.popleft()
            try:
                news = self._guard.is_news(opened, as_retained=message.retain)
                clear = Message(message, opened)
            except Error as error:
                redelivered = isinstance(error, Replayed) and message.dup
                self._out.discard(message, None if redelivered else error)
                continue
            if news:
                try:
                    self._out.deliver(clear)
                except BaseException:
                    # As in paho, a program that goes on with its loop is given it again.
                    if message.qos:
                        self._failed = message
                        self._proven.appendleft((message, opened))
                    raise
                self._guard.note(opened)
            self._out.release(message)


def _size(message: MQTTMessage) -> int:
    return len(message.payload) + _OVERHEAD_BYTES
