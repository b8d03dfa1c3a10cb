"""What crosses the network, and how runs end when something goes wrong."""

import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from msgspec.structs import replace

from hushkit import Error, PeerError, UsageError, mage
from hushkit.common.crypto import ot
from hushkit.common.net.address import Address, bound_address, open_listener
from hushkit.common.net.identity import Identity
from hushkit.common.net.relay import Relay
from hushkit.mage.apps import workloads
from hushkit.mage.garbled.party import Setting, run_party
from hushkit.mage.garbled.running import open_files
from hushkit.mage.runtime import connections, swap
from hushkit.mage.runtime.rendezvous import Hello
from hushkit.mage.runtime.session import Channel
from hushkit.mage.runtime.tasks import TaskGroup
from tests.mage.parties import both_parties, finish, party, tls_flags, wait_for_traffic
from tests.mage.workload_data import check_outputs, make_inputs

A, B = (np.random.default_rng(seed).integers(0, 2**63, 64, np.uint64) for seed in (1, 2))


@mage.program
def exchange(to=None):
    a = mage.input("a", mage.GARBLER, mage.uint(64), 64)
    b = mage.input("b", mage.EVALUATOR, mage.uint(64), 64)
    mage.output("product", a * b, to=to)
    mage.output("larger", a.max() > b.max())


def play(plan, garbler_inputs, evaluator_inputs, **relaying):
    """Return each party's files and report or error, and the relay that stood between them."""
    files = [
        open_files(plan, side, inputs, None, None)
        for side, inputs in ((mage.GARBLER, garbler_inputs), (mage.EVALUATOR, evaluator_inputs))
    ]
    with (
        open_listener(Address("127.0.0.1", 0), encrypted=False) as listener,
        Relay(bound_address(listener), record=True, **relaying) as relay,
        ThreadPoolExecutor() as pool,
    ):
        settings = (
            Setting(mage.GARBLER, Channel(listener, 60)),
            Setting(mage.EVALUATOR, Channel(relay.address, 60)),
        )
        runs = [
            pool.submit(run_party, *each, TaskGroup()) for each in zip(files, settings, strict=True)
        ]
        return files, [run.exception() or run.result() for run in runs], relay


def test_the_plan_predicts_the_gates_and_traffic_of_a_run():
    plan = mage.plan(workloads.sort(100), memory="1MiB", workers=2)
    inputs = make_inputs("sort", 100)
    _, reports, relay = play(plan, {"a": inputs["a"]}, {"b": inputs["b"]})
    for report in reports:
        assert (
            report.effort.work_done == plan.and_gates + plan._contents.header.interface.input_bits
        )
    set_up = sum(len(segment.data) for segment in relay.segments) - plan.traffic_bytes
    assert 0 < set_up < 30_000


def two_runs():
    """What the evaluator sent in each, and what the garbler did."""
    plan = mage.plan(exchange())
    relays = [play(plan, {"a": A}, {"b": B})[2] for _ in range(2)]
    return [[relay.recorded(to_target=way) for relay in relays] for way in (True, False)]


def holds_an_input(sent):
    """As numbers, or as the engine holds them: the same bit of every number together."""
    bits = np.unpackbits(np.array([A, B]).view(np.uint8), bitorder="little").reshape(2, 64, 64)
    planes = np.packbits(bits.transpose(0, 2, 1), bitorder="little").view(np.uint64)
    return any(value.tobytes() in sent for value in (*A, *B, *planes[planes != 0]))


