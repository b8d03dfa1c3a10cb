"""Plain MQTT on loopback for programs that cannot change. Each gets its own client of the broker.

Acknowledgements pass through in both directions, so a QoS means what it would without the bridge.
If either connection ends, so does the other, and the program's own reconnection takes over.
"""

import asyncio
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes as Type
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from hushkit.common.console.messages import warn
from hushkit.common.errors import Error, PeerError, UsageError
from hushkit.common.net.address import bound_address
from hushkit.common.net.lifecycle import run_until_stopped
from hushkit.common.net.messages import MalformedError
from hushkit.common.net.sockets import SocketStream, accepting
from hushkit.jedi.keyring.keyring import Keyring
from hushkit.jedi.mqtt import packets, properties
from hushkit.jedi.mqtt.brokers import Broker
from hushkit.jedi.mqtt.client import Client, describe
from hushkit.jedi.mqtt.packets import Connect, Fields, packet

# paho waits with select(), which cannot name a descriptor from 1,024 up, and each takes four.
MOST_PROGRAMS = 200
MOST_PACKET_BYTES = 64 << 20
_CONNECT_SECONDS = 30
_MOST_UNSENT = 1000
_WITH_WILL, _FAILED, _NOT_AUTHORIZED, _UNAVAILABLE = 0x04, 0x80, 0x87, 0x88
_OLD_CODES = {0: 0, 0x84: 1, 0x85: 2, 0x86: 4, _NOT_AUTHORIZED: 5}


async def serve(keyring: Keyring, broker: Broker, listener: socket.socket, **options: Any) -> None:
    programs: set[_Program] = set()

    async def attend(stream: SocketStream) -> None:
        program = _Program(stream)
        try:
            request = await asyncio.wait_for(program.read_connect(), _CONNECT_SECONDS)
            if len(programs) >= MOST_PROGRAMS:
                program.refuse(_UNAVAILABLE)
                raise Error(f"the bridge serves at most {MOST_PROGRAMS} programs at once")
            programs.add(program)
            await program.connect(request, keyring, broker, options)
            await program.relay(request.keepalive)
        except (Error, ValueError) as error:
            warn(f"closed a program's connection: {error}")
        except OSError:
            pass
        finally:
            programs.discard(program)
            await program.end()

    with _keeping_lists(keyring, broker):
        async with accepting(listener, attend):
            await run_until_stopped(f"mqtt://{bound_address(listener)}")


@contextmanager
def _keeping_lists(keyring: Keyring, broker: Broker) -> Iterator[None]:
    """Programs come and go, so a client of our own hears of revocations and puts lost ones back."""

    def on_connect(
        _client: object, _data: object, _flags: object, reason: ReasonCode, *_: object
    ) -> None:
        if reason.is_failure and reason.value != _UNAVAILABLE:
            warn(
                f"{broker.url} refused the bridge's own connection ({reason}), so it hears of "
                "revocations only while a program is connected; check -u and -P"
            )
            client.disconnect()

    client = Client(keyring, CallbackAPIVersion.VERSION2, compact=False)
    client.on_connect = on_connect
    client.on_error = _warn_of_refusal
    broker.prepare(client)
    client.connect_async(broker.host, broker.port)
    client.loop_start()
    try:
        yield
    finally:
        client.disconnect()
        client._hang_up(patiently=False)


def _warn_of_refusal(
    _client: object, _data: object, message: paho.MQTTMessage | None, error: Error
) -> None:
    warn(describe(message, error))


