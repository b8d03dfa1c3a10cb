"""Settings for PyPy's JIT. They change speed alone."""

from __future__ import annotations

import sys

from ..exits import verdicts
from ..flow import operators, rules
from ..interpreter import real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The hooks lengthen every trace; this is the most that PyPy 7.3.11 takes.
_TRACE_LIMIT = 16384
_jit: Any = __import__("pypyjit")
_importing = False


def _resume() -> None:
    _jit.set_param(**{name: _jit.defaults[name] for name in ("threshold", "function_threshold")})


def _run_module(code: Any, namespace: Any) -> None:
    """Imports call the hooks often enough to have them compiled, too late to repay it."""
    global _importing
    if _importing or verdicts.user_data_arrived():
        real.exec(code, namespace)
        return
    _importing = True
    _jit.set_param("off")
    try:
        real.exec(code, namespace)
    finally:
        _importing = False
        _resume()


def install() -> None:
    # PyPy fades its counts of calls as memory is allocated and traces are made. The hooks do more
    # of both, so that what runs once a request would never be counted often enough to compile.
    _jit.set_param(trace_limit=_TRACE_LIMIT, decay=0)
    # When a trace grows too long, PyPy stops inlining the outermost function that is to blame,
    # everywhere. That must not be a hook, so these, which run any of the app's code, stay apart.
    for function in (operators.any_item, rules.watched):
        _jit.dont_trace_here(0, False, function.__code__)
    # Warnings and tracebacks pass over the frames of this file name.
    _run_module.__code__ = _run_module.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    sys.modules["_frozen_importlib_external"].exec = _run_module  # type: ignore[attr-defined]
    # An app may serve from within an import that never ends.
    verdicts.on_first_user_data.append(_resume)
