"""Twins: the subclasses on which taint lives, each posing as the type that it extends.

A table of tainted identities would not do: on PyPy, equal numbers are one object.
"""

from __future__ import annotations

import _thread

from .shortcuts import share, shortcut

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Handovers(_thread._local):
    """Counts the times that this thread gave user data to whoever called it.

    Native code that calls back into Python, as `"%s" % user` does, drops the taint of what it
    gets. Its caller sees the count move, and taints the result.
    """

    count = 0


handovers = _Handovers()


class Disguised:
    """Rewritten code sees `__shown__` where it asks for the type of such an object."""

    __slots__ = ()
    __shown__: Any

    def __init_subclass__(cls) -> None:
        """Keep a twin from being registered by the class that it extends."""


class Tainted(Disguised):
    __slots__ = ()

    def __repr__(self) -> str:
        return _hand_over(super().__repr__())

    def __str__(self) -> str:
        return _hand_over(super().__str__())

    def __format__(self, specification: str) -> str:
        return _hand_over(super().__format__(specification))


def _hand_over(text: str) -> str:
    handovers.count += 1
    return twin(text)  # type: ignore[no-any-return]


class _Scalar(Tainted):
    __slots__ = ()

    def __reduce_ex__(self, protocol: Any) -> Any:
        recipe = plain(self).__reduce_ex__(protocol)
        if isinstance(recipe, str):
            return recipe
        return (recipe[0], tuple(map(twin, recipe[1])), *recipe[2:])


def _part(name: str) -> property:
    return property(lambda number: twin(getattr(super(_Number, number), name)))


class _Number(_Scalar):
    __slots__ = ()
    real, imag = _part("real"), _part("imag")


class _Sequence(Tainted):
    __slots__ = ()

    def __iter__(self) -> Any:
        return map(twin, super().__iter__())  # type: ignore[misc]

    def __getitem__(self, index: Any) -> Any:
        return twin(super().__getitem__(index))  # type: ignore[misc]


def disguise(shown: Any, bases: tuple[Any, ...], **members: Any) -> Any:
    members = {"__slots__": (), "__module__": shown.__module__, "__shown__": shown, **members}
    members.update(__class__=shown, __qualname__=shown.__qualname__, __doc__=shown.__doc__)
    # Not by calling the metaclass, which may take every new class for one of the app's.
    return type.__new__(type(bases[-1]), shown.__name__, bases, members)


_text_item, _bytes_item = str.__getitem__, bytes.__getitem__
share(text_item=_text_item, bytes_item=_bytes_item)


def _text_itself(self: Any) -> Any:
    handovers.count += 1
    return self


def _characters(self: Any) -> Any:
    return map(TaintedStr, str.__iter__(self))


def _substring(self: Any, index: Any) -> Any:
    return TaintedStr(_text_item(self, index))


def _part_of_bytes(self: Any, index: Any) -> Any:
    part = _bytes_item(self, index)
    return TaintedInt(part) if type(part) is int else TaintedBytes(part)


TaintedStr = disguise(
    str, (_Scalar, str), __str__=_text_itself, __iter__=_characters, __getitem__=_substring
)
TaintedBytes = disguise(bytes, (_Scalar, _Sequence, bytes), __getitem__=_part_of_bytes)
TaintedInt = disguise(int, (_Number, int), numerator=_part("numerator"))
TaintedFloat = disguise(float, (_Number, float))
share(Disguised=Disguised, TaintedStr=TaintedStr, TaintedBytes=TaintedBytes, TaintedInt=TaintedInt)
SCALARS = (str, bytes, int, float, complex)
_twin_types: dict[Any, Any] = {complex: disguise(complex, (_Number, complex))}


def _buffer_item(self: Any, index: Any) -> Any:
    part = bytearray.__getitem__(self, index)
    return TaintedInt(part) if type(part) is int else TaintedBuffer(part)


