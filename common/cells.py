"""What a cell's text says by itself: that it is missing, a formula, or a value and not a name."""

import re
from enum import Enum, auto

SPACES = " \t\r\n\u00a0\u202f\ufeff"
KEPT = "\ufdd0"
"""A noncharacter before a cell that its file put in quotes for no other reason than to keep it."""

ALWAYS_MISSING = ("NA", "N/A", "n/a", "#N/A", "NULL", "\\N", "<NA>")
# Ordinary words too, so in text they count only if the file also uses them among numbers.
SOMETIMES_MISSING = (
    "null",
    "NaN",
    "nan",
    "NaT",
    "None",
    "na",
    "n.a.",
    "-",
    "\u2013",
    "\u2014",
    ".",
    # What a spreadsheet leaves where a formula failed.
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
MISSING = (*ALWAYS_MISSING, *SOMETIMES_MISSING)
TRUE = ("true", "wahr", "vrai", "verdadero")
FALSE = ("false", "falsch", "faux", "falso")

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_HARMLESS = re.compile(
    r"[-+][$€£]?\.?\d+([., \xa0]\d+)*([eE][-+]?\d+|[ \xa0]?[$€£%])?|\+[\d ()./-]+|[-+=@ ]+",
    re.ASCII,
)


def is_formula(text: str) -> bool:
    """A signed amount, a telephone number and a lone sign are not."""
    return bool(_FORMULA.match(text)) and not _HARMLESS.fullmatch(text)


def is_escaped(text: str) -> bool:
    return text.startswith("'") and is_formula(text.lstrip("'"))


def needs_keeping(text: str) -> bool:
    """Whether the reader would trim it, or take it for no value."""
    return not text or text in MISSING or text != text.strip(SPACES)


def tidy(cell: str) -> str:
    """Trim, and unwrap ="007", with which exports keep Excel off zeros."""
    cell = cell.strip(SPACES)
    return cell[2:-1] if len(cell) > 2 and cell.startswith('="') and cell.endswith('"') else cell


class Kind(Enum):
    WORD = auto()
    FIGURE = auto()  # a number, date or time
    CODE = auto()  # more likely a value than a name
    IDENTIFIER = auto()  # never a column's name


_PATTERNS = {
    Kind.IDENTIFIER: (
        r"[^@\s]+@[^@\s]+\.\w+|[a-z][a-z0-9+]*://\S+|www\.\S+"
        r"|\d{1,3}(\.\d{1,3}){3}([/:]\d+)?|(?=.*\d)[0-9a-f]{0,4}(:[0-9a-f]{0,4}){3,7}(/\d+)?"
        r"|[0-9a-f:]*::[0-9a-f:]*\d[0-9a-f:/]*|[0-9a-f]{2}(-[0-9a-f]{2}){5}"
        r"|\{?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\}?|(0x)?[0-9a-f]{24,}(:\d+)?"
        r"|0x[0-9a-f]+|(?=(.*\d[a-f]){2})[0-9a-f]{8,}"
        r"|\$\w+\$\S{16,}|(?=(.*?\d[a-z]){3})[\w+/=-]{24,}"
    ),
    Kind.FIGURE: r"[-+$€£(]*\d[\d\s.,:/'TZ()+-]*[%€)]?",
    # A house number before or after a street, a serial number, a host's name, a path.
    Kind.CODE: r"\d+[a-z]?,? \D.*|.*\d{3}.*|.*\d\D+\d.*|\D+ \d+[a-z]?|[\w-]+(\.[\w-]+)+|/\S+",
}
_KINDS = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in _PATTERNS.items()}
_LONGEST_JUDGED = 200


def kind_of(cell: str) -> Kind:
    text = cell.strip()[:_LONGEST_JUDGED]
    return next((kind for kind, form in _KINDS.items() if form.fullmatch(text)), Kind.WORD)


def is_figure(cell: str) -> bool:
    return _KINDS[Kind.FIGURE].fullmatch(cell.strip()) is not None
