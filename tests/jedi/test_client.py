"""Through a real Mosquitto."""

import select
import socket
import subprocess
import threading

import pytest
from paho.mqtt import client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from hushkit import PeerError, UsageError, jedi
from hushkit.common.net.identity import Identity
from hushkit.jedi.keyring.store import Store
from tests.jedi.harness import API, DAY, HOUR, PATIENCE, Network, now
from tests.support.waiting import wait_until

PROTOCOLS = pytest.mark.parametrize("protocol", [mqtt.MQTTv311, mqtt.MQTTv5])


def cut(peer):
    peer.client.socket().shutdown(socket.SHUT_RDWR)


@PROTOCOLS
def test_the_broker_sees_ciphertext_where_plain_mqtt_leaks(live, net, protocol):
    topic, spy = live.topic("temp"), net.plain().subscribe(live.topic("temp"), 2)
    sensor = net.sealed(live.holder(write=True), protocol=protocol)
    reader = net.sealed(live.holder(), protocol=protocol).subscribe(live.topic("#"), 2)
    published = []
    sensor.client.on_publish = lambda *details: published.append(details)
    for qos in (0, 0, 1, 1, 2, 2):
        sensor.publish(topic, "secret 21.5", qos)
        message, seen = reader.next(), spy.next().payload
        assert (message.topic, message.payload, message.qos) == (topic, b"secret 21.5", qos)
        assert message.writer == sensor.client.keyring.id and b"secret" not in seen
    assert len(seen) == len(b"secret 21.5") + 113 and len(published) == 6
    net.plain().publish(topic, "secret 21.5")
    assert spy.next().payload == b"secret 21.5"
    assert isinstance(reader.next(), jedi.Forged)


def test_a_subscriber_who_joins_mid_hour_fetches_the_key(live, net):
    topic, sensor = live.topic("temp"), net.sealed(live.holder(write=True))
    sensor.publish(topic, "missed")
    reader = net.sealed(live.holder()).subscribe(topic)
    for number in range(30):
        sensor.client.publish(topic, number, 1)
    assert reader.payloads(30) == [b"%d" % number for number in range(30)]


def test_retained_messages_outlive_their_hour_and_can_be_deleted(live, net, time):
    topic, sensor = live.topic("state"), net.sealed(live.holder(write=True))
    keyring, spy = live.holder(), net.plain().subscribe(topic)
    sensor.publish(topic, "off", retain=True)
    sensor.publish(topic, "on", retain=True)
    old = spy.next().payload
    time.advance(hours=1, minutes=30)
    reader = net.sealed(keyring).subscribe(topic)
    assert (reader.next().payload, reader.subscribe(topic).next().retain) == (b"on", True)
    spy.publish(topic, old, retain=True)
    assert isinstance(reader.next(), jedi.Untimely)
    assert isinstance(reader.subscribe(topic).next(), jedi.Replayed)
    spy.publish(topic, b"")
    sensor.publish(topic, None, retain=True)
    sensor.publish(topic, "after")
    assert reader.payloads(2) == [b"", b"after"]
    late = net.plain().subscribe(topic)
    late.publish(topic, "nothing was retained")
    assert late.next().payload == b"nothing was retained"


@PROTOCOLS
def test_a_will_is_sealed_and_a_client_reconnects(live, net, time, protocol):
    topic, client = (
        live.topic("status"),
        jedi.Client(live.holder(write=True), API, protocol=protocol),
    )
    client.will_set(topic, "gone away", 1)
    sensor, spy = net.join(client), net.plain().subscribe(topic)
    keyring = live.holder()
    time.advance(minutes=30)
    reader = net.sealed(keyring).subscribe(topic)
    for _ in "12":
        cut(sensor)
        will, sealed = reader.next(), spy.next().payload
        assert (will.payload, will.is_will) == (b"gone away", True) and b"gone" not in sealed
        sensor.answer()
    spy.publish(topic, sealed)
    assert isinstance(reader.next(), jedi.Replayed)
    sensor.publish(topic, "back")
    assert reader.next().payload == b"back"
    # The control: the broker reads a plain client's will.
    plain = mqtt.Client(API, protocol=protocol)
    plain.will_set(topic := live.topic("plain"), "gone away", 1)
    spy = net.plain().subscribe(topic)
    cut(net.join(plain))
    assert b"gone" in spy.next().payload


