"""The one table reader: files as people save them, into DuckDB. See docs/tables.md."""

from importlib import import_module
from typing import TYPE_CHECKING

from hushkit.common.tables.options import ReadOptions

if TYPE_CHECKING:
    from hushkit.common.tables.load import load_table, load_text, table_name

__all__ = ["ReadOptions", "load_table", "load_text", "table_name"]


def __getattr__(name: str) -> object:
    """Load DuckDB only for those who use it, since its code alone strains a small budget."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module("hushkit.common.tables.load"), name)
