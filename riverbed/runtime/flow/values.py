"""Ask whether any value holds user data."""

from __future__ import annotations

import sys
from _collections import deque  # type: ignore[import-not-found]
from _weakref import ref
from array import array

from ..interpreter import PYPY
from .shortcuts import share, shortcut
from .tainted_types import Tainted, TaintedStr, handovers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BUFFERS = (bytearray, memoryview, array)
_COLLECTIONS: Any = (list, tuple, set, frozenset, deque, type({}.keys()), type({}.values()))
_PAIRS: Any = (type({}.items()),)
ERROR_FIELDS = ("filename", "filename2", "object", "msg", "text", "name", "path")
# Identities are costly on PyPy, and only a longer search can be going round a cycle.
SHORT_SEARCH = 64
_MOST_ORDINARY = 8192
# The classes that were found to be neither buffers nor a library's native ones. By `id`, since a
# metaclass can make a class unhashable. PyPy's JIT answers that question faster than a table.
ordinary: dict[int, type] = {}
share(ordinary=ordinary)


class _Register:
    """The tainted objects that have no twin: hashes, compiled patterns, arrays and the like."""

    def __init__(self) -> None:
        self.kinds: set[type] = set()
        self._weak: dict[int, Any] = {}
        self._strong: dict[int, Any] = {}
        self._sweep_at = 32
        # Once a library's native code is loaded, what judges its objects: see `foreign.py`.
        self.foreign: Any = None

    def has(self, value: Any) -> bool:
        kind = type(value)
        if not PYPY and id(kind) not in ordinary and is_foreign(value):
            return bool(self.foreign.is_tainted(value))
        return (type(kind) is not type or kind in self.kinds) and self.holds(value)

    def holds(self, value: Any) -> bool:
        entry = self._weak.get(id(value))
        return (entry is not None and entry() is value) or id(value) in self._strong

    def add(self, value: Any) -> None:
        if is_foreign(value):
            self.foreign.taint(value)
        else:
            self.hold(value)

    def hold(self, value: Any) -> None:
        if self.holds(value):
            return
        if type(type(value)) is type:
            self.kinds.add(type(value))
        try:
            self._weak[id(value)] = ref(value)
        except TypeError:
            self._strong[id(value)] = value
        if len(self._weak) + len(self._strong) >= self._sweep_at:
            self._sweep()

    def _sweep(self) -> None:
        for key, entry in self._weak.copy().items():
            if entry() is None and self._weak.get(key) is entry:
                self._weak.pop(key, None)
        if hasattr(sys, "getrefcount"):
            for key in list(self._strong):
                if sys.getrefcount(self._strong.get(key)) <= 2:
                    self._strong.pop(key, None)
        self._sweep_at = 2 * (len(self._weak) + len(self._strong)) + 32


register = _Register()


@shortcut
def tainted(value: Any) -> bool:
    """Whether a string, number or buffer is user data. It does not look inside containers."""
    kind = type(value)
    if kind is str or kind is int or kind is bytes:
        return False
    if kind is TaintedStr or issubclass(kind, Tainted):
        return True
    if not is_opaque(value):
        return False
    return register.has(value) if is_foreign(value) else _buffer_tainted(value)


@shortcut
def is_opaque(value: Any) -> bool:
    """Whether it keeps its items in a form that can bear no taint."""
    kind = type(value)
    if PYPY:
        return issubclass(kind, BUFFERS)
    return id(kind) not in ordinary and (issubclass(kind, BUFFERS) or is_foreign(value))


def is_foreign(value: Any) -> bool:
    """Whether it is an object of a library's native code."""
    if PYPY or id(kind := type(value)) in ordinary:
        return False
    if register.foreign is not None and register.foreign.library_of(kind):
        return True
    if not issubclass(kind, BUFFERS):
        if len(ordinary) >= _MOST_ORDINARY:
            ordinary.clear()
        ordinary[id(kind)] = kind
    return False