def test_mqtt_5_properties_are_sealed_and_the_brokers_own_are_dropped(live, net):
    topic, version = live.topic("temp"), {"protocol": mqtt.MQTTv5}
    spy, reader = net.plain(**version).subscribe(topic), net.sealed(live.holder(), **version)
    reader.subscribe(topic)
    extras = Properties(PacketTypes.PUBLISH)
    extras.UserProperty, extras.PayloadFormatIndicator = ("patient", "secret"), 1
    extras.MessageExpiryInterval, extras.TopicAlias = 600, 1
    sensor = net.sealed(live.owner, **version)
    for name in (topic, ""):
        sensor.publish(name, "x", properties=extras)
        seen, got = spy.next(), reader.next().properties
        assert "secret" not in str(seen.properties) and b"secret" not in seen.payload
        assert got.UserProperty == [("patient", "secret")] and got.MessageExpiryInterval
    spy.publish(topic, live.owner.seal(topic, b"y"), properties=extras)
    assert "secret" in str(spy.next().properties)
    assert not hasattr(reader.next().properties, "UserProperty")


def test_a_broker_that_reorders_replays_swaps_and_alters_gets_nothing_wrong_in(live, net):
    one, two, sensor = live.topic("1"), live.topic("2"), live.holder(write=True)
    keyring, broker = live.holder(start=now() - DAY, until=now() + DAY), net.plain()
    reader = net.sealed(keyring).subscribe(live.topic("#"))
    a, _dropped, c = (sensor.seal(one, payload) for payload in (b"a", b"b", b"c"))
    for topic, payload, expected in [
        (one, c, b"c"),
        (one, a, b"a"),
        (one, c, jedi.Replayed),
        (two, a, jedi.Forged),
        (one, a[:-70] + bytes(70), jedi.Forged),
        (one, live.owner.seal(one, b"old", now() - 2 * HOUR), jedi.Untimely),
        (one, live.owner.seal(one, b"early", now() + HOUR), jedi.Untimely),
        (live.topic("$jedi/revocations/x"), b"junk", jedi.Forged),
        (two, sensor.seal(two, b"d"), b"d"),
    ]:
        broker.publish(topic, payload)
        event = reader.next()
        assert getattr(event, "payload", type(event)) == expected
    reader.close()
    restarted = net.sealed(jedi.Keyring(keyring._store.folder)).subscribe(one)
    broker.publish(one, a)
    assert isinstance(restarted.next(), jedi.Replayed)


def test_a_key_that_never_comes_holds_its_topic_only_for_a_while(live, net, time):
    topic, broker = live.topic("temp"), net.plain()
    reader = net.sealed(live.holder()).subscribe(live.topic("#"))
    _, orphan = (live.owner.seal(topic, b"x", compact=True) for _ in "12")
    broker.publish(topic, orphan)
    broker.publish(live.topic("other"), live.owner.seal(live.topic("other"), b"other"))
    assert reader.next().payload == b"other"
    time.advance(seconds=11)
    broker.publish(topic, live.holder(write=True).seal(topic, b"next"))
    assert isinstance(reader.next(), jedi.MissingKey) and reader.next().payload == b"next"


def test_a_lasting_session_gets_what_came_while_it_was_away(live, net, time):
    topic, keyring = live.topic("temp"), live.holder(until=now() + DAY)
    lasting = {"client_id": live.name, "clean_session": False}
    sensor, reader = net.sealed(live.owner), net.sealed(keyring, **lasting).subscribe(topic)
    sensor.publish(topic, "first")
    assert reader.next().payload == b"first"
    reader.close()
    sensor.publish(topic, "compact")
    spy = net.plain().subscribe(f"_jedi/{live.name}/+")
    assert spy.next().retain
    time.advance(days=3)
    sensor.client._next_save = 0
    assert spy.next().payload == b"", "the publisher clears its old key away"
    assert net.sealed(jedi.Keyring(keyring._store.folder), **lasting).next().payload == b"compact"


