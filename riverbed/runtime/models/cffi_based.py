"""PyPy writes some native modules in Python over cffi. They get the rules for native code."""

from __future__ import annotations

from ..flow import rules
from ..flow.calls import prepare
from ..flow.marking import taint_object
from ..flow.values import carries
from ..interpreter import MethodType, is_python_function, replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _as_method(original: Any) -> Any:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return rules.stateful(MethodType(original, self), *args, **kwargs)

    method.__name__, method.__doc__ = original.__name__, original.__doc__
    return method


def _as_constructor(original: Any) -> Any:
    def construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
        made = original(kind, *args, **kwargs)
        if carries(args) or carries(kwargs):
            taint_object(made)
        return made

    return staticmethod(construct)


def treat_as_native(kind: Any) -> None:
    for name, member in list(vars(kind).items()):
        if name == "__new__" and is_python_function(kind.__new__):
            kind.__new__ = _as_constructor(kind.__new__)
        elif is_python_function(member) and (name == "__init__" or not name.startswith("_")):
            setattr(kind, name, _as_method(member))


def model_as_native(module: Any) -> None:
    done: set[type] = {object}
    for name, member in list(vars(module).items()):
        if getattr(member, "__module__", None) != module.__name__:
            continue
        if is_python_function(member) and not name.startswith("_"):
            replace(module, name, rules.function)
        elif isinstance(member, type) and not issubclass(member, (BaseException, tuple)):
            for ancestor in set(member.__mro__) - done:
                done.add(ancestor)
                treat_as_native(ancestor)


def model_bisect(module: Any) -> None:
    """In Python it only compares, which carries no taint; on CPython it is native."""
    replace(module, "bisect bisect_left bisect_right", rules.searching)


def model_contexts(module: Any) -> None:
    """The one call that the module makes for the app."""
    original = module.Context.run

    def run(self: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original(self, prepare(function), *args, **kwargs)

    module.Context.run = run
