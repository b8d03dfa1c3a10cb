"""paho's client, with packets of our own and a gate. It leans on paho's private methods.

A publisher must know who is revoked before it seals, and a subscriber before it accepts. So after
the broker's CONNACK we first fetch the retained lists. Until they are in, the program's packets
wait at the gate, and so does its `on_connect`.
"""

import io
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import MQTTErrorCode, _ConnectionState
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

SUCCESS = MQTTErrorCode.MQTT_ERR_SUCCESS
GATE_SECONDS = 20
_TICK_SECONDS = 0.2
# paho's own loop comes round every second.
_NEGLECT_SECONDS = 1.5
_MOST_TURNS = 256
_READ_AHEAD = 1 << 15
_LISTENING = (_ConnectionState.MQTT_CS_CONNECTED, _ConnectionState.MQTT_CS_CONNECTING)
_GATED = (paho.SUBSCRIBE, paho.UNSUBSCRIBE, paho.DISCONNECT)


class Unsealed(bytes):
    """A payload that is sealed only when its turn comes to be sent."""

    inner_properties = b""
    hidden = False
    """The program is not told when it has been published."""
    at_ms = 0
    """When the program published it."""
    sent: bytes | None = None
    """Resending these very bytes lets subscribers know them for a duplicate."""


class _ThreadState(threading.local):
    reading = False
    then: tuple[Callable[[bytes], object] | None] | None = None
    """Set while a packet of our own is being built, with what to do on its answer."""


