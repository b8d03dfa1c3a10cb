"""The names by which rewritten code finds the hooks, among the built-in names."""

from __future__ import annotations

import builtins

from ..flow import calls, keywords, marking, methods, operators, rules, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PREFIX = "_@"


def hook_name(name: str) -> str:
    """No source text can spell the result, so it meets none of the app's names."""
    return _PREFIX + name


HOOKS = {
    hook_name(name): hook
    for name, hook in {
        **operators.HOOKS,
        **methods.HOOKS,
        "prepare": calls.prepare,
        "handed": values.handed,
        "call len": rules.length_of_one,
        "call type": rules.type_of_one,
        "call str": rules.text_of,
        "call getattr": rules.attribute,
        "call setattr": rules.quoting,
        "nbytes": rules.size_in_bytes,
        "mark": marking.mark,
        "keywords": keywords.passing,
        "received": keywords.received,
    }.items()
}


class _Reinstaller:
    """CPython resets the built-in names before the last finalisers run, which need the hooks."""

    def __del__(self, names: Any = vars(builtins), hooks: Any = HOOKS) -> None:  # noqa: B008
        names.update(hooks)


def install() -> None:
    vars(builtins).update(HOOKS)
    setattr(builtins, hook_name("reinstaller"), _Reinstaller())


def supply(namespace: dict[str, Any]) -> None:
    """Make the hooks visible to code that runs with built-in names of its own."""
    names = namespace.get("__builtins__", builtins)
    if names is not builtins and names is not vars(builtins):
        dict.update(namespace, HOOKS)


def is_rewritten(code: Any) -> bool:
    if any(name.startswith(_PREFIX) for name in code.co_names):
        return True
    return any(is_rewritten(part) for part in code.co_consts if type(part) is type(code))
