"""What the restaurant tables hold. A place has a row for each of its categories, and for `ANY`."""

import msgspec

from hushkit.splinter.apps.backdrop import Layer
from hushkit.splinter.apps.tables import Source

ANY = ""
# The column hexN holds the H3 cell of resolution N that a place is in.
RESOLUTIONS = (10, 9, 8, 7, 6)


class About(msgspec.Struct, frozen=True):
    source: Source
    categories: list[str]  # the most common first
    rated: bool
    centre: tuple[float, float]  # the latitude and longitude of the busiest area
    backdrop: list[Layer]
