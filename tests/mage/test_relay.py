"""Two parties that only call out, and know each other by a short code."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from hushkit import PeerError, UsageError, mage
from hushkit.common.crypto import pake
from hushkit.common.host.children import Child, hushkit_command
from hushkit.common.net.address import Address
from hushkit.common.net.relay import Relay
from hushkit.mage.apps import workloads
from hushkit.mage.runtime import connections, relay, rendezvous
from hushkit.mage.runtime.links import Link
from tests.mage.network import Path
from tests.mage.parties import finish
from tests.mage.workload_data import check_outputs, make_inputs
from tests.support.faults import stalled_peer
from tests.support.waiting import wait_until

CODE = "123456-1111-2222"


@pytest.fixture(scope="module")
def address():
    with Child(hushkit_command("mage", "relay", "--listen", "127.0.0.1:0"), name="relay") as child:
        yield child.wait_until_listening()
    assert "Traceback" not in child.log


def run_both(address, monkeypatch, typed):
    monkeypatch.setattr(relay, "new_code", lambda: CODE)
    plan, inputs = mage.plan(workloads.merge(20), workers=2), make_inputs("merge", 20)
    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(
                mage.run, plan, {name: inputs[name]}, party=party, relay=address, code=code, wait=60
            )
            for name, party, code in (("a", mage.GARBLER, None), ("b", mage.EVALUATOR, typed))
        ]
    return plan, inputs, [run.exception() or run.result() for run in runs]


def overheard(address, monkeypatch):
    """Whether the relay is sent the plan's fingerprint, and the code's secret digits."""
    with Relay(Address.parse(address), record=True) as tap, stalled_peer(address, b"HKREL"):
        plan, inputs, results = run_both(str(tap.address), monkeypatch, " 123456 1111 2222")
    for result in results:
        check_outputs("merge", 20, inputs, result)
    seen = tap.recorded(to_target=True)
    assert b"HKMAGE" in seen
    return plan.fingerprint.encode() in seen, bool(re.search(rb"1111[- ]?2222", seen))


def test_the_relay_sees_neither_the_plan_nor_the_code(address, monkeypatch, capsys):
    assert overheard(address, monkeypatch) == (False, False)
    assert capsys.readouterr().err.count("Security: dual execution") == 2


def test_the_control_without_encryption_shows_the_relay_both(address, monkeypatch):
    monkeypatch.setattr(pake, "agree", lambda code, _label, first, exchange: exchange(code))
    monkeypatch.setattr(Link, "secure", lambda *_: None)
    assert overheard(address, monkeypatch) == (True, True)


def test_a_run_through_the_relay_goes_on_after_drops(address, monkeypatch):
    with Path(address, drop_after=[200_000, 900_000]) as path:
        _, inputs, results = run_both(str(path.address), monkeypatch, CODE)
    assert path.drops == 2
    for result in results:
        check_outputs("merge", 20, inputs, result)


def test_the_host_comes_back_for_a_call_whose_answer_was_lost(address, monkeypatch):
    """The host then holds a dead socket, of which it learns only by the control connection."""

    def accept(self, kept, new, call):
        if not self.listens and call.number == 1 and not lost:
            lost.append(new.dup())
            raise PeerError("the answer was lost")
        honest(self, kept, new, call)

    honest, lost = rendezvous.Rendezvous._accept, []
    monkeypatch.setattr(rendezvous.Rendezvous, "_accept", accept)
    monkeypatch.setattr(connections, "SILENCE_SECONDS", 1000)
    _, inputs, results = run_both(address, monkeypatch, CODE)
    lost[0].close()
    check_outputs("merge", 20, inputs, results[0])


def test_a_wrong_code_ends_both_sides(address, monkeypatch):
    for error in run_both(address, monkeypatch, "123456-1111-2223")[2]:
        assert isinstance(error, PeerError) and "another code" in error.message


def test_mistakes(address):
    with pytest.raises(PeerError, match="did not come to the relay"):
        relay.pair(Address.parse(address), CODE, hosts=False, wait=0.1)
    with pytest.raises(UsageError, match="not a code"):
        relay.digits_of("123456")


def test_a_match_through_the_relay(address, tmp_path):
    (tmp_path / "t.csv").write_text("id\nann\n")
    command = hushkit_command("mage", "match", tmp_path / "t.csv", "--on=id", "--relay", address)
    with Child(command, name="host") as host:
        wait_until(lambda: "--code" in host.log, timeout=100)
        with Child(
            [*command, re.search(r"--code \S+", host.log)[0].replace(" ", "=")], name="guest"
        ) as guest:
            finish(host, guest)
    assert all("\nann" in each.log for each in (host, guest))
