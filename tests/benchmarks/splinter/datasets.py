"""Generated tables of the sizes in the paper's Figure 3-8, and providers that serve them."""

import os
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from hushkit.common.host.children import Child, hushkit_command
from hushkit.splinter.apps.routes.dimacs import read_dimacs
from tests.splinter.apps.roads import generated_town, write_dimacs
from tests.splinter.oracle import save

FLIGHT_ROWS = 6_100_000
FLIGHT_AVERAGE = "SELECT avg(price) FROM flights WHERE month = ? AND origin = ? AND dest = ?"
FLIGHT_CHEAPEST = (
    "SELECT flight_no FROM flights WHERE origin = ? AND dest = ? ORDER BY price LIMIT 10"
)


def flights(folder, rows=FLIGHT_ROWS, *, airport="INTEGER"):
    """5,000 routes and 12 months, in random order. The paper's airports are integers."""
    return save(
        folder,
        "flights",
        f"""SELECT (hash(i, 1) % 9000)::INT AS flight_no,
                   (hash(i, 2) % 5000 // 50)::{airport} AS origin,
                   (hash(i, 2) % 5000 % 50)::{airport} AS dest,
                   (hash(hash(i, 3)) % 12 + 1)::INT AS month,
                   (hash(hash(i, 4)) % 200)::INT - 20 AS delay,
                   (hash(hash(i, 5)) % 100000) / 100 + 30 AS price
            FROM range({rows}) t(i)""",
    )


def restaurants(folder):
    """225,000 places in 900 categories and 2,000 hexagons, both skewed; names up to 40 bytes."""
    skewed = "floor({} * (hash(hash(i, {})) % 1000000 / 1e6) ** 3)::INT"
    return save(
        folder,
        "restaurants",
        f"""SELECT left(sha256(i::VARCHAR), (8 + hash(i) % 33)::INT) AS restaurant,
                   (hash(hash(i, 1)) % 9 + 2) / 2 AS stars,
                   'category ' || {skewed.format(900, 2)} AS category,
                   {skewed.format(2000, 3)} AS hex2mi
            FROM range(225000) t(i)""",
    )


def distinct_keys(folder, count):
    scattered = f"(i * 7654321 % {count}) * 7919 AS id, (hash(i) % 100000)::INT AS amount"
    return save(folder, "keys", f"SELECT {scattered} FROM range({count}) t(i)")


@contextmanager
def watching_memory(pid):
    process, sizes, done = psutil.Process(pid), [], threading.Event()

    def watch():
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield sizes
    finally:
        done.set()
        watcher.join()


class Roads(NamedTuple):
    """A graph and its routing tables, with what `hushkit splinter app routes -o` took."""

    graph: Path
    nodes: int
    tables: list[Path]
    seconds: float
    usage: object
    note: str


def roads(folder, *, full):
    """HUSHKIT_ROADS names a DIMACS graph. Else one is generated, of New York's size if `full`."""
    if given := os.environ.get("HUSHKIT_ROADS"):
        path, kind = Path(given), Path(given).name
    else:
        side, kind = 514 if full else 160, "a generated grid with gaps"
        path = write_dimacs(folder / "town.gr", side**2, generated_town(side, 1, missing=0.3)[0])
    started = time.perf_counter()
    child = subprocess.Popen(hushkit_command("splinter", "app", "routes", path, "-o", folder))
    _, child.returncode, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - started
    assert child.returncode == 0
    nodes = read_dimacs(path).nodes
    note = f"The road graph is {kind}, with {nodes:,} nodes; the paper's has 264,346. "
    return Roads(path, nodes, sorted(folder.glob("*.parquet")), seconds, usage, note)


@contextmanager
def providers(paths, count, *flags):
    """Yield the children and their URLs."""
    command = hushkit_command("splinter", "serve", *paths, "--listen", "127.0.0.1:0", *flags)
    with ExitStack() as stack:
        children = [stack.enter_context(Child(command, name="provider")) for _ in range(count)]
        yield children, [child.wait_until_listening(None) for child in children]
