"""GMW: the same results as garbling, in far fewer bytes, and never in place of a checked run."""

import mmap
import random
from functools import cache
from unittest import mock

import numpy as np
import pytest
from msgspec.structs import replace

from hushkit import UsageError, mage
from hushkit.mage.apps import workloads
from hushkit.mage.formats.garbled_interface import GmwCosts
from hushkit.mage.formats.plan_file import Form, check_forms
from hushkit.mage.garbled.guarantee import Guarantee
from hushkit.mage.garbled.party import Setting, run_party
from hushkit.mage.garbled.roles import Sharer
from hushkit.mage.garbled.running import learned_arrays, open_files
from hushkit.mage.gmw import instructions
from hushkit.mage.gmw.gates import Gates
from hushkit.mage.gmw.interpreter import Interpreter
from hushkit.mage.local import play_both
from hushkit.mage.runtime.outbox import Outbox
from hushkit.mage.runtime.rendezvous import Security
from hushkit.mage.runtime.tasks import TaskGroup
from hushkit.native.engine import interpreter as engine
from hushkit.native.engine.opcodes import BROADCAST, SIGNED, Op
from hushkit.native.paging.instructions import INSTRUCTION, READS, Directive
from hushkit.native.paging.swap import Swap
from tests.mage import test_random_programs as random_programs
from tests.mage.streams import converse
from tests.mage.test_resumption import across
from tests.mage.workload_data import check_outputs, make_inputs

WIDE_AREA, CRAWLING = "100Mbit/s,30ms", "1kbit/s,0ms"
CELLS, OWN_BYTES = 4096, 48 << 20


def random_instruction(draw, opcode):
    code, lanes = np.zeros(1, INSTRUCTION), draw.choice([1, 8, 37])
    widths = [draw.choice([1, 2, 3, 7, 8, 13, 33]) for _ in range(4)]
    widths[0] = {Op.LESS: 1, Op.EQUAL: 1, Op.DIVIDE: 2 * widths[0]}.get(opcode, widths[0])
    shift = draw.randrange(-40, 40) % 2**64
    code["opcode"], code["lanes"], code["x"] = opcode, lanes, draw.randrange(1, 35)
    code["y"] = shift if opcode == Op.COPY else draw.randrange(4)
    for frame, width in enumerate(widths):
        flags = draw.choice([0, SIGNED]) | draw.choice([0, 0, BROADCAST * bool(frame)])
        code["operands"][0, frame] = frame, draw.randrange(9), lanes + 2, width, flags, READS
    return code


@pytest.mark.parametrize("ripples", [False, True])
@pytest.mark.parametrize("opcode", sorted(set(instructions.OPERAND_COUNTS) - {Op.EXCHANGE}))
def test_each_circuit_agrees_with_the_engines(monkeypatch, opcode, ripples):
    monkeypatch.setattr(instructions, "_RIPPLING_LANES", 0 if ripples else 1 << 30)
    monkeypatch.setattr(instructions, "_LAYER_BITS", 512)
    draw = random.Random(opcode)
    labels, shares = (Swap(mmap.mmap(-1, 4 * CELLS * n), CELLS * n, -1, 0) for n in (16, 1))
    clear = engine.Interpreter(engine.Driver.CLEAR, labels)
    shared = Interpreter(shares, np.bitwise_and, holds_constants=True)
    theirs, ours = np.frombuffer(labels.memory, np.uint8)[::16], np.frombuffer(shares.memory, "B")
    for seed in range(15):
        theirs[:] = ours[:] = np.random.default_rng(seed).random(len(ours)) < draw.random()
        code = random_instruction(draw, opcode)
        assert [*clear.run(code, b""), *shared.run(code, b"")] == []
        assert np.array_equal(ours, theirs), code


