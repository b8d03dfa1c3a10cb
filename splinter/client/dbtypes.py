"""PEP 249's constructors and type objects. A column's type code is its type's name in SQL."""

import datetime

from hushkit.splinter.protocol.values import NUMBERS, Family, family_of

Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
Binary = bytes
DateFromTicks = Date.fromtimestamp
TimestampFromTicks = Timestamp.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:  # noqa: N802
    return Timestamp.fromtimestamp(ticks).time()


class _Types:
    def __init__(self, *families: Family) -> None:
        self._families = families

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, str) and family_of(other) in self._families)

    def __hash__(self) -> int:
        return hash(self._families)


STRING = _Types(Family.TEXT)
BINARY = _Types(Family.BLOB)
NUMBER = _Types(*NUMBERS)
DATETIME = _Types(Family.DATE, Family.TIME, Family.TIMESTAMP)
ROWID = _Types()
