"""Compile clean regular expressions without the hooks, which cost PyPy a quarter of its start."""

from __future__ import annotations

from ..interpreter import ModuleType, read_file, real
from ..loading.compiling import compile_untracked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _not_rewritten(module: Any) -> Any:
    copy, path = ModuleType(module.__name__), module.__file__
    real.exec(compile_untracked(read_file(path), path), vars(copy))
    return copy


def model_compiler(module: Any) -> None:
    tracked, bare = module.compile, _not_rewritten(module)
    bare.sre_parse = _not_rewritten(module.sre_parse)

    def compile(p: Any, flags: Any = 0) -> Any:
        is_clean = (type(p) is str or type(p) is bytes) and type(flags) is int
        return (bare.compile if is_clean else tracked)(p, flags)

    # The parser's warnings count frames.
    module.compile = __import__("__pypy__").hidden_applevel(compile)
