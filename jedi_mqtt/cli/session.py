"""One command's connection to the broker, in which every failure becomes an error."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from hushkit.common.console.messages import counted, note, warn
from hushkit.common.errors import Error, PeerError, UsageError
from hushkit.jedi.keyring import clock
from hushkit.jedi.keyring.holdings import denial
from hushkit.jedi.keyring.keyring import Keyring
from hushkit.jedi.mqtt import properties
from hushkit.jedi.mqtt.brokers import Broker
from hushkit.jedi.mqtt.client import Client, describe
from hushkit.jedi.mqtt.subscriptions import unshared
from hushkit.jedi.scheme.hours import HOUR_MS
from hushkit.jedi.scheme.topics import parse_filter

_ANSWER_SECONDS = 30
_MOST_UNSENT = 1000
_WEEK_SECONDS = 7 * 24 * 3600
_PROTOCOLS = {"31": paho.MQTTv31, "311": paho.MQTTv311, "5": paho.MQTTv5}


class Session:
    def __init__(
        self,
        keyring: Keyring,
        broker: Broker,
        version: str = "311",
        client_id: str = "",
        lasting: bool = False,
        **options: Any,
    ) -> None:
        protocol = _PROTOCOLS[version.removeprefix("mqttv")]
        self._connect_options: dict[str, Any] = {}
        if protocol != paho.MQTTv5:
            options["clean_session"] = not lasting
        elif lasting:
            extras = properties.empty(PacketTypes.CONNECT)
            extras.SessionExpiryInterval = _WEEK_SECONDS
            self._connect_options = {"clean_start": False, "properties": extras}
        api = CallbackAPIVersion.VERSION2
        self.client = Client(keyring, api, client_id=client_id, protocol=protocol, **options)
        self.client.on_connect = self._on_connect
        self.client.on_disconnect = self._on_disconnect
        self.client.on_error = lambda _client, _userdata, *refusal: warn(describe(*refusal))
        self._broker = broker
        self._changed = threading.Event()
        self._failure: BaseException | None = None
        self._accepted = False
        self._subscriptions: list[tuple[str, int]] = []

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._changed.set()

    def _on_connect(
        self, _client: object, _data: object, _flags: object, reason: ReasonCode, *_: object
    ) -> None:
        if reason.is_failure:
            hint = "Check the user name and password (-u, -P)."
            self._fail(PeerError(f"{self._broker.url} refused the connection: {reason}", hint=hint))
            return
        self._accepted = True
        if self._subscriptions:
            self.client.subscribe(self._subscriptions)
        self._changed.set()

    def _on_disconnect(
        self, _client: object, _data: object, _flags: object, reason: ReasonCode, *_: object
    ) -> None:
        if not self._accepted:
            hint = "Is it an MQTT broker? If it uses TLS, write mqtts://."
            self._fail(PeerError(f"{self._broker.url} hung up", hint=hint))
        elif reason.is_failure:
            warn(f"lost the connection to {self._broker.url}; trying again")

    def _wait(self, done: Callable[[], object], seconds: float | None) -> bool:
        deadline = None if seconds is None else time.monotonic() + seconds
        while not self._failure and not done():
            if deadline is not None and time.monotonic() >= deadline:
                return False
            self._changed.wait(0.05)
            self._changed.clear()
        if self._failure:
            raise self._failure
        return True

    def _expect(self, done: Callable[[], object]) -> None:
        if not self._wait(done, _ANSWER_SECONDS):
            raise PeerError(f"{self._broker.url} did not answer within {_ANSWER_SECONDS} s")

    def __enter__(self) -> Self:
        self._broker.connect(self.client, **self._connect_options)
        self.client.loop_start()
        try:
            self._expect(lambda: self._accepted)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_exception: object) -> None:
        self.client.disconnect()
        self.client._hang_up(patiently=True)

    def publish(self, topic: str, payloads: Iterable[bytes], qos: int, retain: bool) -> None:
        def on_publish(
            _client: object, _data: object, _mid: int, reason: ReasonCode, *_: object
        ) -> None:
            if reason.is_failure:
                self._fail(PeerError(f"{self._broker.url} refused the message: {reason}"))
            self._changed.set()

        def confirm(info: paho.MQTTMessageInfo) -> None:
            lost = not qos and info.rc
            self._expect(lambda: lost or info._published)
            if info.rc and (not qos or info.rc == paho.MQTT_ERR_ACL_DENIED):
                raise PeerError(f"a message was not sent: {paho.error_string(info.rc)}")

        self.client._outbox.check(topic)
        self.client.on_publish = on_publish
        unconfirmed: deque[paho.MQTTMessageInfo] = deque()
        with self:
            for payload in payloads:
                unconfirmed.append(self.client.publish(topic, payload, qos, retain))
                if len(unconfirmed) > _MOST_UNSENT:
                    confirm(unconfirmed.popleft())
            for info in unconfirmed:
                confirm(info)

    def subscribe(
        self,
        filters: Sequence[str],
        qos: int,
        show: Callable[[str, bytes], None],
        count: int | None,
        seconds: float | None,
    ) -> None:
        shown = 0

        def on_message(client: paho.Client, _data: object, message: paho.MQTTMessage) -> None:
            nonlocal shown
            # What is past the count stays unacknowledged, for the next run with -c.
            if shown != count and not self._failure:
                try:
                    show(message.topic, bytes(message.payload))
                except OSError as error:
                    self._fail(error)
                    return
                client.ack(message.mid, message.qos)
                shown += 1
                self._changed.set()

        def on_subscribe(
            _client: object, _data: object, _mid: int, reasons: list[ReasonCode], *_: object
        ) -> None:
            if any(reason.is_failure for reason in reasons):
                self._fail(PeerError(f"{self._broker.url} refused the subscription"))
            else:
                note(f"subscribed to {', '.join(filters)}")

        for text in filters:
            self._check_filter(text)
        self._subscriptions = [(text, qos) for text in filters]
        self.client.manual_ack_set(True)
        self.client.on_message, self.client.on_subscribe = on_message, on_subscribe
        with self:
            self._wait(lambda: shown == count, seconds)
        if shown < (count or 1):
            raise Error(f"timed out after {seconds:g} s and {counted(shown, 'message')}")

    def _check_filter(self, text: str) -> None:
        """Waiting for messages that we could never read would only look like silence."""
        store = self.client.keyring._store
        text = unshared(text)
        first, slash, rest = text.partition("/")
        names = list(store.known()) if first in ("+", "#") else [first]
        if not names:
            raise UsageError("this keyring has no grant", hint=f"Ask for one to {store.id}.")
        for name in names:
            wanted = parse_filter(f"{name}/{text}" if first == "#" else name + slash + rest)
            holdings = store.holdings(name)
            scopes = (held.chain.scope for held in holdings.grants.values())
            if any(scope.read and scope.topics.overlaps(wanted) for scope in scopes):
                return
        raise denial(holdings, store.id, "read", text, wanted, clock.now_ms() // HOUR_MS)
