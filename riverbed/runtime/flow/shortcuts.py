"""Put `_shortcuts.c` in front of a function. Without it all means the same, and is slower."""

from __future__ import annotations

import _imp
import sys

from ..interpreter import PYPY, FunctionType, GeneratorType, MethodType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    Hook = TypeVar("Hook")


def _load() -> Any:
    # A build for debugging or for free threads has another ABI.
    if PYPY or sys.abiflags:
        return None
    path = _load.__code__.co_filename.rpartition("/")[0] + "/_shortcuts.abi3.so"
    spec = sys.modules["_frozen_importlib"].ModuleSpec("_shortcuts", None, origin=path)
    try:
        return _imp.create_dynamic(spec)
    except ImportError:  # It was built for another C library.
        return None


_native = _load()


def share(**names: Any) -> None:
    """Let the C see these, under the same names."""
    for name, value in names.items() if _native else ():
        _native.share(name, value)


def shortcut(function: Hook, name: str = "", *details: Any) -> Hook:
    """The C function of that name, which calls `function` for what it does not settle itself."""
    if _native is None:
        return function
    target = (function, *details) if details else function
    return _native.bind(name or function.__name__, target)  # type: ignore[attr-defined,no-any-return]


share(FunctionType=FunctionType, GeneratorType=GeneratorType, MethodType=MethodType)
