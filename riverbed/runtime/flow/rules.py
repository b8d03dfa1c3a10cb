"""How taint crosses a call to native code.

A rule takes the callee and its arguments, and makes the call. The general one: the result is
tainted if any input was, or if the callee was handed user data while it ran.
"""

from __future__ import annotations

import sys

from .choosing import chosen
from .marking import Box, boxed, mark, mark_error, mark_fresh, taint_object, unwrap
from .operators import Watched, each, item, key_tainted, materialised, store, taint_key
from .shortcuts import shortcut
from .tainted_types import (
    Buffer,
    Disguised,
    Tainted,
    TaintedBytes,
    TaintedInt,
    TaintedStr,
    handovers,
    plain,
    twin,
)
from .values import BUFFERS, carries, inert, is_foreign, register, tainted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..interpreter import Function


def from_user_data(callee: Any, args: Any, kwargs: Any) -> Any:
    """Make a call that is known to have a tainted input."""
    try:
        result = callee(*args, **kwargs) if kwargs else callee(*args)
    except Exception as error:
        mark_error(error)
        raise
    return mark_fresh(result)


def watched(callee: Any, args: Any, kwargs: Any) -> Any:
    before = handovers.count
    try:
        result = callee(*args, **kwargs) if kwargs else callee(*args)
    except Exception as error:
        if handovers.count != before:
            mark_error(error)
        raise
    if handovers.count != before:
        return mark_fresh(result)
    return Buffer(result) if type(result) is bytearray else result


