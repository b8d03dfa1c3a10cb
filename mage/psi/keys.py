"""Keys by what they are, however they were written. Nothing here leaves this side."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from itertools import chain, islice
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from hushkit.common.cells import MISSING
from hushkit.common.errors import UsageError
from hushkit.common.tables import ReadOptions
from hushkit.common.tables.conventions import words_of
from hushkit.common.tables.dates import SHORT_YEAR, as_timestamp, suggest_year_first, unclear_year
from hushkit.common.tables.layout import folded
from hushkit.mage.files.input_tables import Cells
from hushkit.native.kernels.blocks import BLOCK_BYTES

if TYPE_CHECKING:
    import duckdb

_WORDS = """none nil undefined unknown unbekannt missing empty blank tbd k.a. n.a n\\a #na
    (blank) (empty) (none) (null) (unknown) <null> [null]"""
_PLACEHOLDERS = {*map(str.lower, MISSING), *_WORDS.split(), "not available", "not known"}
# Written just so in a column of names, these are people's.
_NAMES = {"Blank", "Na", "Nan", "Nil", "Null"}
_OF_NAMES = re.compile(r"name|nom|apellido|first|last|given|family", re.IGNORECASE)
# Under these headers 10-234-5678 is no telephone number, and differs from 102-34-5678.
_OF_PARTS = {"sku", "part", "article", "item", "product", "serial", "mpn", "artikelnummer"}
_NO_VALUE = re.compile(
    r"[\s!-/:-@\[-`{-~\u2010-\u2027]*|(?=(.*0){6})[-0+()./ :T]+|(9999-12-31|0001-01-01)([ T].*)?"
)
# Joiners change how some scripts are written, so they are dropped only at the ends.
_INVISIBLE = re.compile(r"[\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_ENDS = " \u200c\u200d"
_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"))
_ROUNDED = re.compile(r"-?\d([.,]\d+[eE]\+?|[eE]\+)\d{1,3}")
_EMAIL = re.compile(r"[^@ ]+@[^@ ]+")
_HEX = re.compile(r"(0[xX])?[0-9a-fA-F]{16,}")
_UUID = re.compile(r"(?:urn:uuid:|\{)?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\}?", re.I)
_DIALLED = re.compile(r"\(?\+?[\d ()./-]{6,30}", re.ASCII)
_OTHER_NUMBER = re.compile(
    r"-.*|\d+\.\d+|\d{1,3}(\.\d{1,3}){3}|\d{4}([-./]\d\d?){2}|(\d\d?[-./] ?){2}\d\d(\d\d)?"
)
_PHONE = re.compile(
    r".*[+(].*|[\d ]+|0(\D*\d){7,}|(?=(\D*\d){9})(1\D)?\d{2,5}(\D{1,3}\d{2,8})+|\d{3}-\d{4}"
)
_MAY_BE_A_DATE = re.compile(r"\W*\w+\W+\w+\W+(\w+\W+)?\d{2,4}(\W|T|$)")
# A year, or a year and a month, is a key among dates. Any other stray there is a placeholder.
_PART_OF_A_DATE = re.compile(r"(\d\d?[-./])?(1[89]|20)\d\d([-./]\d\d?)?")
_SHORT_YEAR = re.compile(SHORT_YEAR)
_ORDERS = ("dmy", "mdy")
_SAMPLE = 2000
_CENTURY_DIGITS = 2


class Unicode(StrEnum):
    NFC = "nfc"
    NFKC = "nfkc"
    NONE = "none"


class Dates(StrEnum):
    ISO = "iso"
    TEXT = "text"


class Spelling(Struct, frozen=True):
    """Which further differences between two keys do not count."""

    ignore_case: bool = False
    unicode: Unicode = Unicode.NFC
    dates: Dates = Dates.ISO


def tidied(text: str, spelling: Spelling) -> str:
    if not text.isascii():
        text = _INVISIBLE.sub("", text)
        # Folding can undo a normal form, and a normal form can bring out capitals.
        for _ in range(2 * (spelling.unicode is not Unicode.NONE)):
            text = unicodedata.normalize("NFC" if spelling.unicode is Unicode.NFC else "NFKC", text)
            text = text.casefold() if spelling.ignore_case else text
    return " ".join((text.casefold() if spelling.ignore_case else text).split()).strip(_ENDS)


def by_kind(text: str, is_part_number: bool = False) -> tuple[str, str]:
    """What a key is, and its one spelling."""
    if text.isdigit():
        return "", text
    if "@" in text:
        return ("email addresses", text.lower()) if _EMAIL.fullmatch(text) else ("", text)
    if _HEX.fullmatch(text):
        return "hexadecimal", text.lower()
    if uuid := _UUID.fullmatch(text):
        return "UUIDs", uuid[1].replace("-", "").lower()
    number = text if text.isascii() else text.translate(_DASHES)
    if (
        not is_part_number
        and _DIALLED.fullmatch(number)
        and not _OTHER_NUMBER.fullmatch(number)
        and _PHONE.fullmatch(number)
    ):
        is_international = "+" in number or number.startswith("00")
        digits = re.sub(r"\D", "", number.replace("(0)", "") if is_international else number)
        if 7 <= len(digits) <= 17:
            return "phone numbers", "+" * ("+" in number) + digits
    return "", text


class Form(Struct, frozen=True, forbid_unknown_fields=True):
    """What the other side must know of a column of keys, to spell its own alike."""

    is_verbatim: bool = False
    holds_dates: bool = False
    has_short_years: bool = False
    holds_part_numbers: bool = False

    def meeting(self, other: "Form") -> "Form":
        return replace(
            self,
            has_short_years=self.has_short_years or other.has_short_years,
            holds_part_numbers=self.holds_part_numbers or other.holds_part_numbers,
        )


class KeyColumn:
    def __init__(self, table: Cells, name: str, spelling: Spelling, options: ReadOptions) -> None:
        self.name, self._spelling = name, spelling
        self._is_verbatim = folded(name) in map(folded, options.text)
        self._missing = {"", *(options.missing or ())}
        self._names = _NAMES - self._missing if _OF_NAMES.search(name) else set()
        self._kinds: Counter[str] = Counter()
        self._unused: Counter[str] = Counter()
        self._dates: dict[str, str] = {}
        if spelling.dates is Dates.ISO and not self._is_verbatim:
            self._dates = self._read_dates(table, options.date_order)
        self.form = Form(
            is_verbatim=self._is_verbatim,
            holds_dates=bool(self._dates),
            has_short_years=any(map(_SHORT_YEAR.fullmatch, self._dates)),
            holds_part_numbers=not _OF_PARTS.isdisjoint(words_of(name)),
        )

    def _is_placeholder(self, text: str) -> bool:
        if text in self._missing or self._is_verbatim:
            return text in self._missing
        return text.lower() in _PLACEHOLDERS or (
            text[0] not in "12345678" and bool(_NO_VALUE.fullmatch(text))
        )

    def _values(self, table: Cells, name: str) -> Iterator[str]:
        column = chain.from_iterable(block[0] for block in table.text([name]))
        texts = (tidied(cell, Spelling()) for cell in column)
        return (text for text in texts if not self._is_placeholder(text))

    def _sample_dates(
        self, table: Cells, name: str, orders: Sequence[str] = _ORDERS
    ) -> dict[str, dict[str, str]]:
        sample = list(islice(self._values(table, name), _SAMPLE))
        likely = list(filter(_MAY_BE_A_DATE.match, sample))
        readings = _readings(set(likely), orders) if likely else {}
        counts = (sum(text in each for text in likely) for each in readings.values())
        return readings if 2 * max(counts, default=0) >= max(1, len(sample)) else {}

    def _read_dates(self, table: Cells, order: str | None) -> dict[str, str]:
        possible = [order] if order == "ymd" else _ORDERS
        if not self._sample_dates(table, self.name, possible):
            return {}
        readings = _readings(set(self._values(table, self.name)), possible)
        orders = [order] if order else _fitting(readings)
        if orders and not order:
            _refuse_year_first(set(readings[orders[0]]), orders[0], self.name)
        if len(orders) == 2 and readings["dmy"] != readings["mdy"]:
            others = (_fitting(self._sample_dates(table, name)) for name in table.names)
            orders = list({each[0] for each in others if len(each) == 1})
        elif len(orders) == 2:
            orders.pop()
        if len(orders) != 1:
            example = min(text for text, _ in readings["dmy"].items() ^ readings["mdy"].items())
            raise UsageError(
                f"{example!r} in column {self.name!r} is ambiguous: is the day or the month first?",
                hint="Pass --read date_order=dmy or --read date_order=mdy.",
            )
        return readings[orders[0]]

    def key(self, cell: str, agreed: Form) -> str:
        """Empty for a cell that matches nothing."""
        text = tidied(cell, Spelling() if self._dates else self._spelling)
        if (
            cell in self._missing
            or (self._is_placeholder(text) and cell.strip() not in self._names)
            or (self._dates and text not in self._dates and not _PART_OF_A_DATE.fullmatch(text))
        ):
            self._unused[text if len(self._unused) < _SAMPLE else ""] += 1
            return ""
        if text in self._dates:
            self._kinds["dates"] += 1
            return self._dates[text][_CENTURY_DIGITS * agreed.has_short_years :]
        if self._is_verbatim:
            return text
        if len(text) < 30 and _ROUNDED.fullmatch(text):
            raise UsageError(
                f"{self.name!r} holds {cell!r}, so a spreadsheet has rounded its keys",
                hint="Different keys would match. Export them again from their source, as text.",
            )
        kind, text = by_kind(text, agreed.holds_part_numbers)
        self._kinds[kind] += 1
        return text

    def report(self) -> list[str]:
        kinds = [f"{count:,} as {kind}" for kind, count in self._kinds.most_common() if kind]
        lines = [f"{self.name!r} is compared by value: {', '.join(kinds)}."] * bool(kinds)
        words = [
            f"{word!r:.40} in {count:,}" for word, count in self._unused.most_common(6) if word
        ]
        if words:
            lines.append(f"{self.name!r} is {', '.join(words)} of the rows, which match nothing.")
        return lines


def _fitting(readings: dict[str, dict[str, str]]) -> list[str]:
    """The orders of day and month that read every date."""
    every = set(chain(*readings.values()))
    return [order for order, read in readings.items() if len(read) == len(every)]


@contextmanager
def _as_cells(texts: set[str]) -> Iterator["duckdb.DuckDBPyConnection"]:
    import duckdb

    with duckdb.connect(config={"threads": 1}) as database:
        lines = "SELECT unnest(string_split($1, chr(10))) AS text"
        database.execute(f"CREATE TABLE cells AS {lines}", ["\n".join(texts)])
        yield database


def _refuse_year_first(texts: set[str], order: str, column: str) -> None:
    if any(map(_SHORT_YEAR.fullmatch, texts)):
        with _as_cells(texts) as database:
            query = f"SELECT {suggest_year_first('text', order)} FROM cells"
            if database.execute(query).fetchall()[0][0]:
                raise unclear_year(min(texts), column)


def _readings(texts: set[str], orders: Sequence[str]) -> dict[str, dict[str, str]]:
    with _as_cells(texts) as database:
        return {
            order: dict(
                database.execute(
                    "SELECT text, regexp_replace(value::VARCHAR, ' 00:00:00$', '') FROM "
                    f"(SELECT text, {as_timestamp('text', order)} AS value FROM cells) "
                    "WHERE value NOTNULL"
                ).fetchall()
            )
            for order in orders
        }


def digest(parts: Sequence[str]) -> bytes | None:
    # No part holds a line end any more, so one can separate them.
    return hashlib.sha256("\n".join(parts).encode()).digest()[:BLOCK_BYTES] if all(parts) else None
