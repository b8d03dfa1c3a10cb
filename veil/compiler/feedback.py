"""What a page was refused at run time, as the shell's debug mode and the audit write it."""

from pathlib import Path
from typing import Literal

import msgspec

from hushkit.common.errors import UsageError


class Blocked(msgspec.Struct):
    page: str
    url: str
    reason: str
    """`missing`, `synchronous` (it must be delivered with the page), or a sentence."""


class _Feedback(msgspec.Struct):
    format: Literal[1]
    blocked: list[Blocked]


def read_feedback(path: Path) -> list[Blocked]:
    try:
        return msgspec.json.decode(
            path.read_bytes().removeprefix(b"\xef\xbb\xbf"), type=_Feedback
        ).blocked
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise UsageError(
            f"cannot read feedback from {path}: {error}",
            hint="Save it from the shell's debug mode, or from `hushkit veil audit --format json`.",
        ) from error
