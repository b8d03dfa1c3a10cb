"""Refuse markup whose depth would cost the parser minutes: its time grows with the square."""

import re
from collections import Counter

MAX_DEPTH = 10_000
_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|textarea)\b.*?(?:</\1|\Z)|<(/?)([a-z][^\s/<>]*)[^<>]*",
    re.DOTALL | re.IGNORECASE,
)
# These have no end tag, or are ended by the next of their kind.
_FLAT = {
    *("a", "area", "base", "br", "col", "dd", "dt", "embed", "hr", "img", "input", "li", "link"),
    *("meta", "option", "optgroup", "p", "param", "rp", "rt", "source", "tbody", "td", "th", "tr"),
    *("track", "wbr"),
}
_FOREIGN = ("svg", "math")


def check_depth(markup: str) -> None:
    """An estimate, since the true depth is known only after parsing."""
    if markup.count("<") - markup.count("</") <= MAX_DEPTH:
        return
    stack: list[str] = []
    held: Counter[str] = Counter()
    depth = 0
    for tag in _TAG.finditer(markup):
        name = (tag[3] or "").lower()
        if tag[2]:
            while held[name]:
                ended = stack.pop()
                held[ended] -= 1
                depth -= ended not in _FLAT
                if ended == name:
                    break
        elif name and not (tag[0].endswith("/") and any(held[kind] for kind in _FOREIGN)):
            stack.append(name)
            held[name] += 1
            depth += name not in _FLAT
            if depth > MAX_DEPTH:
                raise RecursionError