WORD = (0, 0, 8, 4, 0, READS)
INVALID = {
    "an unknown opcode": {"opcode": 99},
    "a literal past the end": {"opcode": Op.CONSTANT, "size": 9},
    "a constant of another size": {"opcode": Op.CONSTANT, "size": 3},
    "a word past its page": {"first": (0, CELLS - 8, 8, 4, 0, READS)},
    "planes that overlap": {"first": (0, 0, 7, 4, 0, READS)},
    "a frame that does not exist": {"first": (4, 0, 8, 4, 0, READS)},
    "an input with gaps": {"opcode": Op.INPUT, "first": (0, 0, 9, 4, 0, READS)},
    "a gather without its steps": {"opcode": Op.GATHER, "x": 8, "y": 8},
    "a gather from past its source": {"opcode": Op.GATHER, "lanes": 1, "size": 8, "x": 8, "y": 1},
    "a read without a swap file": {"opcode": Directive.START_READ},
}


def run_on_shares(opcode=Op.XOR, lanes=8, size=0, x=0, y=0, first=WORD):
    code, swap = np.zeros(1, INSTRUCTION), Swap(mmap.mmap(-1, 4 * CELLS), CELLS, -1, 0)
    code[0] = opcode, lanes, size, x, y, [first, *[WORD] * (code["operands"].shape[1] - 1)]
    interpreter = Interpreter(swap, np.bitwise_and, holds_constants=True)
    return list(interpreter.run(code, bytes([1, 0, 0, 0] * 2)))


@pytest.mark.parametrize("fault", INVALID)
def test_an_invalid_instruction_is_refused(fault):
    assert run_on_shares() == []
    with pytest.raises(engine.InvalidInstructionError):
        run_on_shares(**INVALID[fault])


def check_seed(seed):
    inputs = random_programs.make_inputs(seed)
    with np.errstate(all="ignore"):
        expected = random_programs.recipe(seed, np, list(inputs.values()))
    options = {"workers": 2} if seed % 2 else {"memory": OWN_BYTES + (32 << 10)}
    with mock.patch.object(GmwCosts, "seconds", return_value=0):
        plan = mage.plan(random_programs.random_program(seed), link=CRAWLING, **options)
    assert "GMW" in repr(plan)
    outputs = mage.run_local(plan, inputs)
    assert all(np.array_equal(outputs[name], values) for name, values in expected.items())


@pytest.mark.parametrize("seed", [1, 2])
def test_a_random_program_agrees_with_numpy(seed):
    check_seed(seed)


def test_it_swaps_stands_a_drop_and_sends_what_the_plan_says(tmp_path):
    mage.plan(workloads.merge(600), memory=OWN_BYTES + (64 << 10), link=CRAWLING).save(
        tmp_path / "p.plan"
    )
    plan, inputs = mage.load_plan(tmp_path / "p.plan"), make_inputs("merge", 600)
    form = Guarantee.of(plan, None).plan

    def play(party, channel):
        name = "a" if party is mage.GARBLER else "b"
        files = open_files(form, party, {name: inputs[name]}, None, None)
        report = run_party(files, Setting(party, channel))
        assert report.effort.work_done == form.and_gates + form._interface.input_bits
        return learned_arrays(files, {})

    results, path = across(play, drop_after=[plan.traffic_bytes - 100_000])
    check_outputs("merge", 600, inputs, results[0])
    assert form.swap_ins and path.drops == 1
    assert path.carried == pytest.approx(plan.traffic_bytes, rel=0.1)
    assert path.carried < 32 * plan.and_gates / 10


def test_the_planner_chooses_by_the_link_and_the_program():
    @mage.program
    def narrow():
        x = mage.input("x", mage.GARBLER, mage.uint(32))
        for _ in range(100):
            x = x * x + 1
        mage.output("x", x)

    assert "GMW" in repr(mage.plan(workloads.merge(4096), link=WIDE_AREA))
    assert "GMW" not in repr(mage.plan(workloads.merge(4096), link="10 Gbit/s, 30 ms"))
    assert "GMW" not in repr(mage.plan(narrow(), link=WIDE_AREA))
    with pytest.raises(UsageError, match="does not describe a link"):
        mage.plan(narrow(), link="100MB/s,30ms")