def test_overlapping_filters_raise_no_alarm(live, net):
    topic, writer = live.topic("hall/temp"), net.sealed(live.owner)
    reader = net.sealed(live.holder(), protocol=mqtt.MQTTv5)
    spy = net.plain(protocol=mqtt.MQTTv5)
    for peer in (reader, spy):
        peer.subscribe(live.topic("hall/#")).subscribe(live.topic("+/temp"))
    writer.publish(topic, "one"), writer.publish(topic, "two")
    assert len(set(spy.payloads(4))) == 2, "the broker sends each twice"
    assert reader.payloads(2) == [b"one", b"two"]


def test_what_was_not_acknowledged_comes_again(live, net):
    topic, keyring = live.topic("temp"), live.holder()
    lasting = {"client_id": live.name, "clean_session": False, "manual_ack": True}
    reader = net.sealed(keyring, **lasting).subscribe(topic)
    net.sealed(live.owner).publish(topic, "important")
    reader.next()
    reader.close()
    assert net.sealed(keyring, **lasting).next().payload == b"important"


@pytest.mark.parametrize("retain", [False, True])
def test_what_was_acknowledged_stays_seen_while_others_are_not(live, net, retain):
    topic, keyring, broker = live.topic("temp"), live.holder(), net.plain()
    lasting = {"client_id": live.name, "clean_session": False, "manual_ack": True}
    sealed = [live.owner.seal(topic, b"%d" % number, retain=retain) for number in range(3)]
    reader = net.sealed(keyring, **lasting).subscribe(topic)
    for message in sealed:
        broker.publish(topic, message)
    for message in [reader.next() for _ in sealed][::2]:
        reader.client.ack(message.mid, message.qos)
    reader.close()
    restarted = net.sealed(jedi.Keyring(keyring._store.folder), **lasting)
    assert restarted.next().payload == b"1"
    for message in sealed[::2]:
        broker.publish(topic, message)
        assert isinstance(restarted.next(), jedi.Replayed)


@pytest.mark.parametrize("style", ["no loop", "thread", "in on_connect", "before connecting"])
def test_a_publisher_learns_of_revocations_before_its_first_message(live, net, style):
    topic, sensor, kept, revoked = (
        live.topic("t"),
        live.holder(write=True),
        live.holder(),
        live.holder(),
    )
    live.owner.revoke(live.grants[revoked])
    net.sealed(live.owner).client.share_revocations()
    spy, client = net.plain().subscribe(topic), jedi.Client(sensor, API)
    client.on_publish = lambda *_: style.startswith(("in", "before")) and client.disconnect()
    if style == "in on_connect":
        client.on_connect = lambda *_: client.publish(topic, "x")
    if style == "before connecting":
        client.publish(topic, "x", 1)
    client.connect("127.0.0.1", net.port)
    if style in ("no loop", "thread"):
        style == "thread" and client.loop_start()
        client.publish(topic, "x")
        client.disconnect()
        client.loop_stop()
    else:
        client.loop_forever()
    sealed = spy.next().payload
    assert kept.open(topic, sealed) == b"x"
    with pytest.raises(jedi.Denied):
        revoked.open(topic, sealed)


def test_a_program_that_runs_no_loop_still_hears_of_a_revocation(live, net):
    topic, client, reader = (
        live.topic("t"),
        jedi.Client(live.holder(write=True), API),
        live.holder(),
    )
    spy = net.plain().subscribe(topic)
    client.connect("127.0.0.1", net.port)
    client.publish(topic, "before")
    assert reader.open(topic, spy.next().payload) == b"before"
    live.owner.revoke(live.grants[reader])
    net.sealed(live.owner).client.share_revocations()
    assert select.select([client.socket()], [], [], PATIENCE)[0]
    client.publish(topic, "after")
    with pytest.raises(jedi.Denied):
        reader.open(topic, spy.next().payload)
    client.disconnect()


