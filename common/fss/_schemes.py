"""Check and time any scheme for point functions, ours or a researcher's own."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from hushkit.common.errors import Error
from hushkit.common.fss._domain import within
from hushkit.common.fss._many_party import XorKey, xor_point
from hushkit.common.fss._two_party import Key, combine, point

Words = NDArray[np.uint64]
_TRIALS = 64


class Scheme(Protocol):
    """Point functions with 64-bit values, on domains of up to 64 bits."""

    def share(self, at: int, value: int, bits: int) -> Sequence[bytes]:
        """One serialised key for each party."""

    def evaluate(self, key: bytes, points: Words) -> Words:
        """That party's share at each point."""

    def combine(self, shares: Sequence[Words]) -> Words:
        """The function's values, from all parties' shares in the order of their keys."""


class _Tree:
    def share(self, at: int, value: int, bits: int) -> Sequence[bytes]:
        return [key.to_bytes() for key in point(at, value, bits=bits)]

    def evaluate(self, key: bytes, points: Words) -> Words:
        return Key(key).evaluate(points)

    def combine(self, shares: Sequence[Words]) -> Words:
        return combine(shares)


@dataclass(frozen=True)
class _Xor:
    parties: int

    def share(self, at: int, value: int, bits: int) -> Sequence[bytes]:
        return [key.to_bytes() for key in xor_point(at, value, bits=bits, parties=self.parties)]

    def evaluate(self, key: bytes, points: Words) -> Words:
        return XorKey(key).evaluate(points)

    def combine(self, shares: Sequence[Words]) -> Words:
        return np.asarray(np.bitwise_xor.reduce(shares))


SCHEMES: Mapping[str, Scheme] = MappingProxyType(
    {"tree": _Tree(), "xor3": _Xor(3), "xor4": _Xor(4)}
)


def check(scheme: Scheme, *, bits: Sequence[int] = (1, 2, 3, 4, 9, 16)) -> None:
    """Raise `hushkit.Error` if the scheme gives a wrong value, or plainly leaks its secrets.

    Passing is no proof of security.
    """
    cases = random.Random(0)
    for width in bits:
        last = (1 << within(width, "bits", 1, 64)) - 1
        secrets = [(0, 1), (last, (1 << 64) - 1), (cases.randint(0, last), 0)]
        secrets += [(cases.randint(0, last), cases.getrandbits(64)) for _ in range(5)]
        sizes = {_check_values(scheme, at, value, width, cases) for at, value in secrets}
        if len(sizes) > 1:
            raise Error(f"at {width} bits, the size of the keys depends on the secret")
    _check_key_bits(scheme, max(bits))


def _check_values(
    scheme: Scheme, at: int, value: int, bits: int, cases: random.Random
) -> tuple[int, ...]:
    # Neighbours in every bit catch an ignored bit; the point twice catches state between points.
    probes = [at, at, 0, (1 << bits) - 1, *(at ^ 1 << bit for bit in range(bits))]
    points = np.array(probes + [cases.getrandbits(bits) for _ in range(64)], np.uint64)
    keys = scheme.share(at, value, bits)
    values = scheme.combine([scheme.evaluate(key, points) for key in keys])
    if not np.array_equal(values, (points == np.uint64(at)) * np.uint64(value)):
        raise Error(f"wrong values for the {bits}-bit function that is {value} at {at}")
    return tuple(map(len, keys))


def _check_key_bits(scheme: Scheme, bits: int) -> None:
    """No bit of any party's key may be constant under one secret and otherwise under another."""
    secrets = [(0, 0), ((1 << bits) - 1, (1 << 64) - 1)]
    samples = [[scheme.share(at, value, bits) for _ in range(_TRIALS)] for at, value in secrets]
    for party in range(len(samples[0][0])):
        keys = np.array([[np.frombuffer(k[party], np.uint8) for k in trials] for trials in samples])
        if len(np.unique(keys[0], axis=0)) < _TRIALS:
            raise Error(f"party {party} got the same key twice")
        frequency = np.unpackbits(keys, axis=-1).mean(axis=1)
        # Chance alone opens such a gap at a given bit with probability below 2^-50.
        if np.abs(frequency[0] - frequency[1]).max() > 0.75:
            raise Error(f"a bit of party {party}'s key gives the secret away")


def benchmark(scheme: Scheme, *, bits: int = 20, points: int = 1 << 16) -> dict[str, float]:
    """Return the largest key's bytes, and the best of three rates of sharing and evaluating."""
    size = 1 << within(bits, "bits", 1, 64)
    probes = np.random.default_rng(0).integers(size, size=points, dtype=np.uint64)
    keys = scheme.share(size // 3, 1, bits)
    return {
        "key_bytes": max(map(len, keys)),
        "sharings_per_second": 1 / _best_seconds(lambda: scheme.share(size // 3, 1, bits)),
        "points_per_second": points / _best_seconds(lambda: scheme.evaluate(keys[0], probes)),
    }


def _best_seconds(action: Callable[[], object]) -> float:
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    return min(seconds)
