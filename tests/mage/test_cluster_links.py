"""Faults on the links within one party's cluster. The workers are real processes, without Dask."""

import socket
import threading
from contextlib import ExitStack, nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from hushkit import Error, mage
from hushkit.mage.garbled.cluster import open_pool
from hushkit.mage.garbled.party import Setting, run_party
from hushkit.mage.garbled.running import learned_arrays, open_files
from hushkit.mage.local import play_both
from hushkit.mage.runtime import cluster
from hushkit.mage.runtime.cluster import Caller
from hushkit.mage.runtime.links import Link
from hushkit.mage.runtime.stalls import Tally, Watch
from tests.mage.network import Path
from tests.support.waiting import wait_until

X = np.random.default_rng(0).integers(0, 2**32, 2000)


@mage.program
def handing_on():
    if mage.worker() == 0:
        mage.send(mage.input("x", mage.GARBLER, mage.uint(32), len(X)), to=1)
    else:
        x = mage.receive(0, mage.uint(32), len(X))
        mage.output("y", x & (x >> 1))


def stall(path, pair):
    path.silenced.update(pair)


def stall_towards_the_worker(path, _pair):
    path.silenced.add(path._sockets[1])


def run_with_a_fault(monkeypatch, spoilt, fault):
    """The garbler's links of the kind `spoilt` meet `fault` just after their handshake."""
    direct, dial = {}, cluster.Membership.dial

    def call(_host, launch, *arguments):
        address = launch(*arguments, SimpleNamespace(ip="127.0.0.1"))
        path = paths.enter_context(Path(address, drop_after=[6000] * bool(fault), fault=fault))
        direct[path.address] = address
        return path.address

    def redial(self, address, caller, *rest):
        return dial(self, address if caller is spoilt else direct[address], caller, *rest)

    def play(party, channel, tasks):
        with open_pool("ours" if party is mage.GARBLER else None) as pool:
            run_party(files[party], Setting(party, channel, pool=pool), tasks)

    machines = SimpleNamespace(workers=lambda: ["one"], call=call)
    monkeypatch.setattr(cluster, "open_cluster", lambda _: nullcontext(machines))
    monkeypatch.setattr(cluster.Membership, "dial", redial)
    monkeypatch.setattr(cluster, "Watch", lambda _: Watch(1))
    plan = mage.plan(handing_on(), workers=2)
    inputs = {mage.GARBLER: {"x": X}, mage.EVALUATOR: {}}
    files = {party: open_files(plan, party, own, None, None) for party, own in inputs.items()}
    with ExitStack() as paths:
        play_both(play)
    return learned_arrays(files[mage.EVALUATOR], {})["y"]


def test_without_a_fault_the_run_ends_well(monkeypatch):
    assert np.array_equal(run_with_a_fault(monkeypatch, Caller.WORKER, None), X & X >> 1)


slow = partial(pytest.param, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("spoilt", "fault", "complaint"),
    [
        (Caller.WORKER, stall, "from worker 0 to worker 1 is cut or stalled"),
        slow(Caller.WORKER, Path.cut_all, "link from worker 0|connection to worker 1"),
        slow(Caller.PEER, stall, "from worker . to the command is cut or stalled"),
        slow(Caller.PEER, Path.cut_all, "worker .: lost the connection"),
        slow(Caller.HOME, stall_towards_the_worker, "from the command to worker . is cut"),
    ],
)
def test_a_link_that_is_cut_or_stalled_ends_the_run(monkeypatch, spoilt, fault, complaint):
    with pytest.raises(Error, match=complaint):
        run_with_a_fault(monkeypatch, spoilt, fault)


def test_a_link_fails_only_if_its_reader_waits_for_bytes_that_were_sent():
    def watch():
        watching = Watch(1)
        for _ in range(20):
            watching.tick({0: Tally.of({1: sender}, {}), 1: Tally.of({}, {0: reader})})

    (one, lost), (other, unused) = socket.socketpair(), socket.socketpair()
    with one, lost, other, unused:
        sender, reader = Link(one, "it"), Link(other, "it")
        reading = threading.Thread(target=reader.receive, args=[1])
        reading.start()
        wait_until(lambda: reader.is_waiting)
        watch()
        sender.send(b"12")
        with pytest.raises(Error, match="cut or stalled"):
            watch()
        unused.send(b"1")
        reading.join()
        watch()
