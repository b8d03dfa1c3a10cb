"""Notice a link within a cluster that is cut or stalled.

Silence proves nothing, since a worker may compute for long. A link has failed if one end waits for
bytes that the other has sent, and none come.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

from hushkit.common.errors import Error
from hushkit.mage.runtime.links import Link
from hushkit.mage.runtime.tasks import TICK_SECONDS

# An end is named by its worker's number. Those at home have these, for calls and for the traffic
# with the other party.
HOME, RELAY = -1, -2


class Tally(NamedTuple):
    """Of one end's links, by the name of the far end."""

    sent: dict[int, int]
    received: dict[int, int]
    """Only where this end waits for more."""

    @classmethod
    def of(cls, outgoing: Mapping[int, Link], incoming: Mapping[int, Link]) -> Self:
        """Other threads may be adding links."""
        return cls(
            {end: link.bytes_moved[0] for end, link in dict(outgoing).items()},
            {end: link.bytes_moved[1] for end, link in dict(incoming).items() if link.is_waiting},
        )


class Watch:
    """It counts ticks and not time, so that suspending the command fails no link."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._ticks: dict[tuple[int, int, int], int] = {}
        self._last: Mapping[int, Tally] = {}

    def tick(self, tallies: Mapping[int, Tally]) -> None:
        """An end that has reported no new tally may have stopped waiting, so it does not count."""
        starved = [
            (source, target, received)
            for target, tally in tallies.items()
            for source, received in tally.received.items()
            if tallies[source].sent.get(target, 0) > received
        ]
        fresh = {end for end, tally in tallies.items() if tally is not self._last.get(end)}
        self._ticks = {each: self._ticks.get(each, 0) + (each[1] in fresh) for each in starved}
        self._last = tallies
        for (source, target, _), ticks in self._ticks.items():
            if ticks * TICK_SECONDS > self._seconds:
                raise Error(
                    f"the link from {_name(source)} to {_name(target)} is cut or stalled: "
                    f"nothing came through for {self._seconds:g} s",
                    hint="Check the network between the cluster's machines, and run again.",
                )


def _name(end: int) -> str:
    return "the command" if end in (HOME, RELAY) else f"worker {end}"
