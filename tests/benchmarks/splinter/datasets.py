"""Generated tables of the sizes in the paper's Figure 3-8, and providers that serve them."""

from contextlib import ExitStack, contextmanager

from hushkit.common.host.children import Child, hushkit_command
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


@contextmanager
def providers(paths, count, *flags):
    """Yield the children and their URLs."""
    command = hushkit_command("splinter", "serve", *paths, "--listen", "127.0.0.1:0", *flags)
    with ExitStack() as stack:
        children = [stack.enter_context(Child(command, name="provider")) for _ in range(count)]
        yield children, [child.wait_until_listening(None) for child in children]
