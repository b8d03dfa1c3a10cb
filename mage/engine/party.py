"""One party's whole run: meet, compute, exchange outputs, and write them all or not at all."""

import os
import socket
import ssl
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from hushkit.common.console.progress import progress
from hushkit.common.crypto.ot import random_delta
from hushkit.common.errors import Error
from hushkit.common.host.files import replacing
from hushkit.common.net.address import Address
from hushkit.mage.engine.control import Control
from hushkit.mage.engine.crews import Crew, Effort, Files, ShowProgress, run_here
from hushkit.mage.engine.links import Credentials
from hushkit.mage.engine.rendezvous import Hello, Rendezvous
from hushkit.mage.engine.roles import Keys
from hushkit.mage.engine.teamwork import Team
from hushkit.mage.engine.worker import Job
from hushkit.mage.formats.output_files import write_outputs
from hushkit.mage.formats.plans import Plan
from hushkit.mage.formats.types import Declaration, Party

Destinations = Mapping[Path, Sequence[Declaration]]


@dataclass(frozen=True)
class Setting:
    """`place` is a listening socket, or the address of the other party's."""

    party: Party
    place: socket.socket | Address
    wait: float
    tls: ssl.SSLContext | None = None
    swap_folder: Path | None = None
    crew: Crew = run_here
    destinations: Destinations = field(default_factory=dict)
    show_progress: bool = False


class Report(NamedTuple):
    seconds: float
    """From meeting the other party until both have their outputs."""
    effort: Effort


@contextmanager
def showing_progress(plan: Plan, wanted: bool) -> Iterator[ShowProgress]:
    if not wanted:
        yield lambda _done: None
        return
    with progress(plan.name, plan.and_gates + plan._contents.header.garbled.input_bits) as show:
        yield show


@dataclass(frozen=True)
class Session:
    """A meeting with the other party, good for one run."""

    setting: Setting
    team: Team
    rendezvous: Rendezvous
    theirs: Hello
    credentials: Credentials | None
    control: Control

    def exchange(self, content: bytes) -> bytes:
        return self.control.exchange(content)

    def _job(self, plan: Plan) -> Job:
        setting, mine, theirs = self.setting, self.rendezvous.mine, self.theirs
        if setting.party is Party.GARBLER:
            keys = Keys(mine.gate_seed, mine.input_seed, random_delta())
        else:
            keys = Keys(theirs.gate_seed, theirs.input_seed)
        return Job(
            plan._contents,
            str(setting.swap_folder) if setting.swap_folder else None,
            setting.party,
            keys,
            self.credentials and replace(self.credentials, trusted=theirs.worker_certificate),
            listens=isinstance(setting.place, socket.socket),
        )

    def run(self, files: Files) -> Report:
        plan, setting, control = files.plan, self.setting, self.control
        started = time.perf_counter()
        control.take_share = files.outputs.add_their_share
        peers = self.rendezvous.worker_sockets(plan.workers, self.theirs)
        with showing_progress(plan, setting.show_progress) as show:
            effort = setting.crew(self._job(plan), files, self.team, peers, show)
        control.exchange_shares(files.outputs.shares_for(setting.party.other))
        files.outputs.check_complete()
        with drafted(files, setting.destinations):
            control.agree_to_commit()
        return Report(time.perf_counter() - started, effort)


@contextmanager
def connected(setting: Setting, purpose: str, team: Team) -> Iterator[Session]:
    """Both sides must name one `purpose`: a plan's fingerprint, or how to agree on a plan."""
    credentials = Credentials.fresh() if setting.tls else None
    mine = Hello.fresh(setting.party, purpose, credentials.certificate if credentials else b"")
    with ExitStack() as sockets, team:
        rendezvous = Rendezvous(setting.place, setting.tls, mine, sockets, team.check)
        link, theirs = rendezvous.meet(setting.wait)
        with Control(link, setting.party.other, team) as control:
            yield Session(setting, team, rendezvous, theirs, credentials, control)


def run_party(files: Files, setting: Setting, team: Team) -> Report:
    with connected(setting, files.plan.fingerprint, team) as session:
        return session.run(files)


@contextmanager
def drafted(files: Files, destinations: Destinations) -> Iterator[None]:
    """Write the outputs under temporary names; they take their own if the block succeeds."""
    with ExitStack() as drafts:
        for path, outputs in destinations.items():
            # Entered first, since closing a draft on a full disk fails again.
            drafts.enter_context(_naming_the_output(path))
            stream = drafts.enter_context(replacing(path, secret=True))
            write_outputs(stream, path.suffix, outputs, files.outputs.blocks)
            stream.flush()
            if path.is_file() or not path.exists():
                os.fsync(stream.fileno())
        yield


@contextmanager
def _naming_the_output(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"cannot write an output file: {error.strerror}"
        raise Error(message, hint=f"It was to be {path}.") from error
