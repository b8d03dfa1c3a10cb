"""Run all workers of a party, here as threads of this process."""

import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from hushkit.mage.engine.links import Link
from hushkit.mage.engine.spools import Inputs, Outputs
from hushkit.mage.engine.teamwork import Team
from hushkit.mage.engine.worker import Home, Job, Worker
from hushkit.mage.formats.plans import Plan

ShowProgress = Callable[[float], None]


@dataclass(frozen=True)
class Files:
    plan: Plan
    inputs: Inputs
    outputs: Outputs

    def read_plan(self, offset: int, size: int) -> bytes:
        return self.plan._read(offset, size)

    def read_input(self, index: int, first: int, count: int) -> bytes:
        return self.inputs.read(index, first, count)

    def write_output(self, index: int, first: int, rows: bytes) -> None:
        self.outputs.write(index, first, rows)


class Effort(NamedTuple):
    work_done: int
    seconds_stalled: float
    """The longest that any one worker waited for its swap file."""


class Crew(Protocol):
    def __call__(
        self,
        job: Job,
        home: Home,
        team: Team,
        peers: Sequence[socket.socket],
        show: ShowProgress,
        /,
    ) -> Effort:
        """Return once every worker has finished. A simulation has no `peers`."""


def run_here(
    job: Job, home: Home, team: Team, peers: Sequence[socket.socket], show: ShowProgress
) -> Effort:
    count = len(job.contents.header.workers)
    workers = [Worker(job, number, home, team, count) for number in range(count)]

    def deliver(source: int, to: int, labels: bytes) -> None:
        workers[to].mailbox.put(source, labels)

    def work_done() -> int:
        return sum(worker.work_done for worker in workers)

    running = []
    for number, worker in enumerate(workers):
        peer = Link(peers[number], f"the {job.party.other}") if job.party else None
        if peer:
            team.on_stop(peer.cut)
        running.append(team.start(partial(worker.run, peer, partial(deliver, number))))
    team.wait(running, lambda: show(work_done()))
    return Effort(work_done(), max(worker.seconds_stalled for worker in workers))