class Connection(paho.Client):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._open = False
        self._gate = threading.Lock()
        self._at_gate: deque[Callable[[], object]] = deque()
        self._connack: Any = None
        self._own = _ThreadState()
        self._own_requests: dict[int, Callable[[bytes], object] | None] = {}
        self._own_publications: set[int] = set()
        self._reading = threading.RLock()
        self._next_tick = 0.0
        self._has_loop = False
        self._ahead, self._ahead_size = io.BytesIO(), 0
        self._refused: deque[tuple[int, paho.MQTTMessageInfo | None]] = deque()
        self._aliases: dict[int, bytes] = {}

    def _connected(self) -> None:
        """The broker has accepted us. Call `_open_gate` once ready."""
        raise NotImplementedError

    def _sealed(self, topic: str, payload: Unsealed, qos: int, retain: bool) -> bytes | None:
        """What to send, or None to give the message up."""
        raise NotImplementedError

    def _arrived(self, message: paho.MQTTMessage) -> None:
        """Nothing has been acknowledged. Call `_acknowledge` once it need not come again."""
        raise NotImplementedError

    def _tick(self) -> None:
        raise NotImplementedError

    # Our own packets, of which the program hears nothing.

    def _as_own(self, send: Callable[[], object], then: Callable[[bytes], object] | None) -> None:
        if self._sock is not None:
            self._own.then = (then,)
            try:
                send()
            finally:
                self._own.then = None

    def _own_publish(self, topic: str, payload: bytes, *, retain: bool = True) -> None:
        send = super()._send_publish
        self._as_own(partial(send, 0, topic.encode(), payload, 0, retain), None)

    def _own_subscribe(
        self, filters: Sequence[str], then: Callable[[bytes], object] | None = None
    ) -> None:
        options: Any = SubscribeOptions() if self._protocol == paho.MQTTv5 else 0
        topics = [(each.encode(), options) for each in filters]
        self._as_own(partial(self._send_subscribe, False, topics), then)

    def _own_unsubscribe(
        self, filters: Sequence[str], then: Callable[[bytes], object] | None = None
    ) -> None:
        self._as_own(partial(self._send_unsubscribe, False, [f.encode() for f in filters]), then)

    def _packet_queue(
        self,
        command: int,
        packet: Any,
        mid: int,
        qos: int,
        info: paho.MQTTMessageInfo | None = None,
    ) -> MQTTErrorCode:
        send = super()._packet_queue
        if own := self._own.then:
            self._own.then = None
            if command != paho.PUBLISH:
                self._own_requests[mid] = own[0]
            # paho calls `on_publish` after writing a packet whose qos here is 0.
            return send(command, packet, mid, 1)
        gated = not self._open and command & 0xF0 in _GATED
        if gated and (command != paho.DISCONNECT or self._at_gate):
            return self._behind_gate(partial(send, command, packet, mid, qos, info))
        return send(command, packet, mid, qos, info)

    def _answered_own(self) -> bool:
        packet = bytes(self._in_packet["packet"])
        if (mid := int.from_bytes(packet[:2])) not in self._own_requests:
            return False
        if then := self._own_requests.pop(mid):
            then(packet)
        return True

    def _handle_suback(self) -> None:
        if not self._answered_own():
            super()._handle_suback()

    def _handle_unsuback(self) -> MQTTErrorCode:
        return SUCCESS if self._answered_own() else super()._handle_unsuback()

    def _do_on_publish(self, mid: int, reason_code: Any, properties: Properties) -> MQTTErrorCode:
        if mid not in self._own_publications:
            return super()._do_on_publish(mid, reason_code, properties)
        self._own_publications.discard(mid)
        self._drop_publication(mid)
        return self._update_inflight() if self._max_inflight_messages else SUCCESS

    def _drop_publication(self, mid: int) -> paho.MQTTMessageInfo | None:
        with self._out_message_mutex:
            if (message := self._out_messages.pop(mid, None)) is None:
                return None
            self._inflight_messages -= 1
            return message.info

    # The gate.

    def _behind_gate(self, send: Callable[[], MQTTErrorCode]) -> MQTTErrorCode:
        with self._gate:
            if not self._open:
                self._at_gate.append(send)
                return SUCCESS
        return send()

    def _close_gate(self) -> None:
        self._open = False

    def _open_gate(self) -> None:
        while True:
            with self._gate:
                if not self._at_gate:
                    self._open = True
                    break
                send = self._at_gate.popleft()
            send()
        connack, self._connack = self._connack, None
        if connack and self._sock and self._state is _ConnectionState.MQTT_CS_CONNECTING:
            current, self._in_packet = self._in_packet, connack
            try:
                super()._handle_connack()
            finally:
                self._in_packet = current

    def _wait_for_gate(self) -> None:
        """For a program that publishes and leaves at once, perhaps without ever running a loop."""
        if threading.current_thread() is self._thread or self._on_socket_register_write:
            return
        deadline = time.monotonic() + GATE_SECONDS
        while self._sock and not self._open and time.monotonic() < deadline:
            if self._thread:
                time.sleep(0.002)
            elif self._is_inside_loop() or self._turn(0.05):
                return

    def _stand_in_for_loop(self) -> None:
        """A program that only ever publishes would otherwise never hear of a revocation."""
        if not self._open:
            self._wait_for_gate()
        if self._has_loop and time.monotonic() < self._next_tick + _NEGLECT_SECONDS:
            return
        if self._on_socket_register_write or self._is_inside_loop():
            return
        for _ in range(_MOST_TURNS):
            if not self._sock or self._turn(0) or not (sock := self._sock):
                return
            if not select.select([sock], [], [], 0)[0]:
                return

    def _turn(self, timeout: float) -> MQTTErrorCode:
        had_loop = self._has_loop
        try:
            return self._loop(timeout)
        finally:
            self._has_loop = had_loop

    def _is_inside_loop(self) -> bool:
        return self._in_callback_mutex.locked() or self._own.reading

    def _sock_recv(self, bufsize: int) -> bytes:
        """paho asks for each packet a few bytes at a time. Reading ahead pays for some checks."""
        if data := self._ahead.read(bufsize):
            return data
        data = super()._sock_recv(max(bufsize, _READ_AHEAD))
        self._ahead, self._ahead_size = io.BytesIO(data), len(data)
        return self._ahead.read(bufsize)

    @property
    def _is_listening(self) -> bool:
        return self._state in _LISTENING

    def _has_read_ahead(self) -> bool:
        return self._ahead.tell() < self._ahead_size and self._is_listening

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        # The program's own thread may be in `loop_forever` while another waits for the gate.
        with self._reading:
            self._own.reading = True
            try:
                # select() will not tell of what has been read ahead.
                while not (code := super().loop_read(max_packets)) and self._has_read_ahead():
                    pass
                return code
            finally:
                self._own.reading = False

    def loop_misc(self) -> MQTTErrorCode:
        self._has_loop = True
        # Some is left if a callback raised.
        if self._has_read_ahead() and (code := self.loop_read()):
            return code
        if (now := time.monotonic()) >= self._next_tick and self._sock:
            self._next_tick = now + _TICK_SECONDS
            with self._reading:
                self._own.reading = True
                try:
                    self._give_up_refused()
                    self._tick()
                finally:
                    self._own.reading = False
        return super().loop_misc()

    def loop_stop(self) -> MQTTErrorCode:
        if self._at_gate:
            self._wait_for_gate()
        return super().loop_stop()

    def _handle_connack(self) -> MQTTErrorCode:
        if bytes(self._in_packet["packet"][1:2]) != b"\0":
            return super()._handle_connack()
        self._connack = self._in_packet.copy()
        self._connected()
        return SUCCESS

    def _sock_close(self) -> None:
        """As in paho, what had no QoS is lost with its connection, and the rest is sent again."""
        with self._gate:
            self._open, self._connack = False, None
            lost, self._at_gate = self._at_gate, deque()
        self._own_requests.clear()
        self._ahead, self._ahead_size = io.BytesIO(), 0
        for send in lost:
            if isinstance(send, partial) and (info := send.keywords.get("unconfirmed")):
                _fail(info, MQTTErrorCode.MQTT_ERR_CONN_LOST)
        super()._sock_close()

    # Messages that come in. A broker forgets one at its PUBACK or PUBREC, so those must wait.

    def _handle_on_message(self, message: paho.MQTTMessage) -> None:
        self._arrived(message)

    def _call_on_message(self, message: paho.MQTTMessage) -> None:
        super()._handle_on_message(message)

    def _handle_publish(self) -> MQTTErrorCode:
        code = super()._handle_publish()
        # paho would keep one of QoS 2 until its PUBREL.
        if self._in_messages:
            self._arrived(self._in_messages.popitem()[1])
        return code

    def _send_puback(self, mid: int) -> MQTTErrorCode:
        return SUCCESS

    def _send_pubrec(self, mid: int) -> MQTTErrorCode:
        return SUCCESS

    def _acknowledge(self, message: paho.MQTTMessage) -> MQTTErrorCode:
        send = super()._send_puback if message.qos == 1 else super()._send_pubrec
        return send(message.mid)

    def _handle_pubrel(self) -> MQTTErrorCode:
        return self._send_pubcomp(int.from_bytes(self._in_packet["packet"][:2]))

    # Messages that go out.

    def _send_publish(
        self,
        mid: int,
        topic: bytes,
        payload: bytes | bytearray = b"",
        qos: int = 0,
        retain: bool = False,
        dup: bool = False,
        info: paho.MQTTMessageInfo | None = None,
        properties: Properties | None = None,
    ) -> MQTTErrorCode:
        if self._sock is None or (self._open and not isinstance(payload, Unsealed)):
            return super()._send_publish(mid, topic, payload, qos, retain, dup, info, properties)
        return self._send_in_turn(mid, topic, payload, qos, retain, dup, info, properties)

    def _send_in_turn(
        self,
        mid: int,
        topic: bytes,
        payload: bytes | bytearray,
        qos: int,
        retain: bool,
        dup: bool,
        info: paho.MQTTMessageInfo | None,
        properties: Properties | None,
    ) -> MQTTErrorCode:
        send = super()._send_publish

        def seal_and_send(unconfirmed: paho.MQTTMessageInfo | None) -> MQTTErrorCode:
            sealed: bytes | bytearray | None = payload
            if isinstance(payload, Unsealed):
                sealed = self._sealed(self._topic_of(topic, properties), payload, qos, retain)
            if sealed is None:
                self._refused.append((mid, unconfirmed))
                return SUCCESS
            finish = partial(send, mid, topic, sealed, qos, retain, dup, info, properties)
            if not getattr(payload, "hidden", False):
                return finish()
            if qos:
                self._own_publications.add(mid)
                return finish()
            self._as_own(finish, None)
            return SUCCESS

        return self._behind_gate(partial(seal_and_send, unconfirmed=None if qos else info))

    def _give_up_refused(self) -> None:
        """Later than the refusal, since paho may then be walking through its messages."""
        while self._refused:
            mid, info = self._refused.popleft()
            if info := info or self._drop_publication(mid):
                _fail(info, MQTTErrorCode.MQTT_ERR_ACL_DENIED)
            if self._max_inflight_messages:
                with self._out_message_mutex:
                    self._update_inflight()

    def _topic_of(self, topic: bytes, properties: Properties | None) -> str:
        """MQTT 5 lets a number stand for a topic that was sent with it before."""
        alias = getattr(properties, "TopicAlias", None)
        if alias and topic:
            self._aliases[alias] = topic
        return (topic or self._aliases.get(alias or 0, b"")).decode()

    def _send_will(self, keepalive: int, payload: bytes | None) -> MQTTErrorCode:
        """Send CONNECT with that will, or with none."""
        kept = self._will, self._will_payload
        self._will, self._will_payload = payload is not None, payload or b""
        try:
            return super()._send_connect(keepalive)
        finally:
            self._will, self._will_payload = kept

    @property
    def _backlog(self) -> int:
        return len(self._out_packet) + len(self._out_messages) + len(self._at_gate)

    def _hang_up(self, *, patiently: bool) -> None:
        """Stop the thread. Without a DISCONNECT before it, the broker publishes the will."""
        deadline = time.monotonic() + (GATE_SECONDS if patiently else 1)
        while self._sock and self._thread and self._out_packet and time.monotonic() < deadline:
            time.sleep(0.005)
        if thread := self._thread:
            with suppress(OSError, AttributeError):
                self._sock.shutdown(socket.SHUT_RDWR)  # type: ignore[union-attr]
            thread.join(GATE_SECONDS)
        self._reset_sockets()

    @property
    def _lasting_name(self) -> bytes:
        """The client id, if the broker keeps messages for it while it is away."""
        if self._protocol == paho.MQTTv5:
            lasts = bool(getattr(self._connect_properties, "SessionExpiryInterval", 0))
            lasts |= self._clean_start is False
        else:
            lasts = not self._clean_session
        return self._client_id if lasts else b""


def _fail(info: paho.MQTTMessageInfo, code: MQTTErrorCode) -> None:
    info.rc = code
    info._set_as_published()
