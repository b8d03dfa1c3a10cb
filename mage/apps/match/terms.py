"""What the two sides of a match must agree on, and what they tell each other beforehand."""

from enum import StrEnum
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from hushkit.common.errors import UsageError
from hushkit.mage.apps.labels import MAX_GROUPS
from hushkit.mage.formats.set_sizes import MAX_ROWS
from hushkit.mage.formats.types import Party
from hushkit.mage.psi.keys import Form, Spelling

PROTOCOL = "match 3"
MAX_WORKERS = 64
MAX_KEYS = 8
_FEW_GROUPS = 64
"""A bit for each costs less to send with a key than the other side's amount would."""
DECIMAL_PLACES = 9
"""Of every sum, so that a column's own precision stays private."""


class Reveal(StrEnum):
    ROWS = "rows"
    COUNT = "count"
    SUM = "sum"


class Choices(Struct, frozen=True, forbid_unknown_fields=True):
    spelling: Spelling = Spelling()
    reveal: Reveal = Reveal.ROWS
    learner: Party | None = None
    workers: Annotated[int, Meta(ge=1, le=MAX_WORKERS)] = 1
    min_group: Annotated[int, Meta(ge=0, le=MAX_ROWS)] = 0
    memory: Annotated[int, Meta(ge=0)] = 256 << 20


class Terms(Struct, frozen=True, forbid_unknown_fields=True):
    choices: Choices
    rows: Annotated[int, Meta(ge=1, le=MAX_ROWS)]
    other_keys: Annotated[int, Meta(ge=0, lt=MAX_KEYS)]
    forms: tuple[Form, ...]
    """For each column of `--on`, and then of `--or`."""
    has_amounts: bool
    groups: Annotated[int, Meta(ge=0, le=MAX_GROUPS)]
    """Rounded up to a power of two."""


class Allowed(NamedTuple):
    """What this side lets the other have. Each row is a guess, and each group a further result."""

    rows: int = MAX_ROWS
    groups: int = 0

    def check(self, theirs: Terms) -> None:
        if theirs.rows > self.rows:
            raise UsageError(f"a table of {theirs.rows:,} rows is more than --their-rows allows")
        if theirs.groups > self.groups:
            raise UsageError(
                f"--group-by needs the consent of the other side: --their-groups {theirs.groups}",
                hint="A group may be one person. Pass --min-group too.",
            )


def check_min_group(min_group: int, other_keys: int) -> None:
    if min_group and other_keys:
        raise UsageError("--min-group does not go with --or, where one person can be many rows")


def _shared(terms: Terms) -> dict[str, object]:
    learners = {Party.GARBLER: "the listening side", Party.EVALUATOR: "the connecting side"}
    chosen = terms.choices
    return {
        "the number of --on columns": len(terms.forms) - terms.other_keys,
        "the number of --or columns": terms.other_keys,
        "--ignore-case": "on" if chosen.spelling.ignore_case else "off",
        "--unicode": chosen.spelling.unicode,
        "--dates": chosen.spelling.dates,
        "--reveal": chosen.reveal,
        "who learns the result (--to)": learners[chosen.learner] if chosen.learner else "both",
        "--workers": chosen.workers,
    }


def check_agreement(mine: Terms, theirs: Terms) -> None:
    ours, others = _shared(mine), _shared(theirs)
    differences = [
        f"{name} is {ours[name]} here and {others[name]} there"
        for name in ours
        if ours[name] != others[name]
    ]
    if differences:
        raise UsageError("the two sides disagree on the terms", hint="\n".join(differences))
    for number, (here, there) in enumerate(zip(mine.forms, theirs.forms, strict=True)):
        if here.is_verbatim != there.is_verbatim:
            raise UsageError(
                f"key column {number + 1} is compared as written on one side only",
                hint="Both sides pass --read text=COLUMN for it, or neither does.",
            )
        if here.holds_dates != there.holds_dates:
            raise UsageError(
                f"key column {number + 1} holds dates on one side, and other text on the other",
                hint=f"The dates are {'here' if here.holds_dates else 'there'}. Check the order of "
                "--on, or both pass --dates text.",
            )
    if mine.choices.reveal is Reveal.SUM and not (mine.has_amounts or theirs.has_amounts):
        raise UsageError(
            "neither side names a column to sum", hint="Its owner passes --sum COLUMN."
        )
    check_min_group(max(mine.choices.min_group, theirs.choices.min_group), mine.other_keys)
    if mine.groups and theirs.groups:
        raise UsageError("only one side can pass --group-by", hint="Use `hushkit mage query`.")
    if mine.other_keys and all(each.groups or each.has_amounts for each in (mine, theirs)):
        raise UsageError("with --or, only one side can pass --sum and --group-by")


def receiver_of(terms: dict[Party, Terms]) -> Party:
    """The receiver knows its own rows' places, so its rows are those summed or grouped."""
    choices = terms[Party.GARBLER].choices
    if choices.reveal is Reveal.ROWS and choices.learner:
        return choices.learner

    def claim(party: Party) -> tuple[int, ...]:
        own = terms[party]
        counts_rows = own.other_keys and choices.reveal is not Reveal.ROWS
        return (
            own.groups > _FEW_GROUPS,
            own.has_amounts,
            own.groups,
            0 if counts_rows else -own.rows,
        )

    return max(Party, key=claim)
