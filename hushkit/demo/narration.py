"""How a demo tells what happens, and checks it."""

import textwrap

from hushkit.common.console.messages import printable
from hushkit.common.errors import Error

_WIDTH = 100


def heading(text: str) -> None:
    print(f"\n{text}", flush=True)


def say(text: str) -> None:
    lines = textwrap.fill(printable(text), _WIDTH, initial_indent="  ", subsequent_indent="    ")
    print(lines, flush=True)


def check(holds: bool, claim: str) -> None:
    if not holds:
        raise Error(f"wrong result; it is not true that: {claim}")
    say(f"ok: {claim}")
