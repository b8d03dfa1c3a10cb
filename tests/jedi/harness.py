"""Parties, clients and a broker that misbehaves, for JEDI's tests."""

import queue
import secrets
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

from paho.mqtt import client as mqtt

from hushkit import jedi
from hushkit.jedi.keyring import clock
from hushkit.jedi.scheme.hours import milliseconds

API = mqtt.CallbackAPIVersion.VERSION2
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
PATIENCE = 60


def utc(*fields):
    return datetime(*fields, tzinfo=UTC)


def now():
    return datetime.fromtimestamp(clock.now_ms() / 1000, UTC)


class Clock:
    """Stands still unless it is moved, so that no test meets the end of an hour by chance."""

    def __init__(self, monkeypatch, moment):
        self.set(moment)
        monkeypatch.setattr(clock, "now_ms", lambda: self.ms)

    def set(self, moment):
        self.ms = milliseconds(moment)

    def advance(self, **span):
        self.ms += timedelta(**span) // timedelta(milliseconds=1)


class Site:
    """An authority, and keyrings that hold grants from it."""

    def __init__(self, folder, name="plant"):
        self.folder, self.name, self.grants = folder, name, {}
        self.owner = self.keyring()
        self.owner.create_hierarchy(name)

    def keyring(self, **options):
        return jedi.Keyring(self.folder / secrets.token_hex(4), **options)

    def holder(self, topics="#", *, issuer=None, keyring=None, **rights):
        keyring = keyring or self.keyring()
        rights.setdefault("until", now() + 2 * HOUR)
        grant = (issuer or self.owner).grant(self.topic(topics), to=keyring.id, **rights)
        keyring.accept(grant)
        self.grants[keyring] = grant
        return keyring

    def topic(self, rest):
        return f"{self.name}/{rest}"


class Peer:
    """A running client, and all that it has been told."""

    def __init__(self, client, port, **connect):
        self.client, self.events, self._answers = client, queue.Queue(), queue.Queue()
        client.on_connect = client.on_subscribe = lambda *details: self._answers.put(details)
        client.on_message = lambda _client, _data, message: self.events.put(message)
        client.on_error = lambda _client, _data, _message, error: self.events.put(error)
        client.reconnect_delay_set(0.05, 0.2)
        client.connect("127.0.0.1", port, **connect)
        client.loop_start()

    def answer(self):
        return self._answers.get(timeout=PATIENCE)

    def subscribe(self, topics, qos=1):
        self.client.subscribe(topics, qos)
        self.answer()
        return self

    def publish(self, topic, payload, qos=1, **options):
        self.client.publish(topic, payload, qos, **options).wait_for_publish(PATIENCE)

    def next(self):
        return self.events.get(timeout=PATIENCE)

    def payloads(self, count):
        events = [self.next() for _ in range(count)]
        return [getattr(event, "payload", event) for event in events]

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class Network(ExitStack):
    def __init__(self, port):
        super().__init__()
        self.port = port

    def join(self, client, **connect):
        peer = Peer(client, self.port, **connect)
        self.callback(peer.close)
        peer.answer()
        return peer

    def sealed(self, keyring, **options):
        return self.join(jedi.Client(keyring, API, **options))

    def plain(self, **options):
        """It sees what the broker sees, and can deliver whatever a broker could."""
        return self.join(mqtt.Client(API, **options))