def function(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not kwargs:
        if not args:
            return callee()
        if len(args) == 1 and inert(args[0]):
            return callee(args[0])
    if carries(args) or (kwargs and carries(kwargs)):
        return from_user_data(callee, args, kwargs)
    return watched(callee, args, kwargs)


def method(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a method that leaves its object as it was."""
    kind = type(callee.__self__)
    # The commonest calls by far, so they make no further call that they can do without.
    if not kwargs:
        if kind is TaintedStr or kind is TaintedBytes:
            try:
                result = callee(*args)
            except Exception as error:
                mark_error(error)
                raise
            return TaintedStr(result) if type(result) is str else mark_fresh(result)
        if (kind is str or kind is bytes) and (
            not args or (len(args) <= 2 and type(args[0]) is str and type(args[-1]) is str)
        ):
            return callee(*args)
    if carries(callee.__self__) or carries(args) or (kwargs and carries(kwargs)):
        return from_user_data(callee, args, kwargs)
    return watched(callee, args, kwargs)


def stateful(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a method that may keep its arguments: the default, as it loses nothing."""
    owner = callee.__self__
    if carries(args) or (kwargs and carries(kwargs)):
        taint_object(owner)
        return from_user_data(callee, args, kwargs)
    if carries(owner):
        return from_user_data(callee, args, kwargs)
    before = handovers.count
    result = watched(callee, args, kwargs)
    if handovers.count != before:
        taint_object(owner)
    return result


def unbound(rule: Function, bind: Any) -> Function:
    """Adapt a method's rule to a call through its class, as in `str.lower(text)`."""

    def call(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not args or args[0] is None:
            return function(callee, *args, **kwargs)
        if issubclass(type(args[0]), Box):
            return getattr(args[0], callee.__name__)(*args[1:], **kwargs)
        return rule(bind(callee, args[0]), *args[1:], **kwargs)

    return call


def _listed(iterable: Any) -> Any:
    kind = type(iterable)
    if kind is list or kind is tuple or issubclass(kind, (str, bytes, int, *BUFFERS)):
        return iterable
    if hasattr(kind, "__bytes__") or not (
        hasattr(kind, "__iter__") or hasattr(kind, "__getitem__")
    ):
        return iterable
    return iterable if is_foreign(iterable) and hasattr(kind, "tobytes") else list(each(iterable))


def consuming(rule: Function) -> Function:
    """For a callee that reads its first argument to the end."""

    def call(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1:
            return rule(callee, _listed(args[0]), **kwargs)
        return rule(callee, *map(_listed, args[:1]), *args[1:], **kwargs)

    return call


def joining(callee: Any, /, *args: Any) -> Any:
    if len(args) != 1:
        return callee(*args)
    parts = args[0] if type(args[0]) is list else _listed(args[0])
    result = callee(parts)
    if _any_tainted(parts) or tainted(callee.__self__):
        return mark_fresh(result)
    return Buffer(result) if type(result) is bytearray else result


def _any_tainted(parts: Any) -> bool:
    for part in parts:
        if type(part) is not str and (type(part) is TaintedStr or tainted(part)):
            return True
    return False


def iterating(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a callee that only rearranges the items of its arguments."""
    if len(args) == 1:
        return callee(each(args[0]), **kwargs) if kwargs else callee(each(args[0]))
    if len(args) == 2:
        return callee(each(args[0]), each(args[1]), **kwargs)
    return callee(*map(each, args), **kwargs)


def comparing(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For `min` and `max`, which iterate only over a lone argument."""
    return iterating(callee, *args, **kwargs) if len(args) == 1 else callee(*args, **kwargs)


def numbering(callee: Any, /, iterable: Any, start: Any = 0) -> Any:
    pairs = callee(each(iterable), start)
    return ((twin(number), part) for number, part in pairs) if tainted(start) else pairs


def keyed(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a look-up by the first argument."""
    result = callee(*args, **kwargs) if kwargs else callee(*args)
    if not args or type(args[0]) is str or not key_tainted(args[0]):
        return result
    # A default may be a sentinel, which must keep its identity.
    return result if len(args) > 1 and result is args[1] else chosen(result)


def searching(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a position or count in a container that may be too long to search for taint."""
    if any(map(key_tainted, args)):
        return from_user_data(callee, args, kwargs)
    return callee(*args, **kwargs)


def quoting(callee: Any, /, *args: Any) -> Any:
    """For a callee whose errors repeat a name that it was given, and whose result holds none."""
    try:
        return callee(*args)
    except (AttributeError, LookupError) as error:
        if any(map(tainted, args[:2])):
            mark_error(error)
        raise


def translating(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and type(args[0]) is not dict and not isinstance(args[0], (str, list, tuple)):
        return method(callee, Watched(args[0]), **kwargs)
    return method(callee, *args, **kwargs)


def attribute(callee: Any, /, *args: Any) -> Any:
    if len(args) < 2 or type(args[1]) is str or not tainted(args[1]):
        return callee(*args)
    try:
        result = callee(*args)
    except AttributeError as error:
        mark_error(error)
        raise
    return result if len(args) > 2 and result is args[2] else chosen(result)


def storing(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For `dict.setdefault` and `dict.__setitem__`."""
    if kwargs or len(args) != 2 or not key_tainted(args[0]):
        return callee(*args, **kwargs) if kwargs else callee(*args)
    size = dict.__len__(callee.__self__)
    result = callee(args[0], mark(args[1]))
    if dict.__len__(callee.__self__) == size:
        taint_key(callee.__self__, args[0])
    return chosen(result)


def adding(callee: Any, /, *args: Any) -> Any:
    """For `set.add`, which would keep an equal clean member."""
    if len(args) == 1 and tainted(args[0]):
        set.discard(callee.__self__, args[0])
    return callee(*args)


def subscripting(callee: Any, /, *args: Any) -> Any:
    if len(args) == 2:
        return item(*args)
    return store(args[2], args[0], args[1]) if len(args) == 3 else callee(*args)


def filling(position: int) -> Function:
    """For a callee that writes into the buffer at `position`."""

    def call(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        before = handovers.count
        result = callee(*args, **kwargs)
        if handovers.count == before and not carries((getattr(callee, "__self__", None), args)):
            return result
        for buffer in args[position : position + 1]:
            taint_object(buffer)
        return twin(result)

    return call


def length(callee: Any, /, *args: Any) -> Any:
    return length_of_one(callee, args[0]) if len(args) == 1 else callee(*args)


@shortcut
def length_of_one(_callee: Any, value: Any) -> Any:
    kind = type(value)
    if kind is str or kind is list or kind is tuple or kind is dict or kind is bytes:
        return len(value)
    if kind is TaintedStr or tainted(value):
        return TaintedInt(len(value))
    before = handovers.count
    size = len(value)
    return size if handovers.count == before else TaintedInt(size)


def size_in_bytes(buffer: Any) -> Any:
    return mark(buffer.nbytes) if tainted(buffer) else buffer.nbytes


@shortcut
def type_of_one(_callee: Any, value: Any) -> Any:
    kind = type(value)
    if kind is TaintedStr or kind is str:
        return str
    return kind.__shown__ if issubclass(kind, Disguised) else kind


def type_of(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs:
        return type_of_one(callee, args[0])
    if len(args) == 3 and isinstance(args[2], dict) and "__module__" not in args[2]:
        # `type` would take the module from this frame.
        module = sys._getframe(1).f_globals.get("__name__", "builtins")
        args = (args[0], args[1], {**args[2], "__module__": module})
    return callee(*args, **kwargs)


def text_of(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For `str`, whose commonest arguments need no search."""
    if len(args) == 1 and not kwargs and (inert(args[0]) or issubclass(type(args[0]), Tainted)):
        return callee(args[0])
    return function(callee, *args, **kwargs)


def printing(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    return callee(*[text_of(str, value) for value in args], **kwargs)


def making_buffer(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    args = tuple(map(materialised, args))
    return function(Buffer if callee is bytearray else callee, *args, **kwargs)


def boxing(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For the maker of an object that will be fed data, and that the register cannot hold."""
    made = function(callee, *args, **kwargs)
    native = type(made).__module__ in ("zlib", "_bz2", "_lzma", "builtins", "__pypy__.builders")
    return boxed(made) if native and not issubclass(type(made), Disguised) else made


def exact(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a callee that rejects subclasses."""
    if carries(args) or carries(kwargs):
        return from_user_data(callee, unwrap(args), unwrap(kwargs))
    return callee(*args, **kwargs)


def undisguised(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a callee that rejects subclasses, and whose result holds no data."""
    return callee(*unwrap(args), **unwrap(kwargs))


def interning(callee: Any, /, *args: Any) -> Any:
    if len(args) == 1 and tainted(args[0]):
        return twin(callee(plain(args[0])))
    return callee(*args)


def matching(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For the methods of a compiled pattern."""
    if carries(args) or register.has(callee.__self__) or (kwargs and carries(kwargs)):
        return from_user_data(callee, args, kwargs)
    return callee(*args, **kwargs) if kwargs else callee(*args)


def calling_back(callback: Function, from_user: bool) -> Function:
    """Wrap a function that native code will call, to carry taint in both directions."""

    def call(*args: Any) -> Any:
        result = callback(*map(mark_fresh, args)) if from_user else callback(*args)
        if carries(result):
            handovers.count += 1
        return result

    return call
