"""How often sizes name the site that was visited, on a server with all the real sites."""

import math
import statistics
from functools import partial

import pytest

from hushkit import veil
from hushkit.veil.formats.layouts import padded_size
from hushkit.veil.server.padding import FIRST_LADDERS, LATER_LADDERS, on_ladder
from tests.benchmarks.veil.visits import VISITS, folder_of
from tests.veil.browsing import Server
from tests.veil.visiting import Visitor

CANDIDATES = [(kib << 10, steps) for kib in (8, 64, 128) for steps in (2, 1)]


def walk(url, host, paths):
    """For each page of a visit, the size of its response unpadded, and those of its files."""
    visitor, held, pages = Visitor(url), [], []
    for path in paths:
        header, size = visitor.page(host, path, held)
        held += [part["id"] for part in header["parts"]]
        pages.append((size, [part["size"] for part in header["parts"][1:]]))
    return pages


def share_named(sites, observe):
    """The watcher has made each visit himself, and names the site of the nearest one."""

    def distance(one, other):
        # She may have read fewer pages than he, so their number tells him nothing.
        return sum(abs(math.log(a / b)) for a, b in zip(one, other, strict=False))

    known = [[observe(his) for his, _ in site] for site in sites]

    def chance(number, seen):
        distances = [min(distance(seen, visit) for visit in site) for site in known]
        return (distances[number] == min(distances)) / distances.count(min(distances))

    return 100 * statistics.mean(
        statistics.mean(chance(number, observe(hers)) for _, hers in site)
        for number, site in enumerate(sites)
    )


def on_the_wire(ladders, visit):
    """`ladders` are those of the first page and of the later ones."""
    sizes = [size for size, _ in visit]
    return [on_ladder(s, *ladders[at > 0]) for at, s in enumerate(sizes)] if ladders else sizes


@pytest.mark.table
def test_a_nearest_size_classifier(bench, tmp_path):
    sites = []
    with Server(tmp_path, *(f"{name}.example" for name in VISITS)).running() as server:
        for name, paths in VISITS.items():
            host = f"{name}.example"
            site = veil.compile_site(folder_of(name, tmp_path), name=host)
            veil.publish(site, key=server.keys[host], server=server.url)
            turns = [paths[start:] + paths[:start] for start in range(len(paths))]
            sites.append([[walk(server.url, host, turn) for _ in range(2)] for turn in turns])
    chance = round(100 / len(sites))
    levels = {level: (first, LATER_LADDERS[level]) for level, first in FIRST_LADDERS.items()}
    others = {f"{c[0] >> 10}KiB.{c[1]}": (c, LATER_LADDERS["standard"]) for c in CANDIDATES}
    for label, ladders in ({"unpadded": None} | levels | others).items():
        observe = partial(on_the_wire, ladders)
        costs = [sum(observe(s[0][0])) / sum(on_the_wire(None, s[0][0])) for s in sites]
        bench.record(
            f"veil.sizes.{label}",
            share_named(sites, observe),
            "% named",
            chance=chance,
            first_page=round(share_named(sites, lambda visit, seen=observe: seen(visit)[:1])),
            median_cost=round(statistics.median(costs), 2),
        )

    def cached(visit):
        return [1 + sum(padded_size(size) for _, files in visit for size in files)]

    bench.record("veil.sizes.on_disk", share_named(sites, cached), "% named", chance=chance)
