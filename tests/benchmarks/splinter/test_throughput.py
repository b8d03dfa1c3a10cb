"""The paper's Figure 3-14: function shares evaluated on one core."""

from functools import partial

import numpy as np
import pytest

from hushkit.common import fss

POINTS = 1 << 18
EXPANDED = 1 << 20


@pytest.mark.figure("splinter-3-14")
def test_throughput(bench):
    figure = bench.figure(
        "splinter-3-14",
        "Throughput of function secret sharing on one core",
        method=f"One key with 64-bit outputs, at {POINTS:,} random points or up to {EXPANDED:,} "
        "consecutive ones, through the public API; five repeats.",
        differs="All schemes use AES as their generator, so the paper's comparison of two "
        "generators is not made. Providers mostly evaluate consecutive points; the paper's "
        "evaluate scattered ones. The three-party scheme stops at 32 bits.",
    )
    rates = figure.panel("input bits", "evaluations a second", kind="line", log_y=True)
    sharing = figure.panel("input bits", "time to make the keys, ms", kind="line", log_y=True)
    rates.quote("two-party point, scattered", 24, 700_000, source="§3.8.5")
    sharing.quote("two-party point", 24, "less than 1", source="§3.8.5")
    schemes = {
        "two-party point": fss.point,
        "two-party comparison": fss.less_than,
        "three-party XOR": partial(fss.xor_point, parties=3),
    }
    for bits in (8, 12, 16, 20, 24, 28, 32, 48, 64):
        points = np.random.default_rng(bits).integers(1 << bits, size=POINTS, dtype=np.uint64)
        count = min(EXPANDED, 1 << bits)
        for name, scheme in schemes.items():
            many = "XOR" in name
            if many and bits > (32 if bench.full else 24):
                continue
            share = partial(scheme, 5, bits=bits)
            sharing.add(name, bits, [1000 * s for s in bench.time(share).seconds])
            key = share()[0]
            ways = {"consecutive": (count, partial(key.expand, count))}
            if bits <= 24 or not many:
                ways["scattered"] = (POINTS, partial(key.evaluate, points))
            for way, (items, run) in ways.items():
                rates.add(f"{name}, {way}", bits, [items / s for s in bench.time(run).seconds])
