"""Respell letters as escapes, at random.

HTML, CSS and JavaScript each have escapes that their parsers read as the letter itself, so a
variant parses to the same tree. Finding where they are allowed is the slow part, and is done once.
"""

import secrets
from collections.abc import Iterable
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

# The farthest apart that two escapes lie, counted in letters that may be respelled.
LONGEST_GAP = 12


class Rule(IntEnum):
    KEEP = 0
    DROP = 1
    ENTITY = 2
    CSS = 3
    STRING = 4
    NAME = 5


_FORMS = {
    Rule.ENTITY: ("&#{0};", "&#x{0:x};"),
    Rule.CSS: ("\\{0:x} ", "\\0{0:X} "),
    Rule.STRING: ("\\x{0:02x}", "\\u{0:04x}"),
    Rule.NAME: ("\\u{0:04x}", "\\u{{{0:X}}}"),
}
_WIDTH = 8


def _escape_table() -> NDArray[np.uint8]:
    table = np.zeros((len(Rule), 2, 128, _WIDTH), np.uint8)
    for rule, forms in _FORMS.items():
        for index, form in enumerate(forms):
            for letter in range(128):
                escape = form.format(letter).encode()
                table[rule, index, letter, : len(escape)] = list(escape)
    return table


_ESCAPES = _escape_table()


class Marks:
    """The rule for each byte of a text."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self.rules = bytearray(len(text))

    def mark(self, spans: Iterable[tuple[int, int]], rule: Rule) -> None:
        byte = bytes([rule])
        for start, end in spans:
            self.rules[start:end] = byte * (end - start)


class Respelling:
    def __init__(self, marks: Marks, comment: str) -> None:
        """`comment` formats a closing comment, so that even a text without letters varies."""
        rules = np.frombuffer(marks.rules, np.uint8)
        kept = rules != Rule.DROP
        self._text = np.frombuffer(marks.text, np.uint8)[kept]
        self._rules = rules[kept]
        self._comment = comment

    def draw(self, random: np.random.Generator) -> bytes:
        text, rules = self._text, self._rules
        is_letter = ((text | 0x20) - np.uint8(ord("a"))) < 26
        allowed = np.flatnonzero(is_letter & (rules != Rule.KEEP))
        steps = random.integers(LONGEST_GAP // 2, LONGEST_GAP + 1, len(allowed) // 6 + 1)
        picks = np.cumsum(steps) - random.integers(1, steps[0] + 1)
        places = allowed[picks[picks < len(allowed)]]
        escapes = _ESCAPES[rules[places], random.integers(0, 2, len(places)), text[places]]
        lengths = np.count_nonzero(escapes, axis=1)
        repeats = np.ones(len(text), np.intp)
        repeats[places] = lengths
        variant = np.repeat(text, repeats)
        starts = places + np.cumsum(lengths - 1) - (lengths - 1)
        variant[(starts[:, None] + np.arange(_WIDTH))[escapes != 0]] = escapes[escapes != 0]
        return variant.tobytes() + self._comment.format(secrets.token_hex(8)).encode()
