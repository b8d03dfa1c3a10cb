"""`bridge`."""

import asyncio
import os
import signal
from typing import Annotated, Any

import typer

from hushkit.common.console.messages import counted, note
from hushkit.tcplp.cli import flags
from hushkit.tcplp.local import local


def bridge(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", show_default=False)],
    hops: flags.Hops = None,
    topology: flags.TopologyFile = None,
    seed: flags.Seed = 1,
    pcap: flags.Pcap = None,
    pcap_all: flags.PcapAll = False,
    frames: flags.Frames = None,
    window: flags.Window = None,
    retry_delay: flags.RetryDelay = 0.04,
    loss: flags.Loss = None,
    noise: flags.Noise = None,
    sleepy: flags.Sleepy = None,
    sleep_interval: flags.SleepInterval = None,
) -> None:
    """Run a Linux program where a simulated mesh is its only network. It needs no root.

    With --hops N the furthest node is fd00::(N+1), which $TCPLP_NODE also holds.

    Each node serves a page on port 80, an echo on port 7 and a sink on port 9.
    """
    options = dict(locals())
    flags.check_paths(topology, pcap)
    status = asyncio.run(_run(options.pop("command"), options))
    raise typer.Exit(status if status >= 0 else 128 - status)


async def _run(command: list[str], options: dict[str, Any]) -> int:
    from hushkit.tcplp.bridge.services import start_services

    async with local(**options) as mesh:
        await start_services(mesh)
        for name, host in mesh.nodes.items():
            away = counted(mesh.topology.hops(name), "simulated hop")
            note(f"{name}, {away} away: http://[{host.address}]/")
        loop = asyncio.get_running_loop()
        ended: asyncio.Task[int]
        # The terminal sends Ctrl-C to the program too, which decides what it means.
        loop.add_signal_handler(signal.SIGINT, lambda: None)
        # Before the program starts, or an early signal would leave its children running.
        loop.add_signal_handler(signal.SIGTERM, lambda: ended.cancel())
        guest = mesh.start(command, env=os.environ | {"TCPLP_NODE": mesh.sensor.address})
        ended = asyncio.create_task(guest.wait())
        await asyncio.wait([ended])
        return -signal.SIGTERM if ended.cancelled() else ended.result()
