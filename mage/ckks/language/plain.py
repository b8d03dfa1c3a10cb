"""Operands in the clear: constants of the program, and the server's own inputs."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hushkit.common.errors import UsageError
from hushkit.mage.ckks.language.graph import Graph, Plaintext, constant
from hushkit.mage.ckks.packing import STRETCH
from hushkit.mage.ckks.values import as_reals
from hushkit.native.ckks.machine import Op

Shape = tuple[int, ...]
Key = list[int | slice | None]


def full_key(key: Any, shape: Shape) -> Key:
    """An entry for each axis, and None for each new one. Integers are checked and not negative."""
    parts = list(key) if isinstance(key, tuple) else [key]
    if not any(part is ... for part in parts):
        parts.append(...)
    spare = len(shape) - sum(part is not None and part is not ... for part in parts)
    if spare < 0:
        raise UsageError(f"too many indices for an array of shape {shape}")
    at = next(index for index, part in enumerate(parts) if part is ...)
    parts[at : at + 1] = [slice(None)] * spare
    lengths = iter(shape)
    return [part if part is None else _checked(part, next(lengths, 0)) for part in parts]


def _checked(part: Any, length: int) -> int | slice:
    try:
        if isinstance(part, bool):
            raise TypeError
        chosen = range(length)[part if isinstance(part, slice) else operator.index(part)]
    except (TypeError, ValueError):
        raise UsageError("an index must be a public integer, a slice, ... or None") from None
    except IndexError:
        raise UsageError(f"index {part} is outside an axis of length {length}") from None
    if isinstance(chosen, int):
        return chosen
    if not chosen:
        raise UsageError("that slice is empty")
    assert isinstance(part, slice)
    return part


class Constant:
    def __init__(self, values: object) -> None:
        try:
            self.values = as_reals(values)
        except UsageError as error:
            # Raised anew from the language, whose errors are traced to the user's line.
            raise UsageError(error.message) from None
        self.shape: Shape = self.values.shape
        if isinstance(values, str | bytes) or not np.isfinite(self.values).all():
            raise UsageError(f"a constant must hold finite real numbers, not {values!r:.60}")

    def _stretch(self, shape: Shape, index: Shape, count: int, period: int) -> Plaintext:
        """`count` elements along the last axis from `index`, once broadcast to `shape`."""
        rest = np.broadcast_to(self.values, shape or (1,))[index[:-1]]
        return constant(rest[index[-1] if index else 0 :][:count], period)


@dataclass(frozen=True, eq=False, repr=False)
class PlainArray:
    """An input that the server holds in the clear, to index and combine with encrypted arrays."""

    shape: Shape
    _graph: Graph
    _number: int
    _bound: float
    _first: int
    _strides: Shape

    __array_ufunc__ = None

    def __getitem__(self, key: Any) -> Self:
        first, shape, strides = self._first, [], []
        axes = zip(self.shape, self._strides, strict=True)
        for part in full_key(key, self.shape):
            length, stride = (1, 0) if part is None else next(axes)
            if isinstance(part, int):
                first += part * stride
                continue
            chosen = range(length)[part or slice(None)]
            first += chosen.start * stride
            shape.append(len(chosen))
            strides.append(chosen.step * stride)
        return replace(self, shape=tuple(shape), _first=first, _strides=tuple(strides))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        raise UsageError("the server's inputs are not known while a program is planned")

    def __array__(self, *_arguments: object, **_options: object) -> Any:
        raise UsageError("the server's inputs are not known while a program is planned")

    def _defer(self, other: object = None) -> Any:
        if hasattr(other, "_cells"):
            return NotImplemented
        raise UsageError(
            "arithmetic on the server's inputs needs an encrypted operand",
            hint="Regroup it, or work it out with numpy and give the result as the input.",
        )

    __add__ = __sub__ = __mul__ = __matmul__ = __truediv__ = __pow__ = __neg__ = _defer
    __radd__ = __rsub__ = __rmul__ = __rmatmul__ = _defer

    @property
    def T(self) -> Self:  # noqa: N802
        return replace(self, shape=self.shape[::-1], _strides=self._strides[::-1])

    def persist(self) -> Self:
        """Encode all that the program will use of this input now, and keep it."""
        self._graph.held_plain_inputs.setdefault(self._number, self._graph.now())
        return self

    def _stretch(self, shape: Shape, index: Shape, count: int, period: int) -> Plaintext:
        own = [stride * (n > 1) for n, stride in zip(self.shape, self._strides, strict=True)]
        strides = [0] * (len(shape) - len(own)) + own
        first = self._first + sum(map(operator.mul, index, strides))
        stretch = STRETCH.pack(strides[-1] if count > 1 else 0, count)
        return Plaintext(Op.PLAIN_INPUT, period, stretch, self._bound, self._number, first)

    def __repr__(self) -> str:
        return f"<the server's array of shape {self.shape}>"