class _Program:
    def __init__(self, stream: SocketStream) -> None:
        self._stream, self._loop = stream, asyncio.get_running_loop()
        self._version_5 = False
        self._client: Client | None = None
        self._connected: asyncio.Future[bool] = self._loop.create_future()
        self._answers: dict[int, Callable[[Any], None]] = {}
        self._unreleased: set[int] = set()
        self._farewell: tuple[Properties | None] | None = None

    async def _read(self) -> tuple[int, int, bytes]:
        (first,), size = await self._stream.read_exactly(1), 0
        for shift in range(0, 7 * packets.MOST_LENGTH_BYTES, 7):
            (byte,) = await self._stream.read_exactly(1)
            size |= (byte & 127) << shift
            if byte < 128 and size <= MOST_PACKET_BYTES:
                return first >> 4, first & 15, await self._stream.read_exactly(size)
        raise MalformedError(f"a packet has at most {MOST_PACKET_BYTES >> 20} MiB")

    def _extras(self, extras: Properties | None) -> bytes:
        if not self._version_5:
            return b""
        return b"\0" if extras is None else properties.pack(extras)

    def _from_paho(self, function: Callable[..., object]) -> Callable[..., None]:
        """A callback for paho's thread, which has `function` run on the loop's."""

        def callback(_client: object, _userdata: object, *arguments: object) -> None:
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(function, *arguments)

        return callback

    async def read_connect(self) -> Connect:
        if await self._stream.peek(1) not in (b"", bytes([Type.CONNECT << 4])):
            raise MalformedError("the program does not speak plain MQTT")
        request = packets.parse_connect((await self._read())[2])
        self._version_5 = request.protocol == paho.MQTTv5
        return request

    def refuse(self, code: int) -> None:
        self._acknowledge_connect(False, code, None)

    def _acknowledge_connect(self, present: bool, code: int, extras: Properties | None) -> None:
        code = code if self._version_5 else _OLD_CODES.get(code, 3)
        self._stream.send(packet(Type.CONNACK, bytes([present, code]), self._extras(extras)))

    async def connect(
        self, request: Connect, keyring: Keyring, broker: Broker, options: dict[str, Any]
    ) -> None:
        client = self._client = Client(
            keyring,
            CallbackAPIVersion.VERSION2,
            client_id=request.client_id,
            clean_session=None if self._version_5 else request.clean,
            protocol=request.protocol,
            reconnect_on_failure=False,
            manual_ack=True,
            **options,
        )
        client.on_connect = self._from_paho(self._on_connect)
        client.on_disconnect = self._from_paho(self._on_disconnect)
        client.on_publish = client.on_subscribe = self._from_paho(self._on_answer)
        client.on_unsubscribe = self._from_paho(self._on_answer)
        client.on_message = self._on_message
        client.on_error = _warn_of_refusal
        if request.username is not None:
            client.username_pw_set(request.username, request.password)
        session: dict[str, Any] = {"keepalive": request.keepalive}
        if self._version_5:
            with suppress(AttributeError):
                delattr(request.properties, "TopicAliasMaximum")
            session |= {"clean_start": request.clean, "properties": request.properties}
        try:
            if will := request.will:
                client.will_set(will.topic, will.payload, will.qos, will.retain, will.properties)
            await asyncio.to_thread(broker.connect, client, **session)
        except UsageError:
            # An unreachable broker gets no such answer, on which programs would stop retrying.
            self.refuse(_NOT_AUTHORIZED)
            raise
        client.loop_start()
        if not await asyncio.wait_for(self._connected, _CONNECT_SECONDS):
            raise PeerError(f"the broker at {broker.url} did not accept it")
        self._stream.keep()

    def _on_connect(self, flags: paho.ConnectFlags, reason: ReasonCode, extras: Properties) -> None:
        if not self._connected.done():
            self._acknowledge_connect(flags.session_present, reason.value, extras)
            self._connected.set_result(not reason.is_failure)

    def _on_disconnect(self, *_details: object) -> None:
        if not self._connected.done():
            self._connected.set_result(False)
        self._stream.close()

    def _on_answer(self, mid: int, reasons: object, _extras: object) -> None:
        if answer := self._answers.pop(mid, None):
            answer(reasons)

    def _on_message(self, _client: object, _userdata: object, message: paho.MQTTMessage) -> None:
        topic = message.topic.encode()
        mid = message.mid.to_bytes(2) if message.qos else b""
        parts = len(topic).to_bytes(2), topic, mid, self._extras(message.properties)
        flags = message.qos << 1 | message.retain
        write = self._stream.write(
            packet(Type.PUBLISH, *parts, bytes(message.payload), flags=flags)
        )
        # Waiting here leaves a slow program's backlog with the broker.
        with suppress(OSError, RuntimeError, CancelledError):
            asyncio.run_coroutine_threadsafe(write, self._loop).result()

    async def relay(self, keepalive: int) -> None:
        client = self._client
        assert client is not None
        while True:
            while client._backlog > _MOST_UNSENT and client.is_connected():
                await asyncio.sleep(0.01)
            async with asyncio.timeout(1.5 * keepalive or None):
                kind, flags, body = await self._read()
            fields = Fields(body, version_5=self._version_5)
            if kind == Type.DISCONNECT:
                if not fields or fields.number(1) != _WITH_WILL:
                    self._farewell = (fields.properties(kind) if fields else None,)
                return
            self._pass_on(client, kind, flags, fields)

    def _pass_on(self, client: Client, kind: int, flags: int, fields: Fields) -> None:
        send = self._stream.send
        match kind:
            case Type.PUBLISH:
                self._publish(client, *packets.parse_publish(flags, fields))
            case Type.SUBSCRIBE:
                mid, extras, filters = packets.parse_subscribe(fields)
                wanted = [(text, self._options(bits)) for text, bits in filters]
                self._expect(client.subscribe(wanted, properties=extras)[1], Type.SUBACK, mid)
            case Type.UNSUBSCRIBE:
                mid, texts = packets.parse_unsubscribe(fields)
                self._expect(client.unsubscribe(texts)[1], Type.UNSUBACK, mid)
            case Type.PUBACK:
                client.ack(fields.number(2), 1)
            case Type.PUBREC:
                send(packet(Type.PUBREL, fields.number(2).to_bytes(2), flags=2))
            case Type.PUBCOMP:
                client.ack(fields.number(2), 2)
            case Type.PUBREL:
                self._unreleased.discard(mid := fields.number(2))
                send(packet(Type.PUBCOMP, mid.to_bytes(2)))
            case Type.PINGREQ:
                send(packet(Type.PINGRESP))
            case _:
                raise MalformedError(f"the bridge does not take MQTT packets of type {kind}")

    def _options(self, bits: int) -> SubscribeOptions | int:
        if not self._version_5:
            return bits & 3
        return SubscribeOptions(bits & 3, bool(bits & 4), bool(bits & 8), bits >> 4 & 3)

    def _expect(self, sent: int | None, kind: int, mid: int) -> None:
        def answer(reasons: list[ReasonCode]) -> None:
            codes = bytes(reason.value for reason in reasons)
            self._stream.send(packet(kind, mid.to_bytes(2), self._extras(None), codes))

        self._answers[sent or 0] = answer

    def _publish(self, client: Client, mid: int, message: packets.Publication) -> None:
        def acknowledge(code: int) -> None:
            if code >= _FAILED:
                self._unreleased.discard(mid)
            reason = bytes([code]) if self._version_5 and code else b""
            kind = Type.PUBACK if message.qos == 1 else Type.PUBREC
            self._stream.send(packet(kind, mid.to_bytes(2), reason))

        if message.qos == 2 and mid in self._unreleased:
            return
        try:
            info = client.publish(
                message.topic, message.payload, message.qos, message.retain, message.properties
            )
        except Error as error:
            # Before MQTT 5, hanging up is the only way to say no.
            if not (self._version_5 and message.qos):
                raise
            warn(str(error))
            acknowledge(_NOT_AUTHORIZED)
            return
        if message.qos:
            self._answers[info.mid] = lambda reason: acknowledge(reason.value)
        if message.qos == 2:
            self._unreleased.add(mid)

    async def end(self) -> None:
        self._stream.close()
        if client := self._client:
            await asyncio.shield(asyncio.to_thread(self._leave, client))

    def _leave(self, client: Client) -> None:
        if self._farewell:
            client.disconnect(properties=self._farewell[0])
        client._hang_up(patiently=self._farewell is not None)
