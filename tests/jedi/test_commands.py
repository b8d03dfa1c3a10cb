"""The commands, in process; and the bridge, with Mosquitto's own programs."""

import json
import subprocess
from contextlib import contextmanager

import pytest
from paho.mqtt import client as mqtt
from typer.testing import CliRunner

from hushkit import Error, PeerError, UsageError, jedi
from hushkit.common.host.children import Child
from hushkit.jedi.cli import app
from hushkit.jedi.cli.arguments import parse_hours, parse_time
from hushkit.jedi.mqtt.brokers import Broker
from tests.jedi.harness import DAY, PATIENCE, Network, Site, now, utc
from tests.support.commands import hushkit_service
from tests.support.waiting import wait_until


def run(keyring, *arguments, **options):
    state = getattr(getattr(keyring, "_store", None), "folder", keyring)
    words = [*map(str, arguments), "--state", str(state)]
    result = CliRunner().invoke(app, words, catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_times_and_hours_as_people_type_them():
    for text in ("2030-01-31T17:00+01:00", " 2030-01-31 16:00 UTC", "2030-01-31t16:00:00z"):
        assert parse_time(text) == utc(2030, 1, 31, 16)
    for text, cause in [("2030-01-31", "time zone"), ("friday", "not a time"), ("+", "not a time")]:
        with pytest.raises(UsageError, match=cause):
            parse_time(text)
    assert parse_hours("22-2, 8-9") == [22, 23, 0, 1, 8]
    assert len(parse_hours("0-24")) == 24


def test_a_password_never_goes_out_in_the_clear(monkeypatch):
    monkeypatch.setattr(mqtt.Client, "connect", lambda *_, **__: pytest.fail("it connected"))
    with pytest.raises(UsageError, match="in the clear"):
        Broker.parse("mqtt://ann:pw@broker.invalid:1").connect(
            mqtt.Client(mqtt.CallbackAPIVersion(2))
        )
    with pytest.raises(UsageError) as refusal:
        Broker.parse("http://ann:secret@broker.invalid")
    assert "secret" not in str(refusal.value)


def test_mistakes_are_named(live, broker, tmp_path):
    reader, where = live.holder("hall1/#"), ("--broker", broker.url)
    for keyring, arguments, cause in [
        (tmp_path / "typo", ["list"], "no keyring"),
        (reader, ["pub", "-t", live.topic("hall1"), "-m", "x", *where], "may not write"),
        (reader, ["pub", "-t", live.topic("hall1"), *where], "one of -m"),
        (reader, ["sub", "-t", live.topic("hall2/#"), *where], "may not read"),
        (reader, ["sub", "-t", "#", "-W", 0.1, *where], "timed out"),
        (reader, ["revoke", "0" * 16], "until publishers hear"),
        (reader, ["accept", __file__], "not made by JEDI"),
        (reader, ["bridge", "--listen", "0.0.0.0:0", *where], "cannot listen"),
    ]:
        with pytest.raises(Error, match=cause):
            run(keyring, *arguments)


def test_a_revocation_that_reaches_no_broker_says_so_and_can_be_repeated(live, broker):
    live.holder()
    (row,) = json.loads(run(live.owner, "list", "--format", "json"))[1:]
    refusal = pytest.raises(PeerError, match=r"have not been told.*refused")
    with jedi.local(settings=["allow_anonymous false"]) as closed, refusal:
        run(live.owner, "revoke", row["grant"], "--broker", closed.url)
    run(live.owner, "revoke", row["grant"], "--broker", broker.url)
    assert "revoked" in run(live.owner, "list")


@pytest.mark.parametrize("version", ["31", "5"])
def test_lines_are_kept_for_a_subscriber_who_takes_them_a_few_at_a_time(live, broker, version):
    common = "-t", live.topic("t"), "--broker", broker.url, "-V", version, "-q", 1
    reader, lasting = live.holder(), ("-c", "-i", live.name)
    with pytest.raises(Error, match="timed out"):
        run(reader, "sub", *common, *lasting, "-W", 0.5)
    run(live.owner, "pub", *common, "-l", input="é\r\nb\nc\n")
    assert run(reader, "sub", *common, *lasting, "-C", 1, "-W", PATIENCE) == "é\n"
    assert run(reader, "sub", *common, *lasting, "-C", 2, "-W", PATIENCE) == "b\nc\n"


@pytest.fixture(scope="module")
def bridged(broker, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("bridged"), "bridged")
    keyring = site.holder("in/#", read=True, write=True, until=now() + DAY)
    flags = "--listen", "127.0.0.1:0", "--broker", broker.url, "--state", keyring._store.folder
    with hushkit_service("jedi", "bridge", *flags) as (service, url):
        yield site, service, int(url.rpartition(":")[2])


@contextmanager
def mosquitto_sub(port, *arguments):
    command = [
        "stdbuf",
        "-oL",
        "mosquitto_sub",
        "-d",
        "-h",
        "127.0.0.1",
        "-p",
        str(port),
        *arguments,
    ]
    with Child(command, name="mosquitto_sub") as child:
        wait_until(lambda: "Subscribed" in child.log)
        yield child


def mosquitto_pub(port, *arguments):
    command = ["mosquitto_pub", "-h", "127.0.0.1", "-p", str(port), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


@pytest.mark.parametrize("version", ["mqttv31", "mqttv311", "mqttv5"])
def test_mosquittos_programs_work_unchanged_through_the_bridge(bridged, net, version):
    port, topic = bridged[2], f"bridged/in/{version}"
    spy, flags = net.plain().subscribe(topic), ("-V", version, "-t", topic)
    assert mosquitto_pub(port, *flags, "-r", "-m", "secret kept").returncode == 0
    assert b"secret" not in spy.next().payload
    with mosquitto_sub(port, *flags, "-q", "2", "-C", "4", "-F", "got %p %q %r") as subscriber:
        for qos in "012":
            assert mosquitto_pub(port, *flags, "-q", qos, "-m", "secret").returncode == 0
            assert b"secret" not in spy.next().payload
        assert subscriber.wait(PATIENCE) == 0
    lines = {line for line in subscriber.log.splitlines() if line.startswith("got")}
    assert lines == {"got secret kept 0 1", "got secret 0 0", "got secret 1 0", "got secret 2 0"}
    mosquitto_pub(net.port, *flags, "-m", "secret")
    assert spy.next().payload == b"secret"


def test_a_will_passes_the_bridge_only_when_its_program_dies(bridged, net):
    site, _, port = bridged
    reader = net.sealed(site.owner).subscribe("bridged/in/will")
    will = "-t", "bridged/in/none", "--will-topic", "bridged/in/will", "--will-payload"
    mosquitto_pub(port, *will, "left politely", "-m", "x")
    with mosquitto_sub(port, *will, "died") as subscriber:
        subscriber.process.kill()
    assert reader.next().payload == b"died"


def test_the_bridge_refuses_what_its_keyring_may_not_do(bridged):
    _, service, port = bridged
    flags = "-t", "bridged/out", "-m", "x", "-q", "1"
    assert mosquitto_pub(port, *flags).returncode != 0
    assert "Not authorized" in mosquitto_pub(port, *flags, "-V", "mqttv5").stderr
    wait_until(lambda: "may not write bridged/out" in service.log)
    with Network(port) as local:
        program = local.plain().subscribe("bridged/in/echo")
        program.client.unsubscribe("bridged/in/none")
        program.publish("bridged/in/echo", bytes(300_000), 2)
        assert program.next().payload == bytes(300_000)
    assert "Traceback" not in service.log


@pytest.mark.parametrize("qos", [1, 2])
def test_sub_leaves_what_is_past_its_count_with_the_broker(live, net, broker, qos):
    topic, keyring = live.topic("t"), live.holder()
    net.sealed(keyring, client_id=live.name, clean_session=False).subscribe(topic, qos).close()
    sensor = net.sealed(live.owner)
    for number in range(25):
        sensor.publish(topic, number, qos)
    words = "sub", "-t", topic, "-q", qos, "-c", "-i", live.name, "--broker", broker.url
    shown = "".join(run(keyring, *words, "-W", PATIENCE, "-C", count) for count in (2, 23))
    assert shown.split() == [str(number) for number in range(25)]


def test_a_program_behind_the_bridge_gets_again_what_it_did_not_acknowledge(bridged, net):
    site, _, port = bridged
    topic, lasting = "bridged/in/backlog", {"client_id": "backlog", "clean_session": False}
    with Network(port) as local:
        program = local.plain(manual_ack=True, **lasting).subscribe(topic, 2)
        sensor = net.sealed(site.owner)
        sensor.publish(topic, "one", 1), sensor.publish(topic, "two", 2)
        assert program.payloads(2) == [b"one", b"two"]
        program.close()
        assert local.plain(**lasting).payloads(2) == [b"one", b"two"]


def test_no_output_replaces_a_keyring_or_anothers_backup(live, tmp_path):
    sensor, backup = live.holder(), tmp_path / "backup"
    for _ in "12":
        run(live.owner, "backup", "-o", backup)
    grant = (
        "grant",
        live.topic("#"),
        "--to",
        sensor.id,
        "--can",
        "read",
        "--until",
        "2040-01-01T00Z",
    )
    for keyring, command in ((sensor, ["backup"]), (live.owner, grant), (live.owner, ["renew"])):
        for target in (backup, live.keyring()._store.folder / "keyring.db"):
            with pytest.raises(UsageError, match="would be lost"):
                run(keyring, *command, "-o", target)
    assert jedi.Keyring.restore(backup, tmp_path / "again").id == live.owner.id


def test_revoking_one_grant_names_the_holders_others(live, tmp_path):
    live.holder("a/#", keyring=live.holder())
    first, second = (right.grant_id for right in live.owner.granted())
    words = ["revoke", first, "-o", tmp_path / "notice", "--state", live.owner._store.folder]
    assert f"still has your grant {second}" in CliRunner().invoke(app, [*map(str, words)]).stderr


def test_an_idle_bridge_puts_back_a_revocation_that_a_restarted_broker_lost(tmp_path):
    site = Site(tmp_path)
    gateway, away = site.holder(write=True), site.holder(write=True)
    kept, revoked = site.holder(), site.holder()
    (grant := tmp_path / "grant").write_bytes(site.grants[revoked])
    with jedi.local() as first:
        flags = "--broker", first.url, "--state", gateway._store.folder
        with hushkit_service("jedi", "bridge", *flags):
            run(site.owner, "revoke", grant, "--broker", first.url)
            wait_until(lambda: gateway._store.holdings("plant").lists)
            first.close()
            with jedi.local(port=first.port) as second, Network(second.port) as net:
                assert net.plain().subscribe("plant/$jedi/revocations/+").next().payload
                spy = net.plain().subscribe("plant/t")
                run(away, "pub", "-t", "plant/t", "-m", "x", "--broker", second.url)
                sealed = spy.next().payload
    assert kept.open("plant/t", sealed) == b"x"
    with pytest.raises(jedi.Denied):
        revoked.open("plant/t", sealed)


def test_mosquitto_sub_outlives_a_restart_of_the_broker_behind_the_bridge(tmp_path):
    owner = Site(tmp_path).owner
    with jedi.local() as first:
        flags = "--broker", first.url, "--state", owner._store.folder
        with (
            hushkit_service("jedi", "bridge", *flags) as (bridge, url),
            mosquitto_sub(url.rpartition(":")[2], "-t", "plant/t", "-C", "1") as subscriber,
        ):
            first.close()
            wait_until(lambda: "cannot reach" in bridge.log)
            with jedi.local(port=first.port), Network(first.port) as net:
                net.sealed(owner).publish("plant/t", "back again", retain=True)
                assert subscriber.wait(PATIENCE) == 0 and "back again" in subscriber.log
