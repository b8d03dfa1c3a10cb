"""Noise that drowns a result's own, after Li, Micciancio, Schultz and Sorrell (2022).

A result's own noise tells the server of the secret key, and the owner of the server's inputs. So
the owner floods each value that it decrypts, and the server each result that its inputs went into.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace
from numpy.typing import NDArray

from hushkit.common.crypto import prg
from hushkit.mage.ckks.packing import Reals
from hushkit.mage.formats.ckks_interface import Parameters, RealArray

_SECURITY_BITS = 40
_DEVIATIONS = 9
"""No sample of `_normal` reaches this, and a sum of many does with a chance under 2^-60."""
_DIGIT_BITS, _DIGIT_DEVIATION = 12, 4.0
_GRID = 64
_TINY = 1e-200
"""Only what is known to be zero has so little noise."""


def own_noise(array: RealArray) -> float:
    return array.error if array.noise is UNSET else array.noise


def _deviation(noise: float, count: int) -> float:
    return 2.0 ** (_SECURITY_BITS // 2) * math.sqrt(12 * count) * noise


def owners_deviation(array: RealArray, among: Sequence[RealArray]) -> float:
    return _deviation(own_noise(array), sum(each.size for each in among))


def flooded_error(noise: float, owners: float, servers: float, slots: int) -> float:
    """`owners` and `servers` are the deviations of the two floods."""
    return noise + _DEVIATIONS * (owners + servers * math.sqrt(slots))


def with_floods(
    outputs: Sequence[RealArray], parameters: Parameters, *, by_server: Collection[str] = ()
) -> tuple[RealArray, ...]:
    """The outputs with the errors that they have once flooded. The server floods those named."""
    ciphertexts, flooded = sum(each.ciphertexts(parameters.slots) for each in outputs), []
    for array in outputs:
        noise, flood = own_noise(array), array.flood or 0.0
        if array.name in by_server:
            # A bound on both parts of every slot bounds the coefficients' Euclidean norm.
            flood = _deviation(noise * math.sqrt(2), ciphertexts)
        error = flooded_error(noise, owners_deviation(array, outputs), flood, parameters.slots)
        flooded.append(replace(array, error=error, noise=noise, flood=flood))
    return tuple(flooded)


def _normal(seed: bytes, count: int) -> Reals:
    """By Box and Muller's method."""
    words = prg.expand(seed, 16 * count).view(np.uint64).reshape(2, count)
    radius, angle = ((words >> np.uint64(11)) + 1) / 2.0**53
    samples: Reals = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
    return samples


def flood_values(values: Reals, deviation: float, seed: bytes) -> Reals:
    """Rounded to a coarse grid, so that the floats' last digits hold nothing of the values."""
    if deviation < _TINY:
        return np.zeros_like(values)
    step = 2.0 ** math.floor(math.log2(deviation / _GRID))
    flooded: Reals = np.rint((values + deviation * _normal(seed, len(values))) / step) * step + 0.0
    return flooded


def integer_noise(deviation: float, count: int, seed: bytes) -> NDArray[Any]:
    """A float has too few digits, so each Gaussian fills the gaps of a coarser one."""
    gaps = max(0, math.floor(math.log2(max(1, deviation / _DIGIT_DEVIATION)) / _DIGIT_BITS))
    top, *digits = _normal(seed, (gaps + 1) * count).reshape(-1, count)
    noise: NDArray[Any] = np.rint(top * deviation / 2.0 ** (gaps * _DIGIT_BITS)).astype(np.int64)
    noise = noise.astype(object)
    for digit in digits:
        finer = np.rint(digit * _DIGIT_DEVIATION * 2**_DIGIT_BITS).astype(np.int64)
        noise = (noise << _DIGIT_BITS) + finer
    return noise
