"""What a simulation found."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hushkit.common.console import notebook
from hushkit.tcplp.simulator import plots
from hushkit.tcplp.simulator.plots import Sample
from hushkit.tcplp.simulator.settings import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1
_CYCLES = 3


def show_rate(rate: float) -> str:
    return f"{rate:.3g} b/s" if 0 < rate < 999.5 else f"{rate / 1000:.2f} kb/s"


def show_share(share: float) -> str:
    """A slow sensor's duty cycle is far below a hundredth of a per cent."""
    return f"{100 * share:.2g}%" if 0 < share < 0.001 else f"{share:.2%}"


@dataclass(frozen=True)
class NodeResult:
    """`goodput` and `reliability` are None for a node that is not a source."""

    name: str
    address: str
    role: str
    hops: int
    goodput: float | None
    reliability: float | None
    duty_cycle: float
    frames: int
    collisions: int
    link_drops: int
    queue_drops: int
    marks: int


@dataclass(frozen=True)
class Result:
    """Rates are bits a second, times are seconds, and shares are fractions. All are simulated."""

    goodput: float
    segment_loss: float
    duty_cycle: float
    reliability: float | None
    latency: float | None
    rtt: float | None
    overtime: float
    frame_loss: float
    retransmissions: int
    timeouts: int
    fast_retransmits: int
    predicted_goodput: float | None
    ceiling: float | None
    settings: Settings = field(repr=False)
    nodes: tuple[NodeResult, ...] = field(repr=False)
    latencies: tuple[float, ...] = field(repr=False)
    timeline: tuple[Sample, ...] = field(repr=False)

    @property
    def title(self) -> str:
        hops = sorted({node.hops for node in self.nodes if node.goodput is not None})
        far = f"{hops[0]} to {hops[-1]}" if len(hops) > 1 else str(hops[0])
        chosen = self.settings
        return (
            f"Simulated: {chosen.workload} over {chosen.transport}, {far} hop{'s' * (far != '1')}, "
            f"{chosen.seconds:g} s, seed {chosen.seed}"
        )

    @property
    def caution(self) -> str | None:
        """Why the figures may mislead, if they may."""
        chosen = self.settings
        if chosen.workload in ("sensor", "event") and self.overtime > 0.1 * chosen.seconds:
            return (
                f"the last data took {self.overtime:.0f} s more to arrive, so the run is too short "
                "to show whether the mesh keeps up; simulate ten times as long"
            )
        cycle = max(
            chosen.interval * chosen.batch * (chosen.workload == "sensor"),
            chosen.sleep_interval * (chosen.downlink and chosen.sleepy),
        )
        if chosen.seconds < _CYCLES * cycle:
            return (
                f"a leaf sends or wakes only every {cycle:g} s, so the run is too short to show "
                f"its goodput and duty cycle; simulate at least {_CYCLES * cycle:g} s"
            )
        return None

    def summary(self) -> list[tuple[str, str]]:
        """The figures that apply, as people read them."""
        rows: list[tuple[str, float | None, Callable[[float], str]]] = [
            ("goodput", self.goodput, show_rate),
            ("goodput by the model", self.predicted_goodput, show_rate),
            ("ceiling by the model", self.ceiling, show_rate),
            ("reliability", self.reliability, show_share),
            ("time to finish, after the end", self.overtime or None, "{:.1f} s".format),
            ("median latency", self.latency, "{:.3f} s".format),
            ("round trip", self.rtt, "{:.3f} s".format),
            ("segment loss", self.segment_loss, show_share),
            ("frame loss", self.frame_loss, show_share),
            ("retransmissions", self.retransmissions, "{:,}".format),
            ("radio duty cycle", self.duty_cycle, show_share),
        ]
        return [(name, show(value)) for name, value, show in rows if value is not None]

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, "simulated": True} | asdict(self)

    def plot(self, path: str | PathLike[str] | None = None) -> "Figure":
        """Draw the run over time, and save it if there is a path."""
        figure = plots.draw(self.title, self.timeline, self.settings.buffer)
        if path is not None:
            plots.save(figure, Path(path))
        return figure

    def _repr_html_(self) -> str:
        words = f"{self.title}: {self.caution}" if self.caution else self.title
        return notebook.block(notebook.paragraph(words), notebook.table([], self.summary()))
