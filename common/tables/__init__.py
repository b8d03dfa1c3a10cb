"""The one table reader: files as people save them, into DuckDB. See docs/tables.md."""

from hushkit.common.tables.load import load_table, load_text, table_name
from hushkit.common.tables.options import ReadOptions

__all__ = ["ReadOptions", "load_table", "load_text", "table_name"]
