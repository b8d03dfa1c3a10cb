"""Where a vector lies in the slots of ciphertexts, and the literals that describe a plaintext.

A vector is padded with zeros to a power of two, its period, and repeated to fill the slots. So a
scalar fills every slot and broadcasts for free, and rotating the slots rotates each period. A
vector longer than the slots is cut into chunks, the last of them padded.
"""

import struct

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]

ENCODING = struct.Struct("<dI")
"""A scale and a period. Then come a constant's values, or the `STRETCH` of a plain input."""
STRETCH = struct.Struct("<qI")
"""The distance between elements, and their number."""


def period_of(length: int, slots: int) -> int:
    return min(1 << (length - 1).bit_length(), slots)


def chunk_lengths(length: int, slots: int) -> list[int]:
    return [min(slots, length - start) for start in range(0, length, slots)]


def fill_slots(values: Reals, period: int, slots: int) -> Reals:
    filled = np.zeros((slots // period, period))
    filled[:, : len(values)] = values
    return filled.ravel()