def test_a_list_that_is_wiped_from_the_broker_is_put_back(live, net):
    spy = net.plain().subscribe(live.topic("$jedi/revocations/+"))
    sensor = live.holder(write=True)
    sensor.accept(notice := live.owner.revoke(live.grants[live.holder()]))
    peer = net.sealed(sensor)
    topic = spy.next().topic
    peer.client._lists._offered.clear()
    spy.publish(topic, b"", retain=True)
    assert spy.payloads(2) == [b"", notice]


def test_a_publisher_that_cannot_store_a_list_stops(live, net, monkeypatch):
    topic, sensor = live.topic("t"), net.sealed(live.holder(write=True))
    notice = live.owner.revoke(live.grants[live.holder()])
    with monkeypatch.context() as patch:
        patch.setattr(
            Store, "put_list", lambda self, _: self.query("INSERT INTO nowhere VALUES (1)")
        )
        net.plain().publish(live.topic("$jedi/revocations/x"), notice)
        assert isinstance(sensor.next(), UsageError)
        with pytest.raises(UsageError, match="cannot use the keyring"):
            sensor.publish(topic, "x")
    sensor.publish(topic, "x")


def test_a_grant_that_comes_while_connected_is_used(live, net):
    topic, keyring = live.topic("t"), live.keyring()
    sensor, reader = net.sealed(keyring), net.sealed(live.owner).subscribe(topic)
    with pytest.raises(jedi.Denied):
        sensor.publish(topic, "x")
    live.holder(keyring=keyring, write=True)
    sensor.publish(topic, "x", 0)
    assert reader.next().payload == b"x"


def test_threads_share_a_client(live, net):
    topic, sensor = live.topic("t"), net.sealed(live.owner)
    reader = net.sealed(live.holder()).subscribe(topic)

    def send(qos):
        for number in range(50):
            sensor.client.publish(topic, f"{qos} {number}", qos)

    for qos in range(3):
        threading.Thread(target=send, args=[qos]).start()
    assert set(reader.payloads(150)) == {b"%d %d" % (q, n) for q in range(3) for n in range(50)}


def test_options_for_anonymity_plain_topics_tesla_and_forgetting(live, net, time):
    topic, outside = live.topic("t"), f"{live.name}-public/t"
    keyring, sensor = live.holder(), live.holder(write=True, anonymous=True)
    reader = net.sealed(keyring, plain=[outside], tesla_skew=1, forget_after=HOUR / 2)
    reader.subscribe(topic).subscribe(outside)
    publisher = net.sealed(sensor, anonymous=True, plain=[outside])
    publisher.publish(topic, "hidden")
    assert reader.next().writer is None
    publisher.publish(outside, "open")
    assert reader.next().payload == b"open"
    device, sender = net.plain(), jedi.TeslaSender(sensor, topic)
    device.publish(topic, sender.seal(b"cheap"))
    device.publish(outside, "meanwhile")
    assert reader.next().payload == b"meanwhile"
    time.advance(minutes=2)
    device.publish(topic, *sender.disclosures())
    assert reader.next().payload == b"cheap"
    time.advance(minutes=70)
    reader.client._next_save = 0
    wait_until(lambda: keyring.rights()[0].read_from > keyring.rights()[0].start)


def test_a_broker_that_restarts_loses_nothing_that_matters(live):
    topic = live.topic("t")
    with jedi.local() as first, Network(first.port) as net:
        sensor, reader = net.sealed(live.owner), live.holder()
        for payload in "ab":
            sensor.publish(topic, payload)
        first.close()
        wait_until(lambda: not sensor.client.is_connected())
        queued = sensor.client.publish(topic, "while it was down", 1, retain=True)
        with jedi.local(port=first.port):
            wait_until(lambda: queued._published)
            late = net.sealed(reader).subscribe(topic)
            sensor.publish(topic, "c")
            assert late.payloads(2) == [b"while it was down", b"c"]


