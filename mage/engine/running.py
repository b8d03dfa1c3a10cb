"""The three ways to run a plan: as one party, as both on this machine, and in the clear."""

import os
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hushkit.common.console.messages import note
from hushkit.common.errors import PeerError, UsageError
from hushkit.common.host.children import READY_PREFIX
from hushkit.common.net.address import Address, bound_address, is_loopback, open_listener
from hushkit.common.net.tls import mutual_context
from hushkit.mage.engine.crews import Crew, Files, run_here
from hushkit.mage.engine.party import (
    Destinations,
    Report,
    Setting,
    drafted,
    run_party,
    showing_progress,
)
from hushkit.mage.engine.spools import Inputs, Outputs
from hushkit.mage.engine.teamwork import CancelledError, Team
from hushkit.mage.engine.worker import Job
from hushkit.mage.formats.display import Results
from hushkit.mage.formats.output_files import check_destination, check_distinct
from hushkit.mage.formats.plans import Plan, StrPath
from hushkit.mage.formats.types import Declaration, Party, as_party
from hushkit.mage.formats.values import numpy_type

OutputFiles = StrPath | Mapping[str, StrPath] | None
LISTEN_SECONDS = 3600.0
CONNECT_SECONDS = 30.0
_IDENTITY_HINT = "Make an identity with `hushkit mage identity`, and swap certificates."


def open_files(
    plan: Plan,
    party: Party | None,
    inputs: Mapping[str, object],
    read: Mapping[str, object] | None,
    swap_dir: StrPath | None,
) -> Files:
    _check_call(plan, inputs)
    folder = _path(swap_dir)
    return Files(
        plan, Inputs(plan, party, inputs, read or {}, folder), Outputs(plan, party, folder)
    )


def _check_call(plan: object, inputs: object) -> None:
    if not isinstance(plan, Plan):
        raise UsageError(f"{plan!r} is not a plan", hint="Use mage.plan or mage.load_plan.")
    if not hasattr(inputs, "keys"):
        raise UsageError("the inputs must be a mapping from their names to arrays or files")


def _path(given: StrPath | None) -> Path | None:
    return None if given is None else Path(given)


def destinations_of(files: Files, output: OutputFiles) -> Destinations:
    learned = {each.name: each for each in files.outputs.learned}
    if output is not None and not learned:
        raise UsageError("this party learns no output, so there is nothing to write")
    if isinstance(output, str | os.PathLike):
        output = dict.fromkeys(learned, output)
    destinations: dict[Path, list[Declaration]] = {}
    for name, path in (output or {}).items():
        if name not in learned:
            raise UsageError(
                f"{name!r} is not an output that this party learns",
                hint=f"It learns: {', '.join(learned):.200}.",
            )
        destinations.setdefault(Path(path).absolute(), []).append(learned[name])
    for path, outputs in destinations.items():
        check_destination(path, outputs)
        check_distinct(path, *files.inputs.paths)
    return destinations


def unwritten(files: Files, destinations: Destinations) -> list[Declaration]:
    written = {each.name for outputs in destinations.values() for each in outputs}
    return [each for each in files.outputs.learned if each.name not in written]


def learned_arrays(files: Files, destinations: Destinations) -> dict[str, Any]:
    arrays = Results()
    for declared in unwritten(files, destinations):
        blocks = [np.empty(0, numpy_type(declared.dtype)), *files.outputs.blocks(declared)]
        arrays[declared.name] = np.concatenate(blocks).reshape(declared.shape)[()]
    return arrays


def run_in_clear(
    files: Files, destinations: Destinations, swap_dir: StrPath | None, progress: bool
) -> None:
    job = Job(files.plan._contents, None if swap_dir is None else os.fspath(swap_dir))
    with Team() as team, showing_progress(files.plan, progress) as show:
        run_here(job, files, team, (), show)
    with drafted(files, destinations):
        pass


