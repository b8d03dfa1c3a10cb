"""A partner who cheats: the honest side gets the right output or none."""

import threading

import numpy as np
import pytest

from hushkit import PeerError, UsageError, mage
from hushkit.mage.apps import workloads
from hushkit.mage.files.plans import Plan
from hushkit.mage.garbled import dual
from hushkit.mage.garbled.party import Setting, run_party
from hushkit.mage.garbled.pool import Files
from hushkit.mage.garbled.running import learned_arrays, open_files
from hushkit.mage.local import play_both
from hushkit.mage.runtime.control import Control
from hushkit.mage.runtime.links import Link
from hushkit.mage.runtime.rendezvous import Security
from tests.mage.workload_data import check_outputs, make_inputs

A, B = np.random.default_rng(0).integers(0, 2**16, (2, 40))
INPUTS = {mage.GARBLER: {"a": A}, mage.EVALUATOR: {"b": B}}
RIGHT = {"sum": A + B, "garbler": A * B, "evaluator": A - B, "scaled": A * B[0]}


@mage.program
def program(cheating=False):
    a, b = (mage.input(n, p, mage.sint(40), 40) for n, p in zip("ab", INPUTS, strict=True))
    mage.output("sum", (a - b if cheating else a + b))
    mage.output("garbler", a * b, to=mage.GARBLER)
    mage.output("evaluator", a - b, to=mage.EVALUATOR)
    mage.output("scaled", mage.shard(a).map(lambda rows: rows * b[0]))


PLAN = mage.plan(program())


def outcomes(plans=(PLAN, PLAN), security=(Security.CHECKED,) * 2):
    def play(party, channel, tasks):
        side = list(INPUTS).index(party)
        files = open_files(plans[side], party, INPUTS[party], None, None)
        try:
            run_party(
                files, Setting(party, channel._replace(security=security[side], wait=5)), tasks
            )
        except (PeerError, UsageError) as error:
            return error
        return learned_arrays(files, {})

    return play_both(play)


def is_right(learned):
    return all(np.array_equal(values, RIGHT[name]) for name, values in learned.items())


def test_honest_parties_get_their_own_outputs(monkeypatch):
    opened, agree = [], dual._Execution.digest

    def watching(self, outputs):
        opened.append({d.name: next(outputs.blocks(d)) for d in self.plan.outputs})
        return agree(self, outputs)

    monkeypatch.setattr(dual._Execution, "digest", watching)
    for party, learned in outcomes().items():
        assert is_right(learned) and set(learned) == {"sum", "scaled", party}
    for seen in opened:
        assert np.array_equal(seen["sum"], RIGHT["sum"])
        assert not any((seen[party] == RIGHT[party]).any() for party in INPUTS)


def test_it_swaps_and_runs_on_several_workers():
    plan, inputs = (
        mage.plan(workloads.sort(150), memory="384KiB", workers=3),
        make_inputs("sort", 150),
    )
    assert plan.swap_ins
    check_outputs("sort", 150, inputs, mage.run_local(plan, inputs, security="checked"))


def test_one_side_cannot_opt_out_for_both():
    for outcome in outcomes(security=(Security.CHECKED, Security.SEMI_HONEST)).values():
        assert isinstance(outcome, UsageError) and "--security is" in outcome.message


@pytest.mark.parametrize("security", Security)
def test_a_garbler_of_another_circuit_is_caught(monkeypatch, security):
    monkeypatch.setattr(Plan, "fingerprint", property(lambda _: "the same"))
    honest = outcomes((mage.plan(program(cheating=True)), PLAN), [security] * 2)[mage.EVALUATOR]
    assert "disagree" in honest.message if security is Security.CHECKED else not is_right(honest)


@pytest.mark.parametrize("between", ["executions", "workers"])
def test_a_party_cannot_give_two_different_inputs(monkeypatch, between):
    def read_input(self, index, first, count):
        rows = honest(self, index, first, count)
        with lock:
            readers[id(self)] = seen = readers.get(id(self), 0) + (index == 1)
        if between == "workers":
            cheats = index == 1 and seen == 2
        else:
            cheats = index == 1 and bool(self.delta)
        return bytes([rows[0] ^ 1]) + rows[1:] if cheats else rows

    honest, readers, lock = Files.read_input, {}, threading.Lock()
    monkeypatch.setattr(Files, "read_input", read_input)
    plan = mage.plan(program(), workers=2) if between == "workers" else PLAN
    assert "disagree" in outcomes((plan, plan))[mage.GARBLER].message


def test_the_last_check_cannot_be_reflected(monkeypatch):
    def exchange(self, content):
        if self._other != mage.GARBLER:
            return honest(self, content)
        self._tasks.wait_for(lambda: self._proposals)
        return honest(self, self._proposals[0])

    honest = Control.exchange
    monkeypatch.setattr(Control, "exchange", exchange)
    assert "disagree" in outcomes()[mage.GARBLER].message


@pytest.mark.parametrize("cheater", INPUTS)
def test_no_spoilt_message_gives_a_wrong_output(monkeypatch, cheater):
    """Each in turn: base OTs, extension, tables, decoding bits and the last check."""

    def send(self, data, **options):
        data = bytearray(data)
        if self._who == f"the {cheater.other}" and len(data) > 40 and b"purpose" not in data:
            sent.append(len(data))
            if len(sent) == spoiled:
                data[-9] ^= 1
        return honest(self, data, **options)

    honest, sent, spoiled, caught = Link.send, [], 0, 0
    monkeypatch.setattr(Link, "send", send)
    outcomes()
    for spoiled in range(1, len(sent) + 1):  # noqa: B007
        sent.clear()
        outcome = outcomes()[cheater.other]
        caught += isinstance(outcome, PeerError)
        assert isinstance(outcome, PeerError) or is_right(outcome)
    assert caught >= 5
