"""Input past a limit is refused at little cost, and other people's text stays text."""

import asyncio
import json
import smtplib
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from email import message_from_bytes
from types import SimpleNamespace

import pytest

from hushkit import Error, PeerError, UsageError
from hushkit.common.net.address import Address
from hushkit.common.net.sockets import SocketStream
from hushkit.riverbed import Attestation, attest, load_violations, parse_policy
from hushkit.riverbed.attestation.logs import Measurement
from hushkit.riverbed.attestation.verifier import Report
from hushkit.riverbed.protocol.evidence import Configuration
from hushkit.riverbed.protocol.pages import smtp_refusal
from hushkit.riverbed.server.archive import packed
from hushkit.riverbed.server.reports import Reports
from hushkit.riverbed.server.sandbox.control import _AppStream
from hushkit.riverbed.server.sandbox.layers import Layer
from hushkit.riverbed.server.store import Record, Store
from tests.riverbed.harness import Listener, Proxy, Server, session
from tests.support.faults import capped

MARKUP = "<script>'\"\r\nAGGREGATION: yes\x1b[2J"
BOMBS = r"""
from hushkit import UsageError
from hushkit.riverbed import parse_policy

roots = " ".join(f"{n:064x}" for n in range(3000))
children = "".join(f"ALLOW-TO-NETWORK: h{n} {{TRUSTED-APP: {n:064x}}}\n" for n in range(2500))
for text in (
    f"TRUSTED-TPM-ROOT: {roots}\n{children}",
    "email" + " " * 500_000 + "!",
    "\r" * 500_000 + "!",
    "\u0301\u0316" * 250_000,
    "ALLOW-TO-NETWORK: " + "\u00e9" * 500_000,
    "ALLOW-TO-NETWORK: a {" * 20_000,
    "a" * (1 << 24),
):
    try:
        parse_policy(f"USER-ID: a\n{text}")
    except UsageError as error:
        print(len(str(error)) < 300)
"""


def test_hostile_policies_are_refused_under_a_cap_on_time_and_memory():
    result = subprocess.run(
        [sys.executable, "-c", BOMBS],
        capture_output=True,
        text=True,
        preexec_fn=capped(mebibytes=512),
    )
    assert result.stdout.split() == ["True"] * 7, result.stderr


def test_an_overlong_head_is_refused_by_the_server(server):
    assert session().get(server.url, headers={"X": "a" * 65536}).status_code == 400


def test_a_tree_of_any_depth_is_measured_and_erased(tmp_path):
    layer = Layer(tmp_path / "layer")
    layer.create()
    dig = "import os\nfor _ in range(2500): os.mkdir('d'); os.chdir('d')"
    subprocess.run([sys.executable, "-c", dig], cwd=layer.path / "app", check=True)
    try:
        assert layer.usage().live > 1 << 40
        with pytest.raises(Error, match="cannot be moved"):
            list(packed(layer))
    finally:
        layer.erase()
    assert not layer.path.exists()


async def test_requests_go_on_while_a_commit_waits_for_the_disk(tmp_path):
    store, threads = Store(tmp_path / "db"), set()
    store._file.set_trace_callback(lambda _: threads.add(threading.current_thread()))
    other = sqlite3.connect(tmp_path / "db", isolation_level=None)
    other.execute("BEGIN EXCLUSIVE")
    record, saved = Record("a", "'); DROP TABLE universes; --", 1), []

    async def save():
        async with store.changing() as change:
            change.save(record)
            change.then(lambda: saved.append(store.records()))

    saving = asyncio.create_task(save())
    while not threads:
        await asyncio.sleep(0.01)
    assert store.records() == saved == []
    saving.cancel()
    other.close()
    await store.close()
    assert saved == [[record]] == [Store(tmp_path / "db").records()]
    assert threading.current_thread() not in threads


@pytest.mark.parametrize(("kind", "holds_any"), [(_AppStream, False), (SocketStream, True)])
async def test_nothing_is_read_from_the_app_while_a_slow_visitor_is_waited_for(kind, holds_any):
    ours, app = socket.socketpair()
    with app, closing(await kind.adopt(ours)) as stream:
        app.send(b"first")
        assert await stream.read() == b"first"
        app.send(b"second")
        await asyncio.sleep(0.05)
        assert bool(stream._queued) == holds_any
        assert await stream.read() == b"second"


def test_a_servers_words_stay_text():
    report = Report("0" * 64, MARKUP, [Measurement(MARKUP, "1" * 64)], False, Configuration())
    attestation = Attestation(MARKUP, report)
    assert "<script>" not in attestation._repr_html_()
    assert not parse_policy(f"USER-ID: a\n{attestation.policy_lines()}").aggregation
    assert smtp_refusal(554, Error(MARKUP, hint="250 ok")).count(b"\n") == 1


async def test_a_report_holds_no_text_that_a_stranger_chose(tmp_path):
    async def owners():
        return [("alice@example.com", "x\r\n.\r\nMAIL FROM:<spam@example.com> Buy now")]

    def reply(data):
        return b"354 go on\r\n" if data.lower() == b"data\r\n" else b"250 ok\r\n"

    with Listener(greeting=b"220 relay\r\n", replies=reply) as relay:
        address = Address("127.0.0.1", relay.port)
        reports = Reports(
            SimpleNamespace(state=tmp_path, mail_relay=address, mail_from="r@a.test", tls_ca=None)
        )
        reports.violation("u", "connection", "ALLOW-TO-NETWORK", owners, "<b>.py:1")
        while reports.tasks:
            await asyncio.sleep(0.01)
    letter = message_from_bytes(relay.received.partition(b"data\r\n")[2])
    assert letter["To"] == "alice@example.com"
    assert not relay.got("spam")
    assert "&lt;b&gt;.py:1" in load_violations(tmp_path)._repr_html_()
    (tmp_path / "violations.log").write_text(json.dumps({"version": 2}) + "\n")
    with pytest.raises(UsageError, match="line 1"):
        load_violations(tmp_path)


def test_mail_keeps_its_dots_on_the_way(tmp_path, proxy):
    flags = ("--smtp-listen", "127.0.0.1:0", "--smtp-port", 25, "--env", "MAIL=25")
    with Server(tmp_path, *flags) as server:
        user = proxy.user(server)
        mail = ("--smtp-listen", "127.0.0.1:0", "--smtp-server", f"{user.host}:{server.mail_port}")
        with (
            Proxy(proxy.policies, *mail) as own,
            smtplib.SMTP("127.0.0.1", own.mail_port, "me") as out,
        ):
            out.sendmail("a@example.com", "b@example.com", "one\n.\n.two\nQUIT")
        assert user.call("recall") == "one\r\n..\r\n..two\r\nQUIT"


async def test_a_server_is_attested_from_inside_an_event_loop(server):
    lines = attest(server.url).policy_lines()
    assert attest(server.url, policy=parse_policy(f"USER-ID: a\n{lines}")).measurements
    with pytest.raises(PeerError, match="does not trust that root"):
        attest(server.url, policy=parse_policy("USER-ID: a"))
