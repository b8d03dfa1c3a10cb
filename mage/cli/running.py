"""`hushkit mage run` and `hushkit mage simulate`."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from hushkit.common.console.flags import Format, FormatFlag, ReadFlag, TlsCertFlag, TlsKeyFlag
from hushkit.common.console.messages import note
from hushkit.common.console.results import print_rows
from hushkit.common.console.sizes import format_size
from hushkit.common.errors import UsageError
from hushkit.common.tables import ReadOptions
from hushkit.mage.cli.planning import PlanArgument, named_values
from hushkit.mage.engine import running
from hushkit.mage.engine.crews import Files
from hushkit.mage.engine.party import Destinations, Report
from hushkit.mage.formats.output_files import as_table
from hushkit.mage.formats.plans import Plan, disclosures, load_plan, one_line
from hushkit.mage.formats.types import Party

InputFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        metavar="NAME=FILE",
        help="An input, from .npy, .npz or a table such as CSV; FILE:COLUMN picks one. Repeatable.",
    ),
]
OutputsFlag = Annotated[
    list[str] | None,
    typer.Option(
        "-o",
        "--output",
        metavar="[NAME=]FILE",
        help="Write all outputs, or one, to .npz, .npy or .csv. The rest are printed. Repeatable.",
    ),
]
ListenFlag = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Wait here for the other party; port 0 picks one."),
]
ConnectFlag = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Where the other party listens.")
]
PeerCertificateFlag = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The other party's certificate, in PEM.")
]
WaitFlag = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS",
        min=0,
        help="How long to wait for the other party: an hour listening, 30 s connecting.",
    ),
]
SwapFlag = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="A folder on a fast disk, for swap and temporary files."),
]


def _read_options(flags: list[str] | None) -> dict[str, object]:
    return msgspec.structs.asdict(ReadOptions.from_flags(flags)) if flags else {}


def _destinations(files: Files, flags: list[str] | None) -> Destinations:
    names = {each.name for each in files.plan.outputs}
    named = [flag for flag in flags or () if "=" in flag and "/" not in flag.partition("=")[0]]
    for_the_rest = [flag for flag in flags or () if flag not in named]
    if len(for_the_rest) > 1:
        raise UsageError("only one --output may go without a name", hint="Write NAME=FILE.")
    if for_the_rest and not files.outputs.learned:
        note(f"This party learns none of {', '.join(sorted(names))}, so no file will be written.")
    rest = {each.name: path for each in files.outputs.learned for path in for_the_rest}
    return running.destinations_of(files, rest | named_values("--output", named) or None)


def _print_the_rest(files: Files, destinations: Destinations, format: Format) -> None:
    rest = running.unwritten(files, destinations)
    together = len({each.shape for each in rest}) == 1 and len(rest[0].shape) < 2
    for index, group in enumerate([rest] if together else [[each] for each in rest]):
        if index:
            print()
        print_rows(*as_table(group, files.outputs.blocks), format)


def report_done(plan: Plan, report: Report) -> None:
    note(
        f"done in {report.seconds:.3f} s: {plan.and_gates:,} AND gates, "
        f"{format_size(plan.traffic_bytes)} of traffic, {plan.swap_outs:,} pages swapped out and "
        f"{plan.swap_ins:,} in, {report.effort.seconds_stalled:.3f} s waiting for the disk"
    )


def simulate(
    path: PlanArgument,
    inputs: InputFlag = None,
    outputs: OutputsFlag = None,
    format: FormatFlag = Format.TABLE,
    read: ReadFlag = None,
    swap_dir: SwapFlag = None,
) -> None:
    """Run a plan in the clear, on sample inputs for both parties."""
    sources = named_values("--input", inputs)
    files = running.open_files(load_plan(path), None, sources, _read_options(read), swap_dir)
    destinations = _destinations(files, outputs)
    running.run_in_clear(files, destinations, swap_dir, progress=True)
    _print_the_rest(files, destinations, format)


def run(
    path: PlanArgument,
    party: Annotated[Party, typer.Option(help="Which side of the program this is.")],
    listen: ListenFlag = None,
    connect: ConnectFlag = None,
    inputs: InputFlag = None,
    outputs: OutputsFlag = None,
    format: FormatFlag = Format.TABLE,
    tls_cert: TlsCertFlag = None,
    tls_key: TlsKeyFlag = None,
    tls_ca: PeerCertificateFlag = None,
    workers: Annotated[
        int | None, typer.Option(help="Workers on this machine; the plan must have as many.")
    ] = None,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run the workers on this party's own Dask cluster."),
    ] = None,
    read: ReadFlag = None,
    swap_dir: SwapFlag = None,
    wait: WaitFlag = None,
) -> None:
    """Run a plan with the other party. Beyond this machine, that needs TLS.

    Security is semi-honest: a party that departs from the protocol can learn more than the
    outputs. A plan could simply output your input, so plan it yourself, or read its source.
    """
    plan = load_plan(path)
    endpoint = running.Endpoint(listen, connect, (tls_cert, tls_key, tls_ca), wait)
    if workers not in (None, plan.workers):
        raise UsageError(
            f"the plan is for {plan.workers} worker(s), not {workers}",
            hint=f"Each worker has its own plan: pass --workers {workers} to `hushkit mage plan`.",
        )
    note("\n".join([f"{one_line(plan.name)}, as the {party}:", *disclosures(plan)]))
    sources = named_values("--input", inputs)
    files = running.open_files(plan, party, sources, _read_options(read), swap_dir)
    destinations = _destinations(files, outputs)
    report = running.run_with_peer(
        files, destinations, party, endpoint, cluster=cluster, swap_dir=swap_dir, progress=True
    )
    report_done(plan, report)
    _print_the_rest(files, destinations, format)