def repeats(first, second):
    places = range(1000, len(first) - 1000, len(first) // 50)
    return any(first[at : at + 16] in second for at in places)


def test_no_input_is_on_the_wire_and_no_garbling_is_used_twice():
    for first, second in two_runs():
        assert not holds_an_input(first)
        assert not repeats(first, second)


def test_the_control_with_fixed_keys_shows_an_input_and_repeats_its_garbling(monkeypatch):
    """Where a transfer's two keys are the same, their masks cancel."""
    fresh = Hello.fresh
    monkeypatch.setattr(Hello, "fresh", lambda *given: replace(fresh(*given), seed=bytes(16)))
    monkeypatch.setattr("hushkit.mage.garbled.party.random_delta", lambda: b"one offset, ever")
    monkeypatch.setattr(ot, "_key", lambda index, *_: bytes([index]) * 16)
    evaluators, garblers = two_runs()
    assert holds_an_input(evaluators[0])
    assert repeats(*evaluators) and repeats(*garblers)


@pytest.mark.parametrize("to", [None, mage.GARBLER, mage.EVALUATOR])
def test_the_wire_opens_an_output_only_if_both_may_learn_it(to):
    """Whoever holds the two shares has the output; an output for both is the control."""
    files, _, relay = play(mage.plan(exchange(to)), {"a": A}, {"b": B})
    for side, own, to_target in ((mage.GARBLER, files[0], True), (mage.EVALUATOR, files[1], False)):
        own_share = np.frombuffer(own.outputs._own.read(0, A.nbytes), np.uint64)
        missing_share = (own_share ^ (A * B)).tobytes()
        assert (missing_share in relay.recorded(to_target=to_target)) == (to in (None, side))
        assert ("product" in [each.name for each in own.outputs.learned]) == (to in (None, side))


def test_the_evaluator_sends_its_inputs_without_waiting_for_answers():
    @mage.program
    def many_inputs():
        total = mage.input("start", mage.GARBLER, mage.uint(32))
        for index in range(200):
            total = total + mage.input(f"x{index}", mage.EVALUATOR, mage.uint(32))
        mage.output("total", total)

    inputs = {f"x{index}": index for index in range(200)}
    files, _, relay = play(mage.plan(many_inputs()), {"start": 1}, inputs, round_trip=0.2)
    directions = [segment.to_target for segment in relay.segments if segment.connection == 1]
    # A round trip for each input would turn the traffic around 400 times.
    assert np.count_nonzero(np.diff(directions)) < 100
    assert next(files[0].outputs.blocks(files[0].plan.outputs[0])) == 1 + sum(range(200))


def test_a_short_read_of_the_swap_file_ends_both_sides_with_the_cause(monkeypatch):
    victims, finished = [], threading.Event()

    def keep_truncating(file, _size):
        def truncate(copy):
            while not finished.wait(0.0005):
                os.ftruncate(copy, 0)
            os.close(copy)

        victims.append(file)
        if victims[0] == file:
            threading.Thread(target=truncate, args=(os.dup(file),)).start()

    monkeypatch.setattr(swap, "_prepare", keep_truncating)
    inputs, plan = make_inputs("sort", 1000), mage.plan(workloads.sort(1000), memory="256KiB")
    try:
        _, errors, _ = play(plan, {"a": inputs["a"]}, {"b": inputs["b"]})
    finally:
        finished.set()
    assert {type(error) for error in errors} == {Error, PeerError}
    assert all("swap file: a read came back short" in error.message for error in errors)


@pytest.fixture
def long_run(tmp_path):
    """The arguments of both parties, for a run of many seconds."""
    inputs = make_inputs("sort", 40_000)
    mage.plan(workloads.sort(40_000), memory="100MiB").save(tmp_path / "p.plan")
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", inputs[name])
    yield [["--input", f"{name}={name}.npy", "-o", f"{name}.npz", "--reconnect=1"] for name in "ab"]
    assert sorted(os.listdir(tmp_path)) == ["a.npy", "b.npy", "p.plan"]


@pytest.mark.parametrize(
    ("victim", "number", "cause"),
    [
        (0, signal.SIGKILL, "lost the connection to the garbler"),
        (1, signal.SIGKILL, "lost the connection to the evaluator"),
        (1, signal.SIGTERM, "the evaluator stopped: it was interrupted"),
    ],
)
def test_a_dead_peer_ends_the_other_side(tmp_path, long_run, victim, number, cause):
    with both_parties("p.plan", *long_run, cwd=tmp_path) as parties:
        wait_for_traffic(parties[0].process.pid)
        parties[victim].process.send_signal(number)
        assert parties[1 - victim].wait(25) == 1
    assert cause in parties[1 - victim].log


@pytest.mark.slow
def test_a_peer_that_falls_silent_is_given_up(tmp_path, long_run, monkeypatch):
    monkeypatch.setattr(connections, "SILENCE_SECONDS", 5)
    with party("garbler", "p.plan", "--listen", "127.0.0.1:0", *long_run[0], cwd=tmp_path) as other:
        address = other.wait_until_listening()

        def freeze():
            wait_for_traffic(other.process.pid)
            other.process.send_signal(signal.SIGSTOP)

        threading.Thread(target=freeze).start()
        plan = mage.load_plan(tmp_path / "p.plan")
        with pytest.raises(PeerError, match="the garbler stopped answering"):
            mage.run(
                plan, {"b": tmp_path / "b.npy"}, party=mage.EVALUATOR, connect=address, reconnect=1
            )
        other.process.kill()


def test_no_room_for_swap_ends_both_sides_with_the_cause(tmp_path, long_run):
    limited = ["/bin/sh", "-c", 'ulimit -f 20000 && exec "$@"', "sh"]
    listen = ("--listen", "127.0.0.1:0")
    with party("garbler", "p.plan", *listen, *long_run[0], prefix=limited, cwd=tmp_path) as garbler:
        connect = ("--connect", garbler.wait_until_listening())
        with party("evaluator", "p.plan", *connect, *long_run[1], cwd=tmp_path) as evaluator:
            finish(garbler, evaluator, status=1)
    assert "error: cannot make a swap file" in garbler.log
    assert "error: the garbler stopped: cannot make a swap file" in evaluator.log


@pytest.fixture
def short_run(tmp_path):
    mage.plan(exchange()).save(tmp_path / "p.plan")
    np.save(tmp_path / "a.npy", A)
    np.save(tmp_path / "b.npy", B)
    return [["--input", f"{name}={name}.npy", "-o", f"{name}.npz"] for name in "ab"]


def test_if_one_side_cannot_write_its_output_neither_keeps_one(tmp_path, short_run):
    (tmp_path / "b.npz").symlink_to("/dev/full")
    with both_parties("p.plan", *short_run, cwd=tmp_path) as parties:
        finish(*parties, status=1)
    assert all("No space left on device" in child.log for child in parties)
    assert sorted(os.listdir(tmp_path)) == ["a.npy", "b.npy", "b.npz", "p.plan"]


def test_different_plans_are_refused_on_both_sides(tmp_path, short_run):
    mage.plan(exchange(to=mage.EVALUATOR)).save(tmp_path / "q.plan")
    with both_parties("p.plan", *short_run, evaluator_plan="q.plan", cwd=tmp_path) as parties:
        finish(*parties, status=1)
    assert all("holds a different plan" in child.log for child in parties)


def test_tls_admits_only_the_named_party_and_hides_all_else(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan, inputs = mage.plan(workloads.merge(200), workers=2), make_inputs("merge", 200)
    plan.save("p.plan")
    np.save("a.npy", inputs["a"])
    flags = [*tls_flags(tmp_path)[0], "--input", "a=a.npy", "-o", "a.npz", "--workers", 2]
    Identity.self_signed("bob").save(tmp_path / "eve.pem", tmp_path / "eve.key")
    with party("garbler", "p.plan", "--listen", "127.0.0.1:0", *flags) as garbler:
        address = Address.parse(garbler.wait_until_listening())

        def connect(to, me=None, trusted=None):
            tls = {"tls_cert": f"{me}.pem", "tls_key": f"{me}.key", "tls_ca": f"{trusted}.pem"}
            options = {"party": mage.EVALUATOR, "connect": str(to), **(tls if me else {})}
            return mage.run(plan, {"b": inputs["b"]}, **options)

        with socket.create_connection(address) as stranger:
            stranger.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        with pytest.raises(PeerError, match="uses TLS, unlike this one"):
            connect(address)
        with pytest.raises(PeerError, match="If it refused us"):
            connect(address, "eve", "ann")
        with pytest.raises(PeerError, match="is not who --tls-ca names"):
            connect(address, "bob", "eve")
        with Relay(address, record=True) as relay:
            check_outputs("merge", 200, inputs, connect(relay.address, "bob", "ann"))
            finish(garbler)
    assert garbler.log.count("turned a connection away") == 4
    # One for control, and one for each worker in each of the two executions.
    assert {segment.connection for segment in relay.segments} == set(range(5))
    assert plan.fingerprint.encode() not in relay.recorded(to_target=True)
    in_the_clear = play(plan, {"a": inputs["a"]}, {"b": inputs["b"]})[2]
    assert plan.fingerprint.encode() in in_the_clear.recorded(to_target=True)


def test_plain_text_never_leaves_the_machine(monkeypatch):
    monkeypatch.delattr(socket, "create_connection")
    monkeypatch.delattr(socket, "create_server")
    plan = mage.plan(exchange())
    for place in ("listen", "connect"):
        with pytest.raises(UsageError, match="needs TLS"):
            mage.run(plan, {"a": A}, party=mage.GARBLER, **{place: "other.invalid:7001"})


def test_waiting_for_the_other_party_has_an_end():
    started = time.monotonic()
    with pytest.raises(PeerError, match="did not connect in time"):
        mage.run(mage.plan(exchange()), {"a": A}, party="garbler", listen="127.0.0.1:0", wait=0.3)
    assert time.monotonic() - started >= 0.3
