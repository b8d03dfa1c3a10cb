"""`SecretArray`: numpy's operators and methods on values that nobody sees."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

from hushkit.common.errors import UsageError
from hushkit.mage.dsl import arithmetic, layout, reductions, views
from hushkit.mage.dsl.promotion import Typed, accumulator, as_dtype, integer, public, result_type
from hushkit.mage.dsl.reductions import Combine
from hushkit.mage.dsl.views import Shape, View
from hushkit.mage.formats.types import DType, Integer, Record, bit

Axes = int | tuple[int, ...] | None
Operator = Callable[["SecretArray", Any], "SecretArray"]


def typed(value: object) -> Typed:
    if isinstance(value, SecretArray):
        return Typed(value._view, value.dtype)
    return public(value)


def combined(combine: Combine, a: object, b: object, *, takes_bits: bool = True) -> "SecretArray":
    left, right = typed(a), typed(b)
    dtype = integer(result_type([left, right]))
    if dtype.boolean and not takes_bits:
        dtype = Integer(8, signed=True)
    return SecretArray(combine(left.view, right.view, dtype), dtype)


def _operators(combine: Combine, *, takes_bits: bool = True) -> tuple[Operator, Operator]:
    return (
        lambda self, other: combined(combine, self, other, takes_bits=takes_bits),
        lambda self, other: combined(combine, other, self, takes_bits=takes_bits),
    )


def _subtract(a: View, b: View, dtype: Integer) -> View:
    if dtype.boolean:
        raise UsageError("bits cannot be subtracted or negated", hint="Use ^, ~ or .astype().")
    return arithmetic.subtract(a, b, dtype)


def _less(a: object, b: object, *, negated: bool = False) -> "SecretArray":
    left, right = typed(a), typed(b)
    for operand in (left, right):
        integer(operand.dtype or bit)
    return SecretArray(arithmetic.less(left.view, right.view, negated=negated), bit)


def _equal(a: object, b: object, *, negated: bool = False) -> "SecretArray":
    left, right = typed(a), typed(b)
    if isinstance(left.dtype, Record) or isinstance(right.dtype, Record):
        result_type([left, right])
    return SecretArray(arithmetic.equal(left.view, right.view, negated=negated), bit)


def _power_of_two(number: object) -> int | None:
    """The exponent, for a Python int by which multiplying and dividing need no gates."""
    is_power = type(number) is int and number > 0 and number.bit_count() == 1
    return number.bit_length() - 1 if is_power and isinstance(number, int) else None


class SecretArray:
    """An array of secret integers, bits or records. It never changes; operations make new ones."""

    __slots__ = ("_view", "dtype")
    # Makes `ndarray + secret` call our reflected operators.
    __array_ufunc__ = None

    def __init__(self, view: View, dtype: DType) -> None:
        self._view = view
        self.dtype = dtype

    @property
    def shape(self) -> Shape:
        return self._view.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._view.size

    def __len__(self) -> int:
        if not self.shape:
            raise UsageError("a secret scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["SecretArray"]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<secret {self.dtype} of shape {self.shape}>"

    def __bool__(self) -> NoReturn:
        raise UsageError(
            "a program cannot branch on a secret value",
            hint="Use mage.where for `if`, & | ~ for `and` `or` `not`, (a < b) & (b < c) for "
            "`a < b < c`, and mage.minimum, mage.maximum and mage.sort for Python's own.",
        )

    def _not_public(self, *_arguments: object, **_options: object) -> NoReturn:
        raise UsageError(
            "a secret value cannot be a Python number, an index or a numpy array",
            hint="Use MAGE's own functions, such as mage.where, mage.concatenate and mage.stack.",
        )

    __int__ = __index__ = __float__ = __array__ = _not_public

    def __setitem__(self, _key: object, _value: object) -> NoReturn:
        raise UsageError(
            "a secret array cannot be changed",
            hint="Build a new one with mage.where, mage.concatenate or mage.stack.",
        )

    def _like(self, view: View) -> "SecretArray":
        return SecretArray(view, self.dtype)

    def __getitem__(self, key: Any) -> "SecretArray":
        if isinstance(key, str) and isinstance(self.dtype, Record):
            first, field = self.dtype.locate(key)
            plane = self._view.plane + first
            view = self._view._replace(plane=plane, width=field.bits, signed=field.signed)
            return SecretArray(view, field)
        return self._like(layout.indexed(self._view, key))

    def reshape(self, *shape: Any) -> "SecretArray":
        return self._like(layout.reshaped(self._view, shape[0] if len(shape) == 1 else shape))

    def ravel(self) -> "SecretArray":
        return self.reshape(self.size)

    flatten = ravel

    def transpose(self, *axes: Any) -> "SecretArray":
        order = axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes or None
        return self._like(layout.transposed(self._view, order))

    @property
    def T(self) -> "SecretArray":  # noqa: N802
        return self.transpose()

    def astype(self, dtype: object) -> "SecretArray":
        """Wrap around to another integer type; to `mage.bit`, test for non-zero."""
        integer(self.dtype)
        wanted = integer(as_dtype(dtype))
        return SecretArray(arithmetic.cast(self._view, wanted), wanted)

    def persist(self) -> "SecretArray":
        """Compute every element here, rather than each when it is first needed."""
        view = views.dense(self._view)
        if view.size:
            view.storage.compute(view.offset, view.offset + view.size)
        return self._like(view)

    __add__, __radd__ = _operators(arithmetic.add)
    __sub__, __rsub__ = _operators(_subtract)
    __and__, __rand__ = _operators(arithmetic.bit_and)
    __or__, __ror__ = _operators(arithmetic.bit_or)
    __xor__, __rxor__ = _operators(arithmetic.bit_xor)
    _quotient, __rfloordiv__ = _operators(
        partial(arithmetic.divide, remainder=False), takes_bits=False
    )
    _remainder, __rmod__ = _operators(partial(arithmetic.divide, remainder=True), takes_bits=False)
    _shift_left, __rlshift__ = _operators(partial(arithmetic.shift, left=True), takes_bits=False)
    _shift_right, __rrshift__ = _operators(partial(arithmetic.shift, left=False), takes_bits=False)

    def _shifted(self, shift: Callable[[View, int, Integer], View], places: int) -> "SecretArray":
        dtype = integer(result_type([typed(self), typed(0)]))
        return SecretArray(shift(self._view, places, dtype), dtype)

    def __lshift__(self, other: Any) -> "SecretArray":
        if type(other) is int and other >= 0:
            return self._shifted(arithmetic.shift_left_by, other)
        return self._shift_left(other)

    def __rshift__(self, other: Any) -> "SecretArray":
        if type(other) is int and other >= 0:
            return self._shifted(arithmetic.shift_right_by, other)
        return self._shift_right(other)

    def __mul__(self, other: Any) -> "SecretArray":
        if (places := _power_of_two(other)) is None:
            return combined(arithmetic.multiply, self, other)
        result_type([typed(self), typed(other)])
        return self << places

    __rmul__ = __mul__

    def __floordiv__(self, other: Any) -> "SecretArray":
        return self._quotient(other) if (places := _power_of_two(other)) is None else self >> places

    def __mod__(self, other: Any) -> "SecretArray":
        return self._remainder(other) if _power_of_two(other) is None else self & (other - 1)

    def __divmod__(self, other: Any) -> tuple["SecretArray", "SecretArray"]:
        return self // other, self % other

    def __truediv__(self, _other: object) -> NoReturn:
        raise UsageError("secret values are integers, so / has no result", hint="Use //.")

    __rtruediv__ = __truediv__

    def __pow__(self, exponent: int) -> "SecretArray":
        if not isinstance(exponent, int) or exponent < 0:
            raise UsageError("an exponent must be a public whole number, and not negative")
        if exponent < 2:
            return self * 1 if exponent else (self & 0) | 1
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root

    def __neg__(self) -> "SecretArray":
        return self._like(_subtract(arithmetic.constant(0), self._view, integer(self.dtype)))

    def __pos__(self) -> "SecretArray":
        return self

    def __abs__(self) -> "SecretArray":
        return self._like(arithmetic.cast(arithmetic.magnitude(self._view), integer(self.dtype)))

    def __invert__(self) -> "SecretArray":
        return self._like(arithmetic.invert(self._view, integer(self.dtype)))

    def __lt__(self, other: Any) -> "SecretArray":
        return _less(self, other)

    def __gt__(self, other: Any) -> "SecretArray":
        return _less(other, self)

    def __le__(self, other: Any) -> "SecretArray":
        return _less(other, self, negated=True)

    def __ge__(self, other: Any) -> "SecretArray":
        return _less(self, other, negated=True)

    def __eq__(self, other: Any) -> "SecretArray":  # type: ignore[override]
        return _equal(self, other)

    def __ne__(self, other: Any) -> "SecretArray":  # type: ignore[override]
        return _equal(self, other, negated=True)

    def __matmul__(self, other: Any) -> "SecretArray":
        return _matrix_product(self, as_secret(other))

    def __rmatmul__(self, other: Any) -> "SecretArray":
        return _matrix_product(as_secret(other), self)

    def _reduce(
        self, combine: Combine, empty: int | None, axis: Axes, keepdims: bool
    ) -> "SecretArray":
        dtype, view = integer(self.dtype), self._view
        given = range(self.ndim) if axis is None else axis if isinstance(axis, tuple) else [axis]
        axes = {layout.as_axis(each, self.ndim) for each in given}
        shape = [
            1 if i in axes else n for i, n in enumerate(self.shape) if keepdims or i not in axes
        ]
        if any(self.shape[each] == 0 for each in axes):
            if empty is None:
                raise UsageError("an empty array has no least or greatest element")
            zero_or_one = arithmetic.cast(arithmetic.constant(empty), dtype)
            return self._like(views.broadcast(zero_or_one, tuple(shape)))
        if axis is None:
            view, axes = layout.reshaped(view, [self.size]), {0}
        for each in sorted(axes):
            view = reductions.reduce(view, each, combine, dtype)
        return self._like(layout.reshaped(view, shape))

    def _accumulating(self, dtype: object) -> "SecretArray":
        return self.astype(accumulator(integer(self.dtype)) if dtype is None else dtype)

    def sum(
        self, axis: Axes = None, dtype: object = None, *, keepdims: bool = False
    ) -> "SecretArray":
        """As in numpy, narrower types are summed in 64 bits unless `dtype` says otherwise."""
        return self._accumulating(dtype)._reduce(arithmetic.add, 0, axis, keepdims)

    def prod(
        self, axis: Axes = None, dtype: object = None, *, keepdims: bool = False
    ) -> "SecretArray":
        return self._accumulating(dtype)._reduce(arithmetic.multiply, 1, axis, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> "SecretArray":
        return self._reduce(arithmetic.minimum, None, axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> "SecretArray":
        return self._reduce(arithmetic.maximum, None, axis, keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> "SecretArray":
        return self.astype(bit)._reduce(arithmetic.bit_or, 0, axis, keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> "SecretArray":
        return self.astype(bit)._reduce(arithmetic.bit_and, 1, axis, keepdims)

    def cumsum(self, axis: int | None = None, dtype: object = None) -> "SecretArray":
        terms = (self.ravel() if axis is None else self)._accumulating(dtype)
        along = layout.as_axis(axis or 0, terms.ndim)
        return terms._like(reductions.running_sum(terms._view, along, integer(terms.dtype)))


def unify(values: Sequence[object]) -> tuple[list[View], DType]:
    operands = [typed(value) for value in values]
    return [operand.view for operand in operands], result_type(operands)


def as_secret(value: object) -> SecretArray:
    (view,), dtype = unify([value])
    return SecretArray(view, dtype)


def _matrix_product(a: SecretArray, b: SecretArray) -> SecretArray:
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise UsageError(f"shapes {a.shape} and {b.shape} have no matrix product")
    # The products are computed tile by tile as they are summed, so they are never all held.
    if b.ndim == 1:
        products, axis = a * b, -1
    else:
        products, axis = a[..., None] * (b if a.ndim == 1 else b[..., None, :, :]), -2
    return products.sum(axis, products.dtype)
