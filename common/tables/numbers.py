"""SQL that recognises and converts numbers, under either decimal mark."""

from hushkit.common.tables.sql import literal, matches

PLAIN_INTEGER = r"0|-?[1-9]\d{0,17}"
PLAIN_NUMBER = r"-?(0|[1-9]\d*)(\.\d+)?"
CURRENCIES = "[$€£¥₹]"
_SPACE = "[ \u00a0\u202f]"
_MINUS = "[-\u2212]"
_GROUP_MARKS = {".": "[,' \u00a0\u202f\u2019]", ",": "[.' \u00a0\u202f\u2019]"}
_MOST_DECIMAL_PLACES = 9


def is_number(value: str, decimal: str) -> str:
    """A leading zero, or a plus before many digits, marks a code or a telephone number instead."""
    group, mark = _GROUP_MARKS[decimal], f"[{decimal}]"
    indian = r"|[1-9]\d?(,\d\d)+,\d{3}" if decimal == "." else ""
    whole = rf"(0|[1-9]\d*|[1-9]\d{{0,2}}({group}\d{{3}})+{indian})"
    digits = rf"({whole}({mark}\d+)?|{mark}\d+)([eE][-+]?\d{{1,3}})?"
    sign = f"(\\+|{_MINUS})?"
    amount = f"({digits}|{CURRENCIES}{_SPACE}?{sign}{digits}|{digits}{_SPACE}?{CURRENCIES})"
    number = rf"{sign}{amount}|\({amount}\)|{amount}-|{sign}(?i:inf|infinity)"
    telephone = r"\+[\d ]{8,}"
    return f"({matches(value, number)} AND NOT {matches(value, telephone)})"


def canonical(value: str, decimal: str) -> str:
    """The spelling that DuckDB casts."""
    noise = literal(f"{_GROUP_MARKS[decimal]}|{CURRENCIES}")
    bare = f"translate(regexp_replace({value}, {noise}, '', 'g'), '{decimal}\u2212', '.-')"
    return rf"regexp_replace({bare}, '^\((.*)\)$|^(.*)-$', '-\1\2')"


def extent(number: str) -> str:
    """Three aggregates over canonical spellings, for `numeric_type`."""
    whole = f"max(length(split_part(ltrim({number}, '+-'), '.', 1)))"
    places = f"max(length(split_part({number}, '.', 2)))"
    return f"{whole}, {places}, bool_or(regexp_matches({number}, '[eEnN]'))"


def numeric_type(whole_digits: int, places: int, scientific: bool) -> str | None:
    """The narrowest exact type; DOUBLE for what was written from one; None if digits would go."""
    if scientific or places > _MOST_DECIMAL_PLACES:
        return "DOUBLE"
    if whole_digits + places <= 18:
        return f"DECIMAL(18, {places})" if places else "BIGINT"
    return f"DECIMAL(38, {places})" if whole_digits + places <= 38 else None
