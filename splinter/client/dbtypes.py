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
    def __init__(self, *families: Family, others: tuple[str, ...] = ()) -> None:
        self._families = families
        self._others = others

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, str):
            return other is self
        return family_of(other) in self._families or other in self._others

    def __hash__(self) -> int:
        return hash(self._families)


STRING = _Types(Family.TEXT)
BINARY = _Types(Family.BLOB)
NUMBER = _Types(*NUMBERS)
DATETIME = _Types(Family.DATE, Family.TIME, Family.TIMESTAMP, others=("INTERVAL",))
ROWID = _Types()
