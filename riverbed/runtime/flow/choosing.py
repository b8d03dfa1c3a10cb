"""Taint what a tainted key picked out: in place, if others can reach it too."""

from __future__ import annotations

import sys
from _collections import deque  # type: ignore[import-not-found]
from _operator import methodcaller
from array import array

from ..interpreter import FunctionType, MethodType, is_installed
from .marking import SHARED, map_tuple, mark, mark_fresh, taint_object
from .shortcuts import shortcut
from .tainted_types import SCALARS, Disguised, SlotType, TaintedInt, TaintedStr, twin
from .values import SHORT_SEARCH, inert, is_foreign, is_opaque

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MUTABLE = (list, dict, set, deque)
_REPLACED = (*SCALARS, frozenset)
_HEAP_TYPE = 1 << 9
_STANDARD_LIBRARY = sys.modules["encodings"].__path__[0].rpartition("/")[0] + "/"
_DATA_MODULES = frozenset(
    """
    _pydatetime _pydecimal argparse collections datetime decimal fractions ipaddress pathlib types
    uuid
    """.split()
)
# By class: its rank, and the slots of its instances.
_layouts: dict[Any, tuple[int, list[Any]]] = {}


@shortcut
def chosen(value: Any) -> Any:
    kind = type(value)
    if kind is str:
        return TaintedStr(value)
    if value is None or kind is TaintedStr or kind is FunctionType:
        return value
    if kind is bytes or kind is int:
        return twin(value)
    # As the values of a form are, which are looked up on every request.
    if kind is list and (not value or (len(value) == 1 and type(value[0]) is TaintedStr)):
        return value
    return _Walk().through(value)


class _Walk:
    """Without recursion, since data nests deeply."""

    __slots__ = ("_pending",)

    def through(self, value: Any) -> Any:
        # It keeps all that it was given, so no identity is used twice.
        self._pending: list[Any] = []
        seen = set()
        value, visit = self._visit(value, 1), self._visit
        for count, whole in enumerate(self._pending):
            kind = type(whole)
            is_plain = kind is list or kind is dict
            if not is_plain or count > SHORT_SEARCH:
                if (identity := id(whole)) in seen:
                    continue
                seen.add(identity)
            if is_plain or issubclass(kind, _MUTABLE):
                _choose_parts(whole, visit)
            if not is_plain:
                _choose_attributes(whole, visit)
        return value

    def _visit(self, part: Any, least_rank: int = 2) -> Any:
        """A library's objects can lead to the whole app, so they count only if they were picked."""
        kind = type(part)
        if kind is list or kind is dict:
            if part:
                self._pending.append(part)
            return part
        if kind is TaintedStr or kind is bool or kind is TaintedInt or part is None:
            return part
        if issubclass(kind, tuple):
            return map_tuple(self._visit, part)
        if is_opaque(part):
            if issubclass(kind, (bytearray, array)):
                taint_object(part)
            elif is_foreign(part):
                return mark_fresh(part)
        elif _layout(kind)[0] >= least_rank:
            self._pending.append(part)
        return mark(part) if issubclass(kind, _REPLACED) else part


def _layout(kind: Any) -> tuple[int, list[Any]]:
    try:
        return _layouts[kind]
    except KeyError:
        return _layouts.setdefault(kind, (_rank(kind), _slots(kind)))
    except TypeError:  # Its metaclass made it unhashable.
        return _rank(kind), _slots(kind)


def _rank(kind: Any) -> int:
    """0 for the interpreter's machinery, 1 for a library's class, 2 for the app's or for data."""
    if issubclass(kind, _MUTABLE):
        return 2
    if issubclass(kind, (*SHARED, Disguised, BaseException)):
        return 0
    name = str(kind.__module__)
    if name.partition(".")[0] in _DATA_MODULES or hasattr(kind, "__dataclass_fields__"):
        return 2
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    if is_installed(path):
        return 1
    is_native = not kind.__flags__ & _HEAP_TYPE
    return 0 if is_native or path.startswith(_STANDARD_LIBRARY) else 2


def _slots(kind: Any) -> list[Any]:
    slotted = [vars(ancestor) for ancestor in kind.__mro__ if "__slots__" in vars(ancestor)]
    return [slot for members in slotted for slot in members.values() if type(slot) is SlotType]


def _choose_parts(whole: Any, visit: Any) -> None:
    if isinstance(whole, list):
        for index, part in enumerate(list.copy(whole)):
            if (marked := visit(part)) is not part:
                list.__setitem__(whole, index, marked)
    elif isinstance(whole, dict):
        _choose_items(whole, visit)
    else:
        root: Any = set if isinstance(whole, set) else deque
        parts = [visit(part) for part in list(root.__iter__(whole))]
        root.clear(whole)
        (set.update if root is set else deque.extend)(whole, parts)


def _choose_items(mapping: Any, visit: Any) -> None:
    root: Any = dict
    if type(mapping) is not dict:
        root = next(
            (base for base in type(mapping).__mro__ if base.__name__ == "OrderedDict"), dict
        )
    pairs = list(root.items(mapping))
    if _has_clean_key(pairs):
        # A dict keeps its old key when given an equal one. See `taint_key` in operators.py.
        fresh = {mark(key): visit(part) for key, part in pairs}
        steps = [
            MethodType(root.clear, mapping),
            MethodType(MethodType(root.update, mapping), fresh),
        ]
        list(map(methodcaller("__call__"), steps))
        return
    for key, part in pairs:
        if (marked := visit(part)) is not part:
            root.__setitem__(mapping, key, marked)


def _has_clean_key(pairs: Any) -> bool:
    for key, _ in pairs:
        if type(key) is not TaintedStr and inert(key) and mark(key) is not key:
            return True
    return False


def _choose_attributes(instance: Any, visit: Any) -> None:
    for slot in _layout(type(instance))[1]:
        try:
            part = slot.__get__(instance)
        except AttributeError:  # It is empty, perhaps behind a subclass's slot of the same name.
            continue
        slot.__set__(instance, visit(part))
    try:
        attributes = object.__getattribute__(instance, "__dict__")
    except AttributeError:
        return
    for name, part in list(attributes.items()):
        if (marked := visit(part)) is not part:
            attributes[name] = marked
