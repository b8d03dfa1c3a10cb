"""The five CKKS workloads of the MAGE paper, for any size and number of workers.

As in the paper, each number is a vector of `lanes`, so that many problems are solved at once; and
each holds its whole input and then its whole result, as a step within a larger computation would.
With `hold=False`, values are read and computed only as they are needed. Inputs lie within ±1.
"""

import itertools

from hushkit.mage import ckks
from hushkit.mage.ckks import EncryptedArray

LANES = 4096


def _held(array: EncryptedArray, hold: bool) -> EncryptedArray:
    return array.persist() if hold else array


def _input(name: str, shape: tuple[int, ...], hold: bool) -> EncryptedArray:
    return _held(ckks.input(name, shape, bound=1), hold)


@ckks.program
def rsum(n: int, lanes: int = LANES, hold: bool = True) -> None:
    """The sum of `n` numbers."""
    ckks.output("sum", _input("x", (n, lanes), hold).sum(axis=0))


@ckks.program
def rstats(n: int, lanes: int = LANES, hold: bool = True) -> None:
    """The mean and variance of `n` numbers, in one pass."""
    first, *rest = _input("x", (n, lanes), hold)
    total, squares = first, first * first
    for row in rest:
        total, squares = total + row, squares + row * row
    mean = total / n
    ckks.output("mean", mean)
    ckks.output("variance", squares / n - mean * mean)


@ckks.program
def rmvmul(n: int, lanes: int = LANES, hold: bool = True) -> None:
    """Multiply an `n` by `n` matrix with a vector."""
    matrix, vector = _input("matrix", (n, n, lanes), hold), _input("vector", (n, lanes), hold)
    ckks.output("product", _held((matrix * vector).sum(axis=1), hold))


@ckks.program
def n_rmatmul(n: int, lanes: int = LANES, hold: bool = True) -> None:
    """Multiply two `n` by `n` matrices, one element of the product after another."""
    a, b = _input("a", (n, n, lanes), hold), _input("b", (n, n, lanes), hold)
    ckks.output("product", _held((a[:, :, None] * b).sum(axis=1), hold))


@ckks.program
def t_rmatmul(n: int, tile: int = 8, lanes: int = LANES, hold: bool = True) -> None:
    """Multiply two `n` by `n` matrices in square tiles, of which three should fit in memory."""
    a, b = ([list(row) for row in _input(name, (n, n, lanes), hold)] for name in "ab")
    tiles = [range(start, min(start + tile, n)) for start in range(0, n, tile)]
    sums: dict[tuple[int, int], EncryptedArray] = {}
    for rows, columns, inner in itertools.product(tiles, repeat=3):
        for i, j, k in itertools.product(rows, columns, inner):
            sums[i, j] = sums[i, j] + a[i][k] * b[k][j] if k else a[i][k] * b[k][j]
    product = ckks.stack(ckks.stack(sums[i, j] for j in range(n)) for i in range(n))
    ckks.output("product", _held(product, hold))