# A bytearray takes no weak reference and cannot change its class. These can change theirs, so
# rewritten code gets a `Buffer` wherever it makes a bytearray.
Buffer = disguise(bytearray, (Disguised, bytearray))
TaintedBuffer = disguise(bytearray, (_Sequence, Buffer), __getitem__=_buffer_item)
set_class = vars(object)["__class__"].__set__


@shortcut
def twin(value: Any) -> Any:
    """The tainted equal of a string or number. Anything else comes back as it is."""
    kind = type(value)
    if kind is str:
        return TaintedStr(value)
    if kind is int:
        return TaintedInt(value)
    if kind is bytes:
        return TaintedBytes(value)
    if kind is float:
        return TaintedFloat(value)
    if kind is bool or issubclass(kind, Tainted) or not issubclass(kind, SCALARS):
        return value
    if kind not in _twin_types:
        if hasattr(kind, "_member_map_"):  # An enumeration's members are compared by identity.
            return value
        mixins = (_Scalar, _Sequence) if issubclass(kind, (str, bytes)) else (_Number,)
        try:
            # NumPy finds a scalar's type by its first bases alone, and crashes if that fails.
            first = [disguise(kind, (kind,))] if kind.__module__ == "numpy" else []
            _twin_types[kind] = disguise(kind, (*first, *mixins, Tainted, Disguised, kind))
        except TypeError:  # A library's final class.
            return twin(next(_BARE[base](value) for base in _BARE if issubclass(kind, base)))
    return _recast(value, _twin_types[kind])


def tainted_text_as(kind: Any, text: Any) -> Any:
    """`twin(str.__new__(kind, text))`, without the copy in between."""
    twin_type = _twin_types.get(kind) if type(kind) is type else None
    return twin(str.__new__(kind, text)) if twin_type is None else str.__new__(twin_type, text)


def plain(value: Any) -> Any:
    """Undo `twin`, for native code that rejects subclasses."""
    kind = type(value)
    if kind is TaintedStr:
        return str.__str__(value)
    if not issubclass(kind, _Scalar):
        return value
    return _recast(value, kind.__shown__)


_BARE: dict[Any, Any] = {
    str: str.__str__,
    bytes: lambda value: bytes(memoryview(value)),
    int: lambda value: int.__add__(value, 0),
    float: lambda value: float.__mul__(value, 1.0),
    complex: lambda value: complex(value.real, value.imag),
}
SlotType = type(vars(type("Sample", (), {"__slots__": ("slot",)}))["slot"])


def _recast(value: Any, kind: Any) -> Any:
    """Copy a scalar into `kind`, without running the app's constructors."""
    root, has_dict, slots = _layouts.get(kind) or _learn_layout(kind)
    bare = _BARE[root](value)
    if kind is root:
        return bare
    try:
        copy = root.__new__(kind, bare)
    except TypeError:  # A native subclass, such as NumPy's float64, has a constructor of its own.
        copy = getattr(kind, "__shown__", kind).__new__(kind, bare)
    if has_dict:
        object.__setattr__(copy, "__dict__", object.__getattribute__(value, "__dict__"))
    if slots:
        _copy_slots(value, copy, slots)
    return copy


_layouts: dict[Any, tuple[Any, bool, list[Any]]] = {}


def _learn_layout(kind: Any) -> tuple[Any, bool, list[Any]]:
    root = next(root for root in SCALARS if issubclass(kind, root))
    own = [vars(ancestor) for ancestor in kind.__mro__]
    slotted = [members for members in own if members.get("__slots__")]
    slots = [slot for members in slotted for slot in members.values() if type(slot) is SlotType]
    _layouts[kind] = root, any("__dict__" in members for members in own), slots
    return _layouts[kind]


def _copy_slots(value: Any, copy: Any, slots: list[Any]) -> None:
    for slot in slots:
        if hasattr(value, slot.__name__):
            slot.__set__(copy, slot.__get__(value))
