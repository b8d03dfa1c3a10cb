"""`simulate` and `topology`."""

from dataclasses import astuple, fields
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

import typer

from hushkit.common.console.flags import Format, FormatFlag, OutputFlag
from hushkit.common.console.messages import warn
from hushkit.common.console.progress import progress
from hushkit.common.console.results import destination, print_json, print_rows
from hushkit.common.errors import UsageError
from hushkit.tcplp.cli import flags
from hushkit.tcplp.cli.flags import mesh_option
from hushkit.tcplp.simulator import simulation
from hushkit.tcplp.simulator.plots import format_of
from hushkit.tcplp.simulator.results import NodeResult, Result, show_rate, show_share
from hushkit.tcplp.simulator.settings import TRANSPORTS, WORKLOADS


def _work_option(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="The workload")


def simulate(
    hops: flags.Hops = None,
    topology: flags.TopologyFile = None,
    workload: Annotated[
        str, typer.Option(metavar="|".join(WORKLOADS), help="What the sources do.")
    ] = "bulk",
    seconds: Annotated[float, typer.Option(metavar="S", help="Simulated time.")] = 60,
    seed: flags.Seed = 1,
    pcap: flags.Pcap = None,
    pcap_all: flags.PcapAll = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the run: .png, .svg or .pdf.")
    ] = None,
    format: FormatFlag = Format.TABLE,
    output: OutputFlag = None,
    transport: Annotated[
        str, _work_option(metavar="NAME", help=f"One of {', '.join(TRANSPORTS)}.")
    ] = "tcp",
    sensors: Annotated[
        int | None, _work_option(metavar="N", help="Leaves at the end of --hops; 1, or 4 in event.")
    ] = None,
    downlink: Annotated[bool, _work_option("--downlink", help="bulk: send to the nodes.")] = False,
    size: Annotated[
        int | None, _work_option(metavar="BYTES", help="Of a reading or a page; 82.")
    ] = None,
    interval: Annotated[
        float | None, _work_option(metavar="S", help="Between readings, 1; or requests, 2.")
    ] = None,
    batch: Annotated[
        int | None, _work_option(metavar="N", help="sensor: readings sent together; 64.")
    ] = None,
    rate: Annotated[
        float | None, _work_option(metavar="BITS", help="event: offered by each, a second; 4000.")
    ] = None,
    frames: flags.Frames = None,
    window: flags.Window = None,
    retry_delay: flags.RetryDelay = 0.04,
    link_retries: Annotated[int | None, mesh_option(metavar="N", help="For a frame; 7.")] = None,
    queue: Annotated[int | None, mesh_option(metavar="N", help="Packets at a relay; 8.")] = None,
    red: Annotated[
        bool | None, mesh_option("--red/--no-red", help="RED with ECN; on with several sources.")
    ] = None,
    loss: flags.Loss = None,
    noise: flags.Noise = None,
    sleepy: flags.Sleepy = None,
    sleep_interval: flags.SleepInterval = None,
    adaptive: Annotated[bool, mesh_option(help="Poll faster while a packet is due.")] = True,
    priority: Annotated[bool, mesh_option(help="Serve a listening leaf between retries.")] = True,
    deaf_listening: Annotated[
        bool,
        mesh_option("--deaf-listening", help="Use the radio's own CSMA, which does not listen."),
    ] = False,
) -> None:
    """Run a workload over a simulated IEEE 802.15.4 mesh."""
    options = dict(locals())
    for shown in ("plot", "format", "output"):
        del options[shown]
    flags.check_paths(topology, pcap, plot, output)
    if plot:
        format_of(plot)
    with progress("Simulating", seconds) as report:
        result = simulation.simulate(**options, on_progress=report)
    if plot:
        result.plot(plot)
    _print(result, format, output)
    if result.caution:
        warn(result.caution)


def _print(result: Result, format: Format, output: Path | None) -> None:
    if format is Format.JSON:
        print_json(result.to_dict(), output)
    elif format is Format.CSV:
        columns = [*(field.name for field in fields(NodeResult)), "simulated"]
        print_rows(columns, [(*astuple(node), True) for node in result.nodes], format, output)
    else:
        rows = result.summary()
        sources = [node for node in result.nodes if node.goodput is not None]
        if len(sources) > 1:
            rows += [(f"{node.name} ({node.hops} hops)", _describe(node)) for node in sources]
        print_rows([result.title, ""], rows, format, output)


def _describe(node: NodeResult) -> str:
    delivered = "" if node.reliability is None else f", {node.reliability:.2%} delivered"
    return f"{show_rate(node.goodput or 0)}, radio on {show_share(node.duty_cycle)}{delivered}"


def topology(output: OutputFlag = None) -> None:
    """Print the topology of an office floor, to start your own from."""
    if output and output.is_file():
        raise UsageError(f"{output} exists already", hint="Choose another name, or remove it.")
    with destination(output) as stream:
        stream.write((resources.files("hushkit.tcplp.simulator") / "office.toml").read_text())
