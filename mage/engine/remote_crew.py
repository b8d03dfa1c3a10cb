"""Run a party's workers on its Dask cluster. This process keeps the files and the one port."""

import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from hushkit.common.errors import Error
from hushkit.common.net.cluster import Cluster, open_cluster
from hushkit.mage.engine.crews import Crew, Effort, ShowProgress
from hushkit.mage.engine.links import Credentials, Link, LostError
from hushkit.mage.engine.remote_worker import (
    Assignment,
    Caller,
    Failed,
    Membership,
    ReadInput,
    ReadPlan,
    Status,
    WriteOutput,
    launch,
)
from hushkit.mage.engine.teamwork import Team
from hushkit.mage.engine.worker import Home, Job

_RELAYED_AT_ONCE = 1 << 18


@contextmanager
def on_cluster(address: str) -> Iterator[Crew]:
    with open_cluster(address) as cluster, ExitStack() as sockets:
        yield partial(_run, cluster, cluster.workers(), sockets)


def _run(
    cluster: Cluster,
    hosts: Sequence[str],
    sockets: ExitStack,
    job: Job,
    home: Home,
    team: Team,
    peers: Sequence[socket.socket],
    show: ShowProgress,
) -> Effort:
    membership, count = Membership(os.urandom(16), Credentials.fresh()), len(peers)
    addresses = [cluster.call(hosts[k % len(hosts)], launch, membership) for k in range(count)]
    statuses = [Status(0, 0.0, False)] * count
    for number, (address, peer) in enumerate(zip(addresses, peers, strict=True)):
        link = membership.dial(address, Caller.HOME, number, f"worker {number}")
        near = membership.dial(address, Caller.PEER, number, f"worker {number}")
        far = Link(peer, "the other party")
        for each in (link, near, far):
            sockets.enter_context(each.socket)
            team.on_stop(each.cut)
        for source, sink in ((near, far), (far, near)):
            source.socket.settimeout(None)
            team.start(partial(_relay, source, sink))
        link.send_message(Assignment(job, number, addresses, -(-count // len(hosts))))
        team.start(partial(_serve, link, home, team, statuses, number))

    def work_done() -> int:
        return sum(status.work_done for status in statuses)

    team.wait_for(lambda: all(status.finished for status in statuses), lambda: show(work_done()))
    return Effort(work_done(), max(status.seconds_stalled for status in statuses))


def _relay(source: Link, sink: Link) -> None:
    buffer = memoryview(bytearray(_RELAYED_AT_ONCE))
    with suppress(LostError):
        while True:
            sink.send(buffer[: source.recv_into(buffer)])
    sink.end_sending()


def _serve(link: Link, home: Home, team: Team, statuses: list[Status], number: int) -> None:
    while not statuses[number].finished:
        match link.receive_message(ReadPlan | ReadInput | WriteOutput | Status | Failed):
            case ReadPlan(offset, size):
                link.send_message(home.read_plan(offset, size))
            case ReadInput(index, first, count):
                link.send_message(home.read_input(index, first, count))
            case WriteOutput(index, first, rows):
                home.write_output(index, first, rows)
            case Status() as status:
                with team.changed:
                    statuses[number] = status
                    team.changed.notify_all()
            case Failed(message, hint, lost_a_link):
                raise (LostError if lost_a_link else Error)(
                    f"worker {number}: {message}", hint=hint
                )
    # It goes on sending signs of life until we hang up.
    with suppress(LostError):
        while True:
            link.receive_message(Status | Failed)
