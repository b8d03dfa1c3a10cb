"""paho's client, with payloads sealed on the way out and opened on the way in."""

import logging
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.properties import Properties

from hushkit.common.console.messages import printable
from hushkit.common.errors import Error, PeerError, UsageError
from hushkit.jedi.errors import Forged, Replayed
from hushkit.jedi.formats import messages
from hushkit.jedi.keyring import clock
from hushkit.jedi.keyring.keyring import Keyring
from hushkit.jedi.keyring.opening import Opened
from hushkit.jedi.mqtt import control
from hushkit.jedi.mqtt.acknowledgements import Acknowledgements
from hushkit.jedi.mqtt.connection import Connection, Unsealed
from hushkit.jedi.mqtt.inbox import Inbox, Message, Outlets
from hushkit.jedi.mqtt.outbox import Outbox
from hushkit.jedi.mqtt.properties import split
from hushkit.jedi.mqtt.replays import ReplayGuard
from hushkit.jedi.mqtt.subscriptions import Subscriptions
from hushkit.jedi.scheme.hours import moment_of

OnError = Callable[["Client", Any, paho.MQTTMessage | None, Error], object]

_LOG = logging.getLogger("hushkit.jedi")
_SAVE_SECONDS = 2
_MOST_WILL_BYTES = 65535
_REFUSED = 0x80
_SESSION_PRESENT = 0x01
_UNUSED = control.session_topic("none", b"")


