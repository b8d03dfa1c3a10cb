"""Fetch one record from a single server, which does not learn which. See docs/mage/pir.md."""

from hushkit.mage.ckks.pir.client import query, read
from hushkit.mage.ckks.pir.server import answer, pack

__all__ = ["answer", "pack", "query", "read"]
