"""The hooks for `x.name(...)`, where the name is that of a method of a built-in type.

Asking a bound method what it is costs more than calling it. So these are given the object, and
know the name. The rewriter uses one only if the arguments leave nothing to check when the object
is clean and exactly a built-in type, as in `text.split(",")` or `rows.append(row)`.
"""

from __future__ import annotations

import sys

from ..interpreter import MethodType
from .calls import prepare
from .marking import mark_error, mark_fresh
from .shortcuts import shortcut
from .tainted_types import TaintedBytes, TaintedStr

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..interpreter import Function

# These only move references, whatever they are given.
MOVING = frozenset("append insert update copy clear sort reverse remove discard".split())
# These need no rule if their first argument is written out.
KEYED = frozenset("get pop setdefault".split())
# These need none if all their arguments are.
TEXTUAL = frozenset(
    """
    capitalize casefold count decode encode find hex index lower lstrip partition removeprefix
    removesuffix replace rfind rpartition rsplit rstrip split splitlines strip title upper
    """.split()
)


def _tainting(native: Any) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            result = native(*args, **kwargs) if kwargs else native(*args)
        except Exception as error:
            mark_error(error)
            raise
        return TaintedStr(result) if type(result) is str else mark_fresh(result)

    return call


def _of_text(name: str) -> Function:
    on_text = _tainting(getattr(str, name)) if hasattr(str, name) else None
    on_bytes = _tainting(getattr(bytes, name)) if hasattr(bytes, name) else None

    def fetch(owner: Any) -> Any:
        kind = type(owner)
        if kind is TaintedStr and on_text:
            return MethodType(on_text, owner)
        if kind is str or kind is bytes:
            return getattr(owner, name)
        if kind is TaintedBytes and on_bytes:
            return MethodType(on_bytes, owner)
        return prepare(getattr(owner, name))

    return fetch


def _of_container(name: str) -> Function:
    def fetch(owner: Any) -> Any:
        kind = type(owner)
        if kind is list or kind is dict:
            return getattr(owner, name)
        return prepare(getattr(owner, name))

    return fetch


HOOKS = {
    f".{name}": shortcut((_of_text if name in TEXTUAL else _of_container)(name), "fetch", name)
    for name in map(sys.intern, TEXTUAL | MOVING | KEYED)
}
