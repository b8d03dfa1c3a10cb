"""The kernel in use, and `HUSHKIT_KERNEL`, which forces one."""

import os

from hushkit.common.errors import UsageError
from hushkit.native.kernels.selection import available, in_use, use

__all__ = ["apply_override", "available", "in_use"]


def apply_override() -> None:
    name = os.environ.get("HUSHKIT_KERNEL")
    if not name:
        return
    if name not in available():
        raise UsageError(
            f"HUSHKIT_KERNEL is {name!r}, which this CPU cannot run",
            hint=f"Unset it, or choose from: {', '.join(available())}.",
        )
    use(name)
