"""What the flight tables hold."""

from typing import Literal

import msgspec

from hushkit.splinter.apps.tables import Source

Name = Literal["price", "arr_delay", "dep_delay", "air_time"]


class Measure(msgspec.Struct, frozen=True):
    """A column for which less is better. NAME_bin is its bar; the outer two are open-ended."""

    name: Name
    low: float
    step: float
    bins: int


class About(msgspec.Struct, frozen=True):
    source: Source
    routes: dict[str, list[str]]  # the destinations of each origin
    busiest: tuple[str, str]
    measures: list[Measure]