class Client(Connection):
    """After the keyring come paho's own arguments. docs/jedi/reference.md explains the options.

    `on_error(client, userdata, message, error)` hears of each refusal; without it, they are logged.
    """

    def __init__(
        self,
        keyring: Keyring,
        *arguments: Any,
        anonymous: bool = False,
        compact: bool = True,
        max_age: timedelta | None = None,
        forget_after: timedelta | None = None,
        tesla_skew: float | None = None,
        plain: Iterable[str] = (),
        **options: Any,
    ) -> None:
        super().__init__(*arguments, **options)
        if not isinstance(keyring, Keyring):
            raise UsageError("the first argument is a keyring: jedi.Client(jedi.Keyring(DIR), ...)")
        self.keyring = keyring
        self.on_error: OnError | None = None
        self._compact, self._forget_after = compact, forget_after
        self._plain = [plain] if isinstance(plain, str) else list(plain)
        self._store = store = keyring._store
        self._lists = control.Lists(store)
        self._outbox = Outbox(store, keyring._sealer, self._own_publish, anonymous)
        self._guard = ReplayGuard(store, max_age)
        self._acknowledgements = Acknowledgements(self._acknowledge)
        outlets = Outlets(
            deliver=self._hand_over,
            release=self._release,
            discard=self._discard,
            fetch=self._fetch_key,
            is_crowded=self._acknowledgements.is_crowded,
            unsubscribe=self._own_unsubscribe,
        )
        self._inbox = Inbox(keyring._opener, self._guard, outlets, tesla_skew)
        self._subscriptions = Subscriptions(store)
        self._watched: dict[str, bool] = {}
        self._probes: set[str] = set()
        self._will_inner = b""
        self._next_save = 0.0

    def reinitialise(
        self, client_id: str = "", clean_session: bool = True, userdata: Any = None
    ) -> None:
        self._reset_sockets()
        Connection.__init__(self, self.callback_api_version, client_id, clean_session, userdata)

    def _is_plain(self, topic: str) -> bool:
        return any(paho.topic_matches_sub(each, topic) for each in self._plain)

    def _report(self, message: paho.MQTTMessage | None, error: Error) -> None:
        if self.on_error:
            self.on_error(self, self._userdata, message, error)
        else:
            _LOG.warning("%s", printable(describe(message, error)))

    @contextmanager
    def _reporting(self, message: paho.MQTTMessage | None = None) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self._report(message, error)

    # Connecting.

    def will_set(
        self,
        topic: str,
        payload: paho.PayloadType = None,
        qos: int = 0,
        retain: bool = False,
        properties: Properties | None = None,
    ) -> None:
        if topic and not self._is_plain(topic):
            self._outbox.check(topic)
            properties, self._will_inner = split(properties)
        super().will_set(topic, payload, qos, retain, properties)

    def _send_connect(self, keepalive: int) -> MQTTErrorCode:
        self._inbox.pause()
        will = None
        with self._reporting():
            self._subscriptions.resume(self._lasting_name)
            if self._lasting_name:
                self._guard.listen(self._lasting_name)
        with self._reporting():
            will = self._sealed_will() if self._will else None
        return self._send_will(keepalive, will)

    def _sealed_will(self) -> bytes:
        topic, payload = self._will_topic.decode(), bytes(self._will_payload)
        if self._is_plain(topic) or (self._will_retain and not payload):
            return payload
        will = self._outbox.will(topic, payload, self._will_inner, self._will_retain)
        if len(will) > _MOST_WILL_BYTES:
            raise UsageError(f"the will was left out: sealed, it passes {_MOST_WILL_BYTES:,} bytes")
        return will

    def _connected(self) -> None:
        resumed = bool(self._connack["packet"][0] & _SESSION_PRESENT)
        self._acknowledgements.reset(resumed=resumed)
        if not resumed:
            self._inbox.drop_failed()
        self._outbox.reset()
        self._lists.reset()
        self._fetch_lists()

    def _hierarchies(self) -> dict[str, bool]:
        """Each name, and whether we may write anything there."""
        return {name: holdings.writes for name, holdings in self._store.known().items()}

    def _fetch_lists(self) -> None:
        self._close_gate()
        self._inbox.pause()
        self._watched = names = self._hierarchies()
        if not names:
            self._caught_up(names)
            return
        # A broker says nothing when its access rules drop a message, so we send some to ourselves.
        written = self._lists.unheard = {name for name, writes in names.items() if writes}
        self._probes = set(map(control.probe_topic, written))
        if self._compact:
            self._probes |= {
                control.session_topic(name, secrets.token_bytes(8)) for name in written
            }
        if self._probes:
            self._own_subscribe(list(self._probes))
        self._own_subscribe([*map(control.lists_filter, names)], partial(self._subscribed, names))

    def _subscribed(self, names: dict[str, bool], answer: bytes) -> None:
        codes = zip(names, answer[-len(names) :], strict=False)
        self._lists.refused = {name for name, code in codes if code >= _REFUSED}
        for probe in self._probes:
            self._own_publish(probe, b"", retain=False)
        # Retained messages may follow the SUBACK, but come before the answer to the next request.
        self._own_unsubscribe([_UNUSED, *self._probes], lambda _: self._caught_up(names))

    def _caught_up(self, names: dict[str, bool]) -> None:
        if self._hierarchies() != names:
            self._fetch_lists()
            return
        self._offer_lists()
        self._open_gate()
        if self._is_listening:
            self._inbox.resume()

    def _fetch_key(self, topic: str, then: Callable[[], None]) -> None:
        self._own_subscribe([topic])
        self._own_unsubscribe([_UNUSED], lambda _: then())

    def _offer_lists(self) -> None:
        for topic, notice in self._lists.to_offer():
            self._own_publish(topic, notice)

    def share_revocations(self, *, timeout: float = 20) -> None:
        """Return once the broker holds every list that the keyring has. Not for use in a callback.

        A connected client sends them by itself within a second or so.
        """
        self._wait_for_gate()
        deadline = time.monotonic() + timeout
        while not self._open or any(self._lists.missing()):
            if time.monotonic() > deadline or (not self._thread and self._turn(0.02)):
                raise PeerError(
                    "the broker has not taken the revocation list",
                    hint=f"Have it let this client read and write {control.lists_filter('NAME')}.",
                )
            time.sleep(0.02 if self._thread else 0)

    def _tick(self) -> None:
        if not self._open:
            return
        self._inbox.tick()
        with self._reporting():
            if self._hierarchies() != self._watched:
                self._fetch_lists()
            self._offer_lists()
            if time.monotonic() > self._next_save:
                self._next_save = time.monotonic() + _SAVE_SECONDS
                self._save()
                self._outbox.sweep(f"{self._host}:{self._port}")
                if self._forget_after is not None:
                    self.keyring.forget(before=moment_of(clock.now_ms()) - self._forget_after)

    def _unacknowledged(self) -> list[Opened]:
        handed_over = self._acknowledgements.with_program.copy().values()
        return [message._opened for message in handed_over if isinstance(message, Message)]

    def _save(self) -> None:
        self._guard.save(self._unacknowledged)
        self._outbox.save(f"{self._host}:{self._port}")

    def disconnect(self, reasoncode: Any = None, properties: Any = None) -> MQTTErrorCode:
        if self._at_gate:
            self._wait_for_gate()
        # The program has stopped listening, so what is still held stays with the broker.
        self._inbox.pause()
        with self._reporting():
            self._save()
        return super().disconnect(reasoncode, properties)

    def _do_on_disconnect(self, *arguments: Any, **options: Any) -> None:
        with self._reporting():
            self._save()
        super()._do_on_disconnect(*arguments, **options)

    # Publishing.

    def publish(
        self,
        topic: str,
        payload: paho.PayloadType = None,
        qos: int = 0,
        retain: bool = False,
        properties: Properties | None = None,
    ) -> paho.MQTTMessageInfo:
        """As paho's, but it raises Denied if the keyring may not write there."""
        name = self._topic_of(topic.encode(), properties) if properties else topic
        if self._plain and self._is_plain(name):
            return super().publish(topic, payload, qos, retain, properties)
        if not name or "+" in name or "#" in name:
            raise ValueError("Invalid topic: it is empty, or has a wildcard.")
        clear = bytes(paho._encode_payload(payload))
        properties, inner = split(properties)
        if not self._thread:
            self._stand_in_for_loop()
        hierarchy = name.partition("/")[0]
        if self._open:
            self._lists.check(hierarchy, writing=True)
        deleting = retain and not clear
        if self._open and not qos and not deleting and self._watched.get(hierarchy):
            session, body = self._outbox.seal(name, clear, inner, retain, clock.now_ms())
            sealed = self._outbox.frame(session, body, qos, retain)
            return super().publish(topic, sealed, qos, retain, properties)
        return self._publish_later(name, clear, inner, qos, retain, properties)

    def _publish_later(
        self,
        topic: str,
        clear: bytes,
        inner: bytes,
        qos: int,
        retain: bool,
        properties: Properties | None,
    ) -> paho.MQTTMessageInfo:
        if len(clear) > messages.MOST_PAYLOAD_BYTES:
            raise ValueError("Payload too large.")
        self._outbox.check(topic, thoroughly=self._open)
        if self._open and not self._watched.get(topic.partition("/")[0]):
            self._fetch_lists()
        unsealed = Unsealed(clear)
        unsealed.inner_properties, unsealed.at_ms = inner, clock.now_ms()
        if clear or not retain:
            return super().publish(topic, unsealed, qos, retain, properties)
        # Only a truly empty payload deletes, and subscribers believe only a sealed one.
        unsealed.hidden = True
        super().publish(topic, unsealed, qos, False, properties)
        return super().publish(topic, b"", qos, True)

    def _sealed(self, topic: str, payload: Unsealed, qos: int, retain: bool) -> bytes | None:
        if payload.sent:
            return payload.sent
        try:
            self._lists.check(topic.partition("/")[0], writing=True)
            session, body = self._outbox.seal(
                topic, payload, payload.inner_properties, retain, payload.at_ms
            )
        except Error as error:
            message = paho.MQTTMessage(topic=topic.encode())
            message.payload, message.qos, message.retain = bytes(payload), qos, retain
            self._report(message, error)
            return None
        payload.sent = messages.frame(session.header, body)
        return self._outbox.frame(session, body, qos, retain)

    # Receiving.

    def subscribe(self, *arguments: Any, **options: Any) -> tuple[MQTTErrorCode, int | None]:
        self._guard.listen(self._lasting_name)
        self._guard.subscriptions += 1
        return super().subscribe(*arguments, **options)

    def _send_subscribe(self, dup: int, topics: Any, properties: Any = None) -> Any:
        if not self._own.then:
            self._subscriptions.add(text.decode() for text, _ in topics)
        return super()._send_subscribe(dup, topics, properties)

    def _send_unsubscribe(self, dup: int, topics: list[bytes], properties: Any = None) -> Any:
        if not self._own.then:
            self._subscriptions.remove(text.decode() for text in topics)
        return super()._send_unsubscribe(dup, topics, properties)

    def _arrived(self, message: paho.MQTTMessage) -> None:
        first = self._acknowledgements.owe(message)
        self._route(first, again=first is not message)
        # A broker never sends it again to a session that does not last, so waiting gains nothing.
        if message.qos and not (self._lasting_name or self._manual_ack):
            self._release(first)

    def _route(self, message: paho.MQTTMessage, *, again: bool) -> None:
        try:
            topic = message.topic
        except UnicodeDecodeError:
            self._discard(message, Forged("the topic is not UTF-8"))
            return
        if control.is_own_topic(topic):
            self._discard(message, None)
            self._received_control(topic, message)
        elif self._plain and self._is_plain(topic):
            if not self._acknowledgements.is_repeat(message):
                self._hand_over(message)
            self._release(message)
        elif not again and self._admits(topic, message):
            self._inbox.receive(topic, message)

    def _admits(self, topic: str, message: paho.MQTTMessage) -> bool:
        try:
            self._lists.check(topic.partition("/")[0], writing=False)
            if self._subscriptions.want(topic):
                return True
        except Error as error:
            self._discard(message, error)
        else:
            self._discard(message, None)
        return False

    def _received_control(self, topic: str, message: paho.MQTTMessage) -> None:
        waiting = None
        with self._reporting(message):
            if not control.is_session_topic(topic) and topic in self._probes:
                self._lists.unheard.discard(topic.partition("/")[0])
            elif topic in self._probes:
                self._outbox.compact.add(topic.split("/")[1])
            elif control.is_session_topic(topic):
                waiting = self._inbox.learn(topic, bytes(message.payload))
            else:
                self._lists.receive(topic, bytes(message.payload))
        if waiting:
            self._inbox.drain(waiting)

    def _hand_over(self, message: paho.MQTTMessage) -> None:
        if self._manual_ack and message.qos:
            self._acknowledgements.with_program[message.mid] = message
        try:
            self._call_on_message(message)
        except BaseException:
            # The loop may end here, before the acknowledgements of earlier messages are written.
            with self._reporting():
                self._save()
            raise

    def _release(self, message: paho.MQTTMessage) -> None:
        if message.qos:
            self._acknowledgements.release(message, in_order=not self._manual_ack)

    def _discard(self, message: paho.MQTTMessage, error: Error | None) -> None:
        self._release(message)
        if error and not (
            isinstance(error, Replayed) and self._subscriptions.overlap(message.topic)
        ):
            self._report(message, error)

    def ack(self, mid: int, qos: int) -> MQTTErrorCode:
        return self._acknowledgements.confirm(mid)


def describe(message: paho.MQTTMessage | None, error: Error) -> str:
    if message is None:
        return str(error)
    return f"refused a message on {message._topic.decode(errors='replace'):.200}: {error}"
