"""Settle 1.234 and 01/02/2024 from a column's name and the file's other columns, or else ask."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from hushkit.common.errors import UsageError

_QUESTIONS = {
    "decimal": ("is the mark a decimal or a thousands separator?", "decimal=. or decimal=,"),
    "date_order": ("is the day or the month first?", "date_order=dmy or date_order=mdy"),
}
_COORDINATES = "lat latitude lon lng long longitude"
_MEANINGS = {
    "code": "code codes id ids key version versions release build icd sku isbn ip address section "
    "chapter clause phone telephone tel mobile fax zip postcode account",
    "quantity": "price amount total sum cost fee fare salary wage pay paid spent spend revenue "
    "sales balance income tax discount rate ratio score rating weight height length width size "
    f"area distance duration temperature temp speed quantity qty count mean {_COORDINATES}",
    "coordinate": _COORDINATES,
}
_BIRTH = "birth birthday birthdate born dob geboren geburtsdatum naissance nacimiento"


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_named_as(meaning: Literal["code", "quantity", "coordinate"], name: str) -> bool:
    """By its last telling word, as in `tax_code` and `account_balance`."""
    known = {word for listed in _MEANINGS.values() for word in listed.split()}
    last = next((word for word in reversed(words_of(name)) if word in known), None)
    return last in _MEANINGS[meaning].split()


def mentions_birth(name: str) -> bool:
    return any(word in _BIRTH.split() for word in words_of(name))


@dataclass
class Fit:
    """The conventions that all of one column's values fit."""

    name: str
    option: Literal["decimal", "date_order"]
    conventions: list[str]
    example: str | None = None  # a value on which two of them differ
    has_groups: bool = False  # under its one convention, the other mark parts thousands


def choose(column: Fit, columns: Iterable[Fit], *, point_is_usual: bool) -> str:
    if column.example is None:
        return column.conventions[0]
    telling = [c for c in columns if c.option == column.option and len(c.conventions) == 1]
    shown = {other.conventions[0] for other in telling}
    if column.option == "decimal":
        mark = "." if "." in column.example else ","
        if is_named_as("coordinate", column.name) or (not shown and mark == "." and point_is_usual):
            return mark
        # Files mix marks, so 3,5 elsewhere does not show that 60.169 is sixty thousand.
        is_english = shown == {"."} and point_is_usual
        if shown != {mark} and not is_english and not any(c.has_groups for c in telling):
            shown = set()
    if len(shown) == 1:
        return shown.pop()
    question, answers = _QUESTIONS[column.option]
    raise UsageError(
        f"{column.example!r} in column {column.name!r} is ambiguous: {question}",
        hint=f"Pass --read with {answers} (or text={column.name} to keep it as text).",
    )
