"""Byte counts as people write them."""

import re
from fractions import Fraction

from hushkit.common.errors import UsageError

_PREFIXES = "KMGT"
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?) *(?:([KMGT])(I?B|I)?|B)?", re.ASCII)


def parse_size(size: str | int) -> int:
    """Read `64MiB`, `1.5 GB` or a count. `MB` is 10^6; `MiB` and a bare `M` are 2^20."""
    match = _SIZE.fullmatch(str(size).strip().upper())
    if match is None:
        raise UsageError(f"{size!r} is not a size", hint="Write one like 64MiB or 2GB.")
    number, prefix, suffix = match.groups()
    base = 1000 if suffix == "B" else 1024
    return int(Fraction(number) * base ** (_PREFIXES.index(prefix) + 1 if prefix else 0))


def format_size(count: float) -> str:
    if count < 1024:
        return f"{count:.0f} B"
    power = min((int(count).bit_length() - 1) // 10, len(_PREFIXES))
    return f"{count / 1024**power:.1f} {_PREFIXES[power - 1]}iB"
