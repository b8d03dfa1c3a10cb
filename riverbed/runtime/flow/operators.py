"""What rewritten code calls in the place of operators, subscripts and f-strings.

The hooks are short and free of loops, so that PyPy's JIT inlines them and keeps only a check of
each operand's type.
"""

from __future__ import annotations

import _operator

from ..interpreter import GeneratorType, MethodType, is_python_function
from .choosing import chosen
from .marking import mark, mark_error, mark_fresh, taint_object
from .shortcuts import shortcut
from .tainted_types import Buffer, Tainted, TaintedBytes, TaintedStr, handovers, plain, twin
from .values import BUFFERS, carries, handed, inert, is_foreign, is_opaque, register, tainted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..interpreter import Function

# Replacing a key means building the dict again.
_LARGEST_REKEYED = 1024
_join = str.__add__


def _derived(result: Any) -> Any:
    return mark_fresh(result) if is_opaque(result) else twin(result)


def _binary(operate: Function) -> Function:
    def hook(left: Any, right: Any) -> Any:
        kind = type(left)
        if (kind is int or kind is float) and (type(right) is int or type(right) is float):
            return operate(left, right)
        result = operate(left, right)
        if tainted(left) or tainted(right):
            if result is left and is_opaque(left):
                taint_object(left)
                return left
            return _derived(result)
        return Buffer(result) if type(result) is bytearray and result is not left else result

    return hook


def _unary(operate: Function) -> Function:
    def hook(operand: Any) -> Any:
        result = operate(operand)
        return _derived(result) if tainted(operand) else result

    return hook


def _addition(operate: Function) -> Function:
    general = _binary(operate)

    def hook(left: Any, right: Any) -> Any:
        kind = type(left)
        if kind is type(right) and (kind is int or kind is str or kind is tuple or kind is float):
            return left + right
        if kind is TaintedStr and issubclass(type(right), str):
            # PyPy tries the `__radd__` of `Markup` first only when the left side is exactly `str`.
            return twin(plain(left) + right)
        return general(left, each(right) if kind is list and operate is not _ADD else right)

    return hook


class Watched:
    """Stands in for a mapping whose items native code is about to take apart."""

    __slots__ = ("_mapping",)

    def __init__(self, mapping: Any) -> None:
        self._mapping = mapping

    def __getitem__(self, key: Any) -> Any:
        return handed(self._mapping[key])

    def __repr__(self) -> str:
        return repr(self._mapping)

    def __str__(self) -> str:
        return str(self._mapping)


def _is_read_by_name(template: Any, values: Any) -> bool:
    if type(values) is dict or not (type(template) is str or type(template) is TaintedStr):
        return False
    return hasattr(type(values), "keys") and "%(" in template


def _remainder(operate: Function) -> Function:
    general = _binary(operate)

    def hook(left: Any, right: Any) -> Any:
        if not issubclass(type(left), (str, bytes, bytearray)):
            return general(left, right)
        if inert(left) and inert(right):
            return left % right
        before = handovers.count
        try:
            by_name = type(right) is not tuple and _is_read_by_name(left, right)
            result = operate(left, Watched(right) if by_name else right)
        except Exception as error:
            if tainted(left):
                mark_error(error)
            raise
        if handovers.count != before or tainted(left) or carries(right):
            return _derived(result)
        return result

    return hook


@shortcut
def key_tainted(key: Any) -> bool:
    kind = type(key)
    if kind is TaintedStr or issubclass(kind, Tainted):
        return True
    return (issubclass(kind, (tuple, slice, frozenset)) or is_foreign(key)) and carries(key)


@shortcut
def item(container: Any, key: Any) -> Any:
    kind = type(container)
    if kind is dict or kind is list or kind is tuple:
        if type(key) is str or type(key) is int:
            return container[key]
        if type(key) is TaintedStr or type(key) is TaintedBytes:
            return chosen(container[key])
    return any_item(container, key)


def any_item(container: Any, key: Any) -> Any:
    result = container[key]
    if is_opaque(container):
        return _buffer_part(container, result, key_tainted(key))
    if type(key) is int or type(key) is str or not key_tainted(key):
        return result
    return _sliced(result) if type(key) is slice else chosen(result)


@shortcut
def cut(container: Any, start: Any, stop: Any) -> Any:
    result = container[start:stop]
    kind = type(container)
    if kind is TaintedStr or kind is TaintedBytes:
        return result
    by_user = (start is not None and type(start) is not int and tainted(start)) or (
        stop is not None and type(stop) is not int and tainted(stop)
    )
    if not (kind is str or kind is list or kind is tuple) and is_opaque(container):
        return _buffer_part(container, result, by_user)
    return _sliced(result) if by_user else result


def _sliced(part: Any) -> Any:
    return [chosen(member) for member in part] if type(part) is list else chosen(part)


def _marked_items(part: Any) -> Any:
    return [mark(member) for member in part] if type(part) is list else mark(part)


def _buffer_part(buffer: Any, part: Any, by_user: bool) -> Any:
    if by_user or tainted(buffer):
        return mark_fresh(part)
    return Buffer(part) if type(part) is bytearray else part