def _buffer_tainted(buffer: Any) -> bool:
    owner = owner_of(buffer)
    return issubclass(type(owner), Tainted) or register.has(owner)


def owner_of(buffer: Any) -> Any:
    if type(buffer) is not memoryview:
        return buffer
    try:
        owner = buffer.obj
    except ValueError:  # Released; the operation itself will say so.
        return buffer
    return buffer if owner is None else owner


@shortcut
def inert(value: Any) -> bool:
    """Whether a value is certainly clean. The JIT reduces this to one check of the type."""
    kind = type(value)
    return (
        kind is str
        or kind is int
        or kind is bytes
        or value is None
        or kind is bool
        or kind is float
    )


@shortcut
def carries(value: Any) -> bool:
    """Whether native code could read user data out of `value` without calling Python."""
    kind = type(value)
    if kind is TaintedStr:
        return True
    if kind is str or kind is int or value is None or kind is bytes or kind is bool or kind is type:
        return False
    if kind is tuple and len(value) <= 3:
        # Unrolled, since the JIT inlines no function that loops. Only tuples and slices recurse
        # here, and they form no cycle by themselves.
        size = len(value)
        return (
            (size > 0 and carries(value[0]))
            or (size > 1 and carries(value[1]))
            or (size > 2 and carries(value[2]))
        )
    if kind is slice:
        return carries(value.start) or carries(value.stop) or carries(value.step)
    if issubclass(kind, Tainted):
        return True
    if issubclass(kind, NESTED):
        return _search(value)
    return _buffer_tainted(value) if kind is memoryview else register.has(value)


NESTED = (dict, BaseException, slice, *_COLLECTIONS, *_PAIRS)


def _parts(container: Any) -> Any:
    """A snapshot of what a container holds, taken without running a subclass's methods."""
    kind = type(container)
    if kind is list or kind is tuple:
        return container
    if issubclass(kind, dict):
        return [*dict.keys(container), *dict.values(container), *_attributes(container)]
    if issubclass(kind, BaseException):
        if register.holds(container):
            return [TaintedStr()]
        fields = [getattr(container, name, None) for name in ERROR_FIELDS]
        return [container.args, *fields, _unexpected_keyword(container)]
    if kind is slice:
        return container.start, container.stop, container.step
    for root in (list, tuple, set, frozenset, deque):
        if issubclass(kind, root):
            return [*root.__iter__(container), *_attributes(container)]
    return list(container)


def _attributes(container: Any) -> Any:
    """A subclass may keep its items here, and give them out through methods of its own."""
    if type(container) is dict:
        return ()
    try:
        return list(object.__getattribute__(container, "__dict__").values())
    except AttributeError:
        return ()


# The latest names that were user data in some `f(**mapping)`.
tainted_keywords: set[str] = set()


def _unexpected_keyword(error: Any) -> Any:
    """The interpreter quotes such a name in an error that no hook sees being raised."""
    if tainted_keywords and type(error) is TypeError and error.args and type(error.args[0]) is str:
        quoted = error.args[0].partition("keyword argument '")[2]
        if quoted.rpartition("'")[0].partition("'. Did you")[0] in tainted_keywords:
            return TaintedStr(quoted)
    return None


def _search(container: Any) -> bool:
    pending = [container]
    seen: dict[int, Any] = {}
    visits = 0
    while pending:
        container = pending.pop()
        visits += 1
        if visits > SHORT_SEARCH:
            if id(container) in seen:
                continue
            seen[id(container)] = container
        for part in _parts(container):
            if type(part) is str or inert(part):
                continue
            if issubclass(type(part), NESTED):
                pending.append(part)
            elif carries(part):
                return True
    return False


def handed(value: Any) -> Any:
    """Pass on what a Python method returns, in case its caller is native."""
    if carries(value):
        handovers.count += 1
    return value
