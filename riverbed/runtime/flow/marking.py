"""Make any value hold user data."""

from __future__ import annotations

from _weakref import ref

from ..interpreter import (
    BuiltinType,
    FunctionType,
    GeneratorType,
    MethodType,
    ModuleType,
)
from .shortcuts import share, shortcut
from .tainted_types import (
    SCALARS,
    Buffer,
    Disguised,
    Tainted,
    TaintedBuffer,
    TaintedBytes,
    TaintedInt,
    TaintedStr,
    disguise,
    handovers,
    plain,
    set_class,
    twin,
)
from .values import (
    BUFFERS,
    ERROR_FIELDS,
    NESTED,
    carries,
    is_foreign,
    owner_of,
    register,
    tainted,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SHARED = (
    type,
    FunctionType,
    MethodType,
    BuiltinType,
    ModuleType,
    *map(type, (None, NotImplemented, ...)),
)


def taint_object(value: Any) -> None:
    """Record that user data went into a mutable object."""
    value = owner_of(value)
    kind = type(value)
    if kind is Buffer:
        set_class(value, TaintedBuffer)
    elif not issubclass(kind, Tainted) and not issubclass(kind, SHARED):
        register.add(value)
    handovers.count += 1


@shortcut
def mark(value: Any) -> Any:
    """The tainted equal of an immutable value. Others may share it, so it is never changed."""
    if type(value) is str:
        return TaintedStr(value)
    if type(value) is TaintedStr:
        return value
    if issubclass(type(value), tuple):
        return map_tuple(mark, value)
    if type(value) is frozenset:
        return frozenset(map(mark, value))
    # A shared instance of a class of numbers is a named constant, and is compared by identity.
    return value if issubclass(type(value), int) and type(value) is not int else twin(value)


def map_tuple(function: Any, value: Any) -> Any:
    kind = type(value)
    if kind is not tuple and hasattr(kind, "n_sequence_fields"):
        fields, extras = value.__reduce__()[1]
        return kind(mark(tuple(fields)), {name: mark(part) for name, part in extras.items()})
    marked, is_same = [], True
    for part in tuple.__iter__(value):
        marked.append(new := function(part))
        is_same = is_same and new is part
    if is_same:
        return value
    copy = tuple.__new__(kind, marked)
    if kind is not tuple and hasattr(value, "__dict__"):
        vars(copy).update(vars(value))
    return copy


def _mark_fresh(value: Any) -> Any:
    """Taint, through and through, what native code has just made from user data."""
    kind = type(value)
    if kind is str:
        return TaintedStr(value)
    if kind is _MATCH[0]:
        return _box(value, _MATCH[1])
    if kind is bytes:
        return TaintedBytes(value)
    if kind is int:
        return TaintedInt(value)
    if value is None or kind is bool:
        return value
    if kind is tuple and len(value) == 3 and type(value[0]) is str:
        return TaintedStr(value[0]), mark_fresh(value[1]), mark_fresh(value[2])
    if kind is list or kind is tuple:
        # Such as `split` gives. PyPy's JIT inlines no loop, so the shortest have none.
        if len(value) == 1 and type(value[0]) is str:
            return kind((TaintedStr(value[0]),))
        if len(value) == 2 and type(value[0]) is str and type(value[1]) is str:
            return kind((TaintedStr(value[0]), TaintedStr(value[1])))
        texts = _tainted_texts(value)
        if texts is not None:
            return texts if kind is list else tuple(texts)
    return twin(value) if issubclass(kind, str) else _mark_structure(value, None)


mark_fresh = shortcut(_mark_fresh, "mark_fresh")


def _tainted_texts(parts: Any) -> list[Any] | None:
    texts = []
    for part in parts:
        if type(part) is str:
            texts.append(TaintedStr(part))
        elif type(part) is bytes:
            texts.append(TaintedBytes(part))
        elif part is None or type(part) is TaintedStr:
            texts.append(part)
        else:
            return None
    return texts


def _mark_structure(value: Any, seen: set[int] | None) -> Any:
    kind = type(value)
    if value is None or issubclass(kind, SCALARS):
        return twin(value)
    if issubclass(kind, tuple):
        return map_tuple(lambda part: _mark_structure(part, seen), value)
    if issubclass(kind, (list, dict, set)):
        _mark_contents(value, seen)
        return value
    if kind is frozenset:
        return mark(value)
    if kind is bytearray:
        return TaintedBuffer(value)
    return _mark_opaque(value)


def _mark_contents(container: Any, seen: set[int] | None) -> None:
    # Without recursion, since parsed documents nest deeply.
    pending = [container]
    seen = set() if seen is None else seen
    visits = 0

    def visit(part: Any) -> Any:
        kind = type(part)
        if kind is str:
            return TaintedStr(part)
        if kind is list or kind is dict:
            pending.append(part)
            return part
        if issubclass(kind, NESTED):
            if id(part) in seen:
                return part
            seen.add(id(part))
        return _mark_structure(part, seen)

    while pending:
        container = pending.pop()
        visits += 1
        if visits > 4096:  # See `_search` in values.py.
            if id(container) in seen:
                continue
            seen.add(id(container))
        if isinstance(container, list):
            list.__setitem__(container, slice(None), [visit(part) for part in container])
        else:
            if isinstance(container, dict):
                parts: Any = {mark(key): visit(part) for key, part in container.items()}
            else:
                parts = [mark(part) for part in container]
            container.clear()
            container.update(parts)


def _mark_opaque(value: Any) -> Any:
    kind = type(value)
    if issubclass(kind, (Tainted, *SHARED)) or kind is GeneratorType:
        return value
    if is_foreign(value):
        return register.foreign.marked(value)
    if register.foreign is not None and register.foreign.is_constant(kind):
        return value
    if issubclass(kind, BaseException):
        mark_error(value)
    elif issubclass(kind, BUFFERS):
        if not tainted(value):
            return _tainted_buffer(value)
    elif issubclass(kind, Box):
        set_class(value, _box_types(kind.__shown__)[1])
    elif hasattr(kind, "__slots__") or hasattr(value, "__dict__"):
        # An instance of a Python class: its attributes carry their own taint.
        if hasattr(kind, "__weakref__"):
            register.add(value)
    elif hasattr(kind, "__next__") or not _takes_weak_references(value):
        return always_tainted(value)
    else:
        register.add(value)
    return value


def _tainted_buffer(buffer: Any) -> Any:
    # The bytes under a view may be a constant, which must stay clean for its other users.
    if type(owner_of(buffer)) is bytes and buffer.format == "B" and buffer.ndim == 1:
        return memoryview(TaintedBytes(buffer.tobytes()))
    taint_object(buffer)
    return buffer


def _takes_weak_references(value: Any) -> bool:
    try:
        ref(value)
    except TypeError:
        return False
    return True


def mark_error(error: BaseException) -> None:
    """Taint an exception that native code raised: its message may quote the input."""
    if isinstance(error, StopIteration):
        return
    if is_foreign(error):
        register.hold(error)
    error.args = tuple([twin(p) if isinstance(p, (str, bytes)) else p for p in error.args])
    if type(error).__module__ == "builtins":
        for name in ERROR_FIELDS:
            field = getattr(error, name, None)
            if type(field) is str or type(field) is bytes:
                setattr(error, name, twin(field))


def unwrap(value: Any) -> Any:
    """A copy of nested built-in containers that has no twin in it."""
    kind = type(value)
    if kind is dict:
        return {unwrap(key): unwrap(part) for key, part in value.items()}
    if kind is list or kind is tuple or kind is set or kind is frozenset:
        return kind(map(unwrap, value))
    return value.__boxed__ if issubclass(kind, Box) else plain(value)


class Box(Disguised):
    """Stands in for a native object that can be neither subclassed nor weakly referred to."""

    __slots__ = ("__boxed__",)
    __boxed__: Any


_NOT_FORWARDED = """
    __class__ __new__ __init__ __del__ __doc__ __module__ __dir__ __getattribute__ __setattr__
    __delattr__ __class_getitem__ __init_subclass__ __subclasshook__
""".split()
_boxes: dict[type, tuple[Any, Any]] = {}


def _box(value: Any, kind: Any) -> Any:
    box = object.__new__(kind)
    box.__boxed__ = value
    return box


def boxed(value: Any) -> Any:
    """Wrap a clean native object so that it turns tainted when it is given user data."""
    return _box(value, _box_types(type(value))[0])


def always_tainted(value: Any) -> Any:
    return _box(value, _box_types(type(value))[1])


def _box_types(kind: Any) -> tuple[Any, Any]:
    if kind not in _boxes:
        names = [name for name in dir(kind) if name not in _NOT_FORWARDED]
        clean = disguise(kind, (Box,), **{n: _forward(kind, n, False) for n in names})
        marked = disguise(kind, (clean, Tainted), **{n: _forward(kind, n, True) for n in names})
        _boxes[kind] = clean, marked
    return _boxes[kind]


def _forward(kind: Any, name: str, is_tainted: bool) -> Any:
    native = getattr(kind, name)
    if native is None:
        return None
    if not callable(native):
        if is_tainted:
            return property(lambda box: mark(getattr(box.__boxed__, name)))
        return property(lambda box: getattr(box.__boxed__, name))

    def on_tainted(box: Any, /, *args: Any, **kwargs: Any) -> Any:
        if args and issubclass(type(args[0]), Box):
            args = (args[0].__boxed__, *args[1:])
        handovers.count += 1
        result = native(box.__boxed__, *args, **kwargs)
        return box if result is box.__boxed__ else mark_fresh(result)

    def on_clean(box: Any, /, *args: Any, **kwargs: Any) -> Any:
        if carries(args) or (kwargs and carries(kwargs)) or tainted(box.__boxed__):
            set_class(box, _boxes[kind][1])
            if is_foreign(box.__boxed__):
                register.add(box.__boxed__)
            return on_tainted(box, *args, **kwargs)
        result = native(box.__boxed__, *args, **kwargs)
        return boxed(result) if type(result) is kind else result

    return on_tainted if is_tainted else on_clean


def _match_types() -> tuple[Any, Any]:
    """Matches are the commonest box by far, so `mark_fresh` knows their type beforehand."""
    succeed = 1
    engine: Any = __import__("_sre")
    kind = type(engine.compile("", 0, [succeed], 0, {}, ()).match(""))
    return kind, _box_types(kind)[1]


_MATCH = _match_types()
share(mark_fresh=_mark_fresh, mark_error=mark_error)
