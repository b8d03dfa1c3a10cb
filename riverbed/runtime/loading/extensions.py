"""Load a library's native code, and tell `flow/foreign.py` what came with it."""

from __future__ import annotations

from ..exits import connections, descriptors, files, verdicts
from ..flow import calls, foreign
from ..interpreter import PYPY, posix
from ..settings import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# User data would come in, or go to a terminal or a file, where no hook can see it.
_REFUSED = frozenset(
    "uvloop httptools readline _curses _curses_panel _tkinter _dbm _gdbm ossaudiodev".split()
)
_LONGEST_PATH = 4096
# Libraries use its C interface, which its Python equal lacks.
DATES = "_datetime"

_loading: dict[str, set[int]] = {}


def is_allowed(name: str, falls_back: Callable[[], bool]) -> bool:
    """Python code keeps taint more closely, so a library that has some for the purpose uses it."""
    library = name.partition(".")[0]
    if PYPY or library in _REFUSED or library.startswith("_test"):
        return False
    return library in foreign.libraries or library == DATES or not falls_back()


def begin(name: str) -> None:
    _loading[name] = foreign.before_loading()
    foreign.libraries.add(name.partition(".")[0])


def executing(original: Any, module: Any, /) -> Any:
    try:
        return original(module)
    finally:
        name = getattr(getattr(module, "__spec__", None), "name", "")
        if name in _loading:
            foreign.loaded(name, _loading.pop(name))
            calls.forget_rules()


def _names_user_data(value: Any) -> bool:
    """Native code can open a path, or read a descriptor, by itself."""
    kind = type(value)
    if hasattr(kind, "_riverbed_below"):
        try:
            return bool(value._riverbed_tainted or descriptors.gave_user_data(value.fileno()))
        except (OSError, ValueError):
            return False
    if hasattr(kind, "__fspath__"):
        value, kind = posix.fspath(value), str
    if kind not in (str, bytes) or not 0 < len(value) < _LONGEST_PATH:
        return False
    try:
        return verdicts.shown(value) == verdicts.HIDDEN or (
            posix.access(value, posix.F_OK) and files.path_tainted(value)
        )
    except ValueError:
        return False


def install(is_standard: Callable[[str], bool]) -> None:
    vars(foreign.exits).update(
        is_standard=is_standard,
        names_user_data=_names_user_data,
        note_native_writer=files.note_native_writer,
        clean_connections_among=connections.clean_among,
        close_clean_connections=bool if settings.tracing else connections.close_clean,
    )