@shortcut
def store(value: Any, container: Any, key: Any) -> None:
    kind = type(container)
    if not (kind is dict or kind is list) and is_opaque(container):
        value = value if inert(value) else materialised(value)
        if carries(value) or key_tainted(key):
            taint_object(container)
    elif not (type(key) is int or type(key) is str) and key_tainted(key):
        size = dict.__len__(container) if issubclass(kind, dict) else None
        container[key] = _marked_items(value) if type(key) is slice else mark(value)
        if size is not None and size == dict.__len__(container):
            taint_key(container, key)
        return
    container[key] = value


def materialised(value: Any) -> Any:
    """Run an iterator to its end, so that its items can be searched for taint."""
    return list(value) if hasattr(type(value), "__next__") else value


class _KeyProbe:
    """Finds the object that a dict holds as the key equal to a given one."""

    __slots__ = ("found", "key")

    def __init__(self, key: Any) -> None:
        self.key = self.found = key

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        if other is self.key or other == self.key:
            self.found = other
            return True
        return False


def taint_key(mapping: Any, key: Any) -> None:
    """A dict keeps its old key when given an equal one: exchange a clean key for the tainted."""
    probe = _KeyProbe(key)
    dict.__contains__(mapping, probe)
    if not inert(probe.found) or len(mapping) > _LARGEST_REKEYED:
        return
    kind = type(mapping)
    if is_python_function(kind.__setitem__):
        return
    root: Any = next((base for base in kind.__mro__ if base.__name__ == "OrderedDict"), dict)
    pairs = [(twin(old) if old is probe.found else old, new) for old, new in root.items(mapping)]
    # One native call does both steps, so that CPython lets no thread see the dict empty.
    steps = [MethodType(root.clear, mapping), MethodType(MethodType(root.update, mapping), pairs)]
    list(map(_operator.methodcaller("__call__"), steps))


@shortcut
def each(iterable: Any) -> Any:
    """What to iterate over instead, where the native iterator would drop the taint."""
    kind = type(iterable)
    if kind is list or kind is tuple or kind is dict or kind is GeneratorType:
        return iterable
    return _each_marked(iterable) if is_opaque(iterable) else iterable


def _each_marked(iterable: Any) -> Any:
    kind = type(iterable)
    if issubclass(kind, BUFFERS) and not issubclass(kind, Tainted):
        return [twin(part) for part in iterable] if tainted(iterable) else iterable
    if is_foreign(iterable) and register.has(iterable):
        return map(mark_fresh, iterable)
    return iterable


class _Operand:
    """The left side of `+=` and its kin, between its load and its store."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


class _Items:
    """Takes the place of `x` in the target `x[key]`, which keeps Python's order of evaluation."""

    __slots__ = ("container",)

    def __init__(self, container: Any) -> None:
        self.container = container

    def __getitem__(self, key: Any) -> _Operand:
        return _Operand(item(self.container, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        store(value, self.container, key)


class _Attributes:
    """Takes the place of `x` in `x.name += y`."""

    __slots__ = ("owner",)

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> _Operand:
        return _Operand(getattr(object.__getattribute__(self, "owner"), name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "owner"), name, value)


@shortcut
def field(value: Any, convert: Function | None, specification: str) -> Any:
    """One replacement field of an f-string."""
    if convert is None and type(specification) is str:
        if not specification and (type(value) is str or type(value) is TaintedStr):
            return value
        if inert(value):
            return format(value, specification)
    before = handovers.count
    try:
        text = format(value if convert is None else convert(value), specification)
    except ValueError as error:
        if tainted(specification):
            mark_error(error)
        raise
    if handovers.count != before or tainted(text) or tainted(specification) or carries(value):
        return TaintedStr(str.__str__(text))
    return text if type(text) is str else str.__str__(text)


@shortcut
def concatenate(first: str, second: str, third: str = "", fourth: str = "") -> Any:
    if type(first) is type(second) is type(third) is type(fourth) is str:
        return first + second + third + fourth
    return twin(_join(_join(first, second), _join(third, fourth)))


def _in_place(hook: Function) -> Function:
    return lambda operand, right: hook(operand.value, right)


_ADD = _operator.add
HOOKS: dict[str, Any] = {
    "item": item,
    "cut": cut,
    "store": store,
    "each": each,
    "items": _Items,
    "attributes": _Attributes,
    "field": field,
    "concatenate": concatenate,
    "slice": slice,
    "str": str,
    "repr": repr,
    "ascii": ascii,
    **{name: _unary(getattr(_operator, name)) for name in ("neg", "pos", "invert")},
}
for _name in "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split():
    _make = {"add": _addition, "mod": _remainder}.get(_name, _binary)
    for _each in (_name, f"i{_name}"):
        _bare = getattr(_operator, f"{_each}_", None) or getattr(_operator, _each)
        HOOKS[_each] = shortcut(_make(_bare), "operate", _bare)
    setattr(_Operand, f"__i{_name}__", _in_place(HOOKS[f"i{_name}"]))