def test_tls_passwords_and_access_rules(live, tmp_path):
    authority = Identity.authority("test")
    authority.issue(["127.0.0.1"]).save(tmp_path / "tls.pem", tmp_path / "tls.key")
    (tmp_path / "ca.pem").write_bytes(authority.certificate_pem)
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "ann", "pw"], check=True)
    (tmp_path / "acl").write_text(f"user ann\ntopic readwrite {live.name}/#\n")
    files = {
        "certfile": "tls.pem",
        "keyfile": "tls.key",
        "password_file": "users",
        "acl_file": "acl",
    }
    settings = ["user root", *(f"{name} {tmp_path / file}" for name, file in files.items())]
    with jedi.local(settings=settings) as broker, Network(broker.port) as net:

        def join(keyring):
            client = jedi.Client(keyring, API)
            client.tls_set(str(tmp_path / "ca.pem"))
            client.username_pw_set("ann", "pw")
            return net.join(client)

        topic, sensor = live.topic("t"), join(live.owner)
        sensor.publish(topic, "missed")
        reader = join(live.holder()).subscribe(topic)
        sensor.publish(topic, "whole, since no key can be left with this broker")
        assert reader.next().payload.startswith(b"whole")


def test_a_publisher_that_cannot_read_the_lists_does_not_publish(live, tmp_path):
    (tmp_path / "acl").write_text(f"topic readwrite {live.topic('hall1/#')}\n")
    settings = ["user root", f"acl_file {tmp_path / 'acl'}"]
    with jedi.local(settings=settings) as broker, Network(broker.port) as net:
        sensor = net.sealed(live.holder(write=True))
        for qos in (0, 1):
            with pytest.raises(PeerError, match="does not pass the revocation lists"):
                sensor.publish(live.topic("hall1/t"), "x", qos)


def test_a_genuine_message_of_a_topic_not_asked_for_is_refused(live, net):
    asked, other = live.topic("valve1"), live.topic("valve2")
    reader, sensor = (
        net.sealed(live.holder()).subscribe(f"$share/g/{asked}"),
        net.sealed(live.owner),
    )
    subscribed = threading.Event()
    reader.client._own_subscribe([other], lambda _: subscribed.set())
    assert subscribed.wait(PATIENCE)
    sensor.publish(other, "open")
    assert "did not subscribe" in str(reader.next())
    sensor.publish(asked, "shut")
    assert reader.next().payload == b"shut"


def test_a_message_keeps_its_date_and_seal_however_late_or_often_it_is_sent(live, net, time):
    topic, published = live.topic("t"), now()
    reader, client = net.sealed(live.holder()).subscribe(topic), jedi.Client(live.owner, API)
    client.publish(topic, "open", 1)
    time.advance(minutes=10)
    client._handle_pubackcomp = lambda _: mqtt.MQTT_ERR_SUCCESS
    sensor = net.join(client)
    assert reader.next().sealed_at == published
    time.advance(minutes=10)
    cut(sensor)
    assert isinstance(reader.next(), jedi.Replayed)
    client._out_messages.clear()


def test_retained_messages_never_go_back_even_after_a_restart(live, net, time):
    topic, keyring, broker = live.topic("t"), live.holder(), net.plain()
    old = live.holder(write=True).seal(topic, b"old", retain=True)
    time.advance(seconds=1)
    new = live.owner.seal(topic, b"new", retain=True)
    reader = net.sealed(keyring).subscribe(topic)
    broker.publish(topic, new)
    broker.publish(topic, old, retain=True)
    assert reader.payloads(2) == [b"new", b"old"]
    assert isinstance(reader.subscribe(topic).next(), jedi.Replayed)
    reader.close()
    restarted = net.sealed(jedi.Keyring(keyring._store.folder)).subscribe(topic)
    assert isinstance(restarted.next(), jedi.Replayed)


def test_a_retained_will_follows_its_connections_last_retained_message(live, net, time):
    topic, keyring = live.topic("status"), live.holder()
    client = jedi.Client(live.owner, API, reconnect_on_failure=False)
    client.will_set(topic, "offline", 1, retain=True)
    sensor, reader = net.join(client), net.sealed(keyring).subscribe(topic)
    time.advance(seconds=1)
    sensor.publish(topic, "online", retain=True)
    cut(sensor)
    assert reader.payloads(2) == [b"online", b"offline"]
    reader.close()
    assert net.sealed(keyring).subscribe(topic).next().payload == b"offline"
