"""A lasting session's messages stay with the broker until the program has had them."""

import socket

import pytest
from paho.mqtt import client as mqtt

from hushkit import jedi
from hushkit.jedi.mqtt.connection import Connection
from tests.jedi.harness import API
from tests.support.waiting import wait_until

# More than Mosquitto sends before it waits for acknowledgements.
NUMBERS = [b"%d" % number for number in range(30)]


class Away:
    """A subscriber that has missed its topic's first message, which has the wrapped key."""

    def __init__(self, live, net):
        self.topic, self.sensor, self._net = live.topic("t"), net.sealed(live.owner), net
        self._folder, self.got, self.errors = live.holder()._store.folder, [], []
        self._lasting = {"client_id": live.name, "clean_session": False}
        self.sensor.publish(self.topic, "missed", 2)
        self.join().subscribe(live.topic("+"), 2).close()

    def fill(self, qos=1):
        for number in NUMBERS:
            self.sensor.publish(self.topic, number, qos)

    def join(self, **options):
        return self._net.sealed(jedi.Keyring(self._folder), **self._lasting | options)

    def start(self, handler, **options):
        def on_message(client, _data, message):
            handler(client, message)
            self.got.append(message.payload)

        client = jedi.Client(jedi.Keyring(self._folder), API, **self._lasting | options)
        client.on_message, client.on_error = on_message, lambda *all: self.errors.append(all[-1])
        client.connect("127.0.0.1", self._net.port)
        return client


@pytest.fixture
def away(live, net):
    return Away(live, net)


def loop_until(client, done):
    wait_until(lambda: (client.loop(0.01), done())[1])


def failing_once_at(payload):
    left = [payload]

    def handler(_client, message):
        if message.payload in left:
            left.clear()
            raise RuntimeError("the database is down")

    return handler


def loop_until_it_fails(client):
    with pytest.raises(RuntimeError, match="is down"):
        loop_until(client, lambda: False)


@pytest.mark.parametrize(("qos", "at"), [(1, 0), (1, 7), (2, 7)])
def test_a_handler_that_fails_loses_nothing_to_a_restart(away, qos, at):
    away.fill(qos)
    client = away.start(failing_once_at(NUMBERS[at]))
    loop_until_it_fails(client)
    client.socket().close()
    assert away.got + away.join().payloads(len(NUMBERS) - at) == NUMBERS


@pytest.mark.parametrize(("at", "reconnect"), [(0, False), (25, False), (3, True)])
def test_a_program_that_goes_on_after_a_failure_gets_each_message_once(away, at, reconnect):
    away.fill()
    client = away.start(failing_once_at(NUMBERS[at]))
    loop_until_it_fails(client)
    if reconnect:
        client.reconnect()
    away.sensor.publish(away.topic, "last")
    loop_until(client, lambda: b"last" in away.got)
    assert (away.got, away.errors) == ([*NUMBERS, b"last"], [])
    client.disconnect()


def test_a_clean_session_leaves_a_fatal_message_behind_when_it_reconnects(away):
    client = away.start(failing_once_at(b"fatal"), client_id="", clean_session=True)
    subscribed = []
    client.on_connect = lambda *_: client.subscribe(away.topic, 1)
    client.on_subscribe = lambda *_: subscribed.append(True)
    loop_until(client, lambda: subscribed)
    away.sensor.publish(away.topic, "fatal")
    loop_until_it_fails(client)
    client.reconnect()
    loop_until(client, lambda: len(subscribed) == 2)
    away.sensor.publish(away.topic, "next")
    loop_until(client, lambda: away.got)
    assert away.got == [b"next"]
    client.disconnect()


def test_a_program_that_disconnects_in_its_handler_leaves_the_rest(away):
    away.fill()
    away.start(lambda client, _message: client.disconnect()).loop_forever()
    assert (away.got, away.join().payloads(len(NUMBERS) - 1)) == (NUMBERS[:1], NUMBERS[1:])


def test_acknowledgements_keep_the_order_of_arrival(live, net, away, monkeypatch):
    away.sensor.publish(away.topic, "waits for its key")
    away.sensor.publish(live.topic("other"), "overtakes it")
    net.plain().publish(live.topic("other"), "is refused")
    sent, send = [], Connection._acknowledge
    monkeypatch.setattr(Connection, "_acknowledge", lambda c, m: (sent.append(m.mid), send(c, m)))
    client = away.start(lambda *_: None)
    loop_until(client, lambda: len(sent) == 3)
    assert away.got == [b"overtakes it", b"waits for its key"] and sent == sorted(sent)
    client.disconnect()


def test_messages_whose_key_is_lost_do_not_hold_up_the_rest(live, net, away):
    broker, writer = net.plain(), live.holder(write=True)
    for sealed in [writer.seal(away.topic, b"x", compact=True) for _ in NUMBERS][1:]:
        broker.publish(away.topic, sealed)
    away.fill()
    # The clock stands still, so no wait for a key runs out.
    events = away.join().payloads(2 * len(NUMBERS) - 1)
    assert [event for event in events if not isinstance(event, jedi.MissingKey)] == NUMBERS


@pytest.mark.parametrize("manual", [False, True])
def test_tesla_messages_do_not_hold_up_their_own_key(live, net, away, time, manual):
    reader, device = away.join(tesla_skew=1, manual_ack=manual), net.plain()
    sender = jedi.TeslaSender(live.owner, away.topic)
    for number in NUMBERS:
        device.publish(away.topic, sender.seal(number))
    away.sensor.publish(live.topic("other"), "all are in")
    assert reader.next().payload == b"all are in"
    time.advance(minutes=2)
    device.publish(away.topic, *sender.disclosures())
    assert reader.payloads(len(NUMBERS)) == NUMBERS


def test_a_plain_message_of_qos_2_comes_once_though_its_acknowledgement_is_lost(live, net, away):
    topic, device = live.topic("plain"), net.plain()
    reader = away.join(plain=[topic])
    reader.client._acknowledgements._send = lambda _: mqtt.MQTT_ERR_SUCCESS
    device.publish(topic, "once", 2)
    assert reader.next().payload == b"once"
    reader.client.socket().shutdown(socket.SHUT_RDWR)
    reader.answer()
    device.publish(topic, "next", 2)
    assert reader.next().payload == b"next"
