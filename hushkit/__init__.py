"""Four privacy systems on one cryptographic core: splinter, mage, veil and riverbed."""

from hushkit.common.errors import Error, PeerError, UsageError

__all__ = ["Error", "PeerError", "UsageError"]