def simulate(
    plan: Plan,
    inputs: Mapping[str, object],
    *,
    output: OutputFiles = None,
    read: Mapping[str, object] | None = None,
    swap_dir: StrPath | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Run the plan in the clear, swaps included, on both parties' inputs."""
    files = open_files(plan, None, inputs, read, swap_dir)
    destinations = destinations_of(files, output)
    run_in_clear(files, destinations, swap_dir, progress)
    return learned_arrays(files, destinations)


def run_local(
    plan: Plan,
    inputs: Mapping[str, object],
    *,
    read: Mapping[str, object] | None = None,
    swap_dir: StrPath | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Run both parties in this process, over loopback, and return what either learns."""
    _check_call(plan, inputs)
    evaluators = {each.name for each in plan.inputs if Party.EVALUATOR in each.parties}
    given: dict[Party, dict[str, object]] = {party: {} for party in Party}
    for name in inputs:
        given[Party.EVALUATOR if name in evaluators else Party.GARBLER][name] = inputs[name]
    files = {party: open_files(plan, party, given[party], read, swap_dir) for party in Party}
    teams, failures = {party: Team() for party in Party}, []

    def play(setting: Setting) -> None:
        try:
            run_party(files[setting.party], setting, teams[setting.party])
        except Exception as error:
            failures.append(error)

    with open_listener(Address("127.0.0.1", 0), encrypted=False) as listener, Team() as both:
        setting = partial(Setting, wait=CONNECT_SECONDS, swap_folder=_path(swap_dir))
        for team in teams.values():
            both.on_stop(partial(team.fail, CancelledError()))
        garbling = setting(Party.GARBLER, listener, show_progress=progress)
        evaluating = setting(Party.EVALUATOR, bound_address(listener))
        both.wait([both.start(partial(play, each)) for each in (garbling, evaluating)])
    if failures:
        raise min(failures, key=lambda error: isinstance(error, PeerError))
    learned = learned_arrays(files[Party.GARBLER], {}) | learned_arrays(files[Party.EVALUATOR], {})
    return Results({each.name: learned[each.name] for each in plan.outputs})


def _tls(
    certificate: StrPath | None, key: StrPath | None, peer: StrPath | None, *, server: bool
) -> ssl.SSLContext | None:
    if certificate is None and key is None and peer is None:
        return None
    if certificate is None or key is None or peer is None:
        raise UsageError("--tls-cert, --tls-key and --tls-ca go together", hint=_IDENTITY_HINT)
    return mutual_context(Path(certificate), Path(key), Path(peer), server=server)


class Endpoint:
    """Where and how to meet the other party. Making one checks the flags, and opens nothing."""

    def __init__(
        self,
        listen: str | None,
        connect: str | None,
        tls_files: tuple[StrPath | None, StrPath | None, StrPath | None],
        wait: float | None,
    ) -> None:
        if (listen is None) == (connect is None):
            raise UsageError("pass one of --listen and --connect")
        self._listens = listen is not None
        self._address = address = Address.parse(listen or connect or "")
        self.tls = _tls(*tls_files, server=self._listens)
        if self.tls is None and not is_loopback(address.host):
            raise UsageError(
                f"{address} is beyond this machine, so it needs TLS", hint=_IDENTITY_HINT
            )
        usual = LISTEN_SECONDS if self._listens else CONNECT_SECONDS
        self.wait = usual if wait is None else wait

    @contextmanager
    def opened(self) -> Iterator[socket.socket | Address]:
        if not self._listens:
            yield self._address
            return
        with open_listener(self._address, encrypted=self.tls is not None) as listener:
            note(f"{READY_PREFIX}{bound_address(listener)}")
            yield listener


def run_with_peer(
    files: Files,
    destinations: Destinations,
    party: Party,
    endpoint: Endpoint,
    *,
    cluster: str | None,
    swap_dir: StrPath | None,
    progress: bool,
) -> Report:
    with ExitStack() as stack:
        crew: Crew = run_here
        if cluster is not None:
            from hushkit.mage.engine.remote_crew import on_cluster

            crew = stack.enter_context(on_cluster(cluster))
        place, folder = stack.enter_context(endpoint.opened()), _path(swap_dir)
        setting = Setting(
            party, place, endpoint.wait, endpoint.tls, folder, crew, destinations, progress
        )
        return run_party(files, setting, Team())


def run(
    plan: Plan,
    inputs: Mapping[str, object],
    *,
    party: Party,
    listen: str | None = None,
    connect: str | None = None,
    tls_cert: StrPath | None = None,
    tls_key: StrPath | None = None,
    tls_ca: StrPath | None = None,
    output: OutputFiles = None,
    read: Mapping[str, object] | None = None,
    cluster: str | None = None,
    swap_dir: StrPath | None = None,
    wait: float | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Run as one party, on its own inputs. Return what it learns, less what `output` writes.

    Security is semi-honest: a party that departs from the protocol can learn more than the
    outputs. Read a plan that came from the other side first, with `print(plan)`.
    """
    party = as_party(party)
    endpoint = Endpoint(listen, connect, (tls_cert, tls_key, tls_ca), wait)
    files = open_files(plan, party, inputs, read, swap_dir)
    destinations = destinations_of(files, output)
    run_with_peer(
        files, destinations, party, endpoint, cluster=cluster, swap_dir=swap_dir, progress=progress
    )
    return learned_arrays(files, destinations)