def test_gmw_never_lowers_the_guarantee():
    plan = mage.plan(workloads.merge(100), link=CRAWLING)
    for wanted, usual in ((None, Security.CHECKED), (Security.CHECKED, None)):
        form, security, text = Guarantee.of(plan, wanted, usual)
        assert security is Security.CHECKED and "dual execution" in text
        assert not form._interface.gmw
    form, security, text = Guarantee.of(plan, None)
    assert form._interface.gmw and security is Security.SEMI_HONEST and "semi-honest" in text

    def play(party, channel, tasks):
        inputs = make_inputs("merge", 100)
        del inputs["b" if party is mage.GARBLER else "a"]
        insisting = channel._replace(security=Security.CHECKED if party is mage.GARBLER else None)
        run_party(open_files(form, party, inputs, None, None), Setting(party, insisting), tasks)

    with pytest.raises(UsageError, match="wants a checked run"):
        play_both(play)


def test_a_form_cannot_differ_from_what_inspect_shows():
    contents, other = (mage.plan(workloads.merge(n), link=CRAWLING)._contents for n in (100, 101))
    check_forms(contents)
    for forms in (other.forms, {Form.CHECKED: contents.forms[Form.GMW]}):
        with pytest.raises(UsageError, match="of another program"):
            check_forms(replace(contents, forms=forms))
    with pytest.raises(UsageError, match="no garbled form"):
        check_forms(contents.forms[Form.GMW])


def test_a_program_whose_forms_would_differ_is_refused():
    draw = np.random.default_rng(0)

    @mage.program
    def drifting():
        x = mage.input("x", mage.GARBLER, mage.uint(32), 1000)
        mage.output("y", x * x + draw.permutation(1000).astype(np.uint32))

    with pytest.raises(UsageError, match="something else each time"):
        mage.plan(drifting(), link=CRAWLING)


def test_one_sides_pages_do_not_show_its_input(monkeypatch):
    def load(self, labels, is_own, own_bits):
        honest(self, labels, is_own, own_bits)
        loaded.append(labels.mean())

    honest, loaded = Sharer.load, []
    monkeypatch.setattr(Sharer, "load", load)
    inputs = {name: np.zeros_like(rows) for name, rows in make_inputs("merge", 100).items()}
    mage.run_local(mage.plan(workloads.merge(100), link=CRAWLING), inputs)
    assert loaded == pytest.approx([0.5] * 4, abs=0.05)


def look_random():
    """For each side: a message, it against the next, its rows against each other, and a share.

    The inputs are constant and sent twice, so a mask that is missing or used again shows.
    """
    x, ys = np.full((1, 512), 0xFF, np.uint8), np.full((130, 1, 512), 0xFF, np.uint8)

    def side(link, first):
        with TaskGroup() as tasks:
            gates = Gates(outbox := Outbox(link, tasks), goes_first=first)
            products = [gates.conjoin(x * first, ys * first) for _ in range(2)]
            outbox.finish()
            return products

    shares, sent = converse(lambda link: side(link, True), lambda link: side(link, False))
    assert (np.array(shares[0]) ^ shares[1] == 0xFF).all()
    verdicts = []
    for own, messages in zip(shares, sent, strict=True):
        a, b = (np.frombuffer(m, np.uint8) for m in messages if len(m) == x.size + ys.size)
        for seen in (a, a ^ b, a[512:] ^ a[:-512], own[0]):
            ones = np.unpackbits(seen.reshape(-1, 512), axis=1).mean(axis=1)
            verdicts.append((abs(ones - 0.5) < 0.06).all())
    return verdicts


def test_messages_and_shares_look_random_whatever_the_inputs():
    assert look_random() == [True] * 8


@pytest.mark.parametrize(
    ("spoil", "verdicts"),
    [
        (lambda draw: lambda *given: [0 * mask for mask in draw(*given)], [False] * 4),
        pytest.param(cache, [True, False, True, True], marks=pytest.mark.slow),
    ],
    ids=["missing", "used again"],
)
def test_the_control_with_bad_masks_does_not_look_random(monkeypatch, spoil, verdicts):
    for name in ("_offered", "_chosen"):
        monkeypatch.setattr(Gates, name, spoil(getattr(Gates, name)))
    assert look_random() == verdicts * 2
