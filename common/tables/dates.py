"""SQL that recognises and converts dates and timestamps. It gives NULL for anything else."""

from datetime import date

from hushkit.common.errors import UsageError
from hushkit.common.tables.sql import literal, matches

ISO_DATE = r"\d{4}-\d\d-\d\d"
ISO_TIMESTAMP = ISO_DATE + r"[T ]\d\d:\d\d:\d\d(\.\d{1,9}0*)?Z?"
FINER_THAN_MICROSECONDS = r".*:\d\d[.,]\d{6}0*[1-9].*"
DOTTED = r"\d+[-.]\d+[-.]\d+"
SHORT_YEAR = r"\d\d?[-/. ](\d\d?|[A-Za-z]+)[-/. ]\d\d(\D.*)?"
_TIME = (
    r"(?:T|,? +)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)[ \x{202f}]?([AaPp][Mm])?"
    r" ?(?:Z|UTC|GMT|([-+]\d\d)(?::?(\d\d))?)?$"
)
_MONTH = r"[A-Za-z]{3,9}\.?"
_DAY = r"\d\d?(st|nd|rd|th|\.)?"


def _spellings(order: str) -> dict[str, list[str]]:
    """Each pattern's formats, once its separators have become single spaces."""
    numeric = "%d %m" if order == "dmy" else "%m %d"
    year_first = {r"\d\d[-/.]\d\d?[-/.]\d\d?": ["%y %m %d"]}
    year_last = {
        r"\d\d?[-/]\d\d?[-/]\d{4}": [f"{numeric} %Y"],
        r"\d\d?/\d\d?/\d\d|\d\d-\d\d-\d\d": [f"{numeric} %y"],
        # No locale puts the month first between full stops.
        r"\d\d\.\d\d\.\d\d": ["%d %m %y"],
    }
    return (year_first if order == "ymd" else year_last) | {
        r"\d{4}[-/.]\d\d?[-/.]\d\d?": ["%Y %m %d"],
        r"\d\d?\. ?\d\d?\. ?\d{4}": ["%d %m %Y"],
        rf"{_DAY}[- ]{_MONTH},?[- ]\d{{4}}": ["%d %b %Y", "%d %B %Y"],
        rf"{_DAY}[- ]{_MONTH}[- ]\d\d": ["%d %b %y", "%d %B %y"],
        rf"{_MONTH} {_DAY},? \d{{4}}": ["%b %d %Y", "%B %d %Y"],
    }


def has_time(value: str) -> str:
    return f"regexp_matches({value}, {literal(_TIME)})"


def as_date(value: str, order: str) -> str:
    day = f"regexp_replace({value}, {literal(f'^[A-Za-z]+day,? |{_TIME}')}, '', 'g')"
    spaced = rf"regexp_replace({day}, '(\d)(?:st|nd|rd|th)?[-/., ]+|[-/., ]+', '\1 ', 'g')"
    spaced = f"replace({spaced}, 'Sept ', 'Sep ')"
    cases = " ".join(
        f"WHEN {matches(day, pattern)} THEN try_strptime({spaced}, {formats})"
        for pattern, formats in _spellings(order).items()
    )
    return f"(CASE {cases} END)::DATE"


def as_timestamp(value: str, order: str) -> str:
    """In UTC where the value names a zone, and as written where it does not."""
    clock, half, zone_hours, zone_minutes = (
        f"regexp_extract({value}, {literal(_TIME)}, {group})" for group in range(1, 5)
    )
    time = f"try_cast(replace(coalesce(nullif({clock}, ''), '0:00'), ',', '.') AS TIME)"
    twelve_hour_shift = f"12 * ((upper({half}) = 'PM')::INT - (hour({time}) >= 12)::INT)"
    hours = f"if({half} = '', 0, {twelve_hour_shift}) - coalesce(try_cast({zone_hours} AS INT), 0)"
    minutes = f"coalesce(try_cast({zone_hours}[1] || {zone_minutes} AS INT), 0)"
    return f"({as_date(value, order)} + {time} + to_minutes(60 * ({hours}) - {minutes}))"


def in_the_past(value: str, reading: str) -> str:
    """SQL that takes a year of two digits, if it is still to come, for the century before."""
    is_ahead = f"{matches(value, SHORT_YEAR)} AND year({reading}) > {date.today().year}"
    return f"({reading} - to_years(100 * ({is_ahead})::INT))"


def suggest_year_first(value: str, order: str) -> str:
    """An aggregate: whether dates such as 24-01-15 lie far closer together if the year is first.

    Most dates of two-digit years could be read so, and to ask about them all would refuse too much.
    """
    first, last = as_date(value, "ymd"), as_date(value, order)
    return (
        f"bool_and({first} NOTNULL) AND max(year({first})) <= {date.today().year + 1} "
        f"AND 4 * (max({first}) - min({first})) < max({last}) - min({last})"
    )


def unclear_year(example: str, column: str) -> UsageError:
    return UsageError(
        f"{example!r} in column {column!r} is ambiguous: is the year first or last?",
        hint="Pass --read with date_order=ymd, date_order=dmy or date_order=mdy.",
    )
