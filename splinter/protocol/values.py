"""SQL types as ordinals: an integer or a byte string that sorts as the value does."""

import base64
import hashlib
import math
import re
import struct
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, auto
from functools import lru_cache

Ordinal = int | bytes | None

EPOCH = datetime(1970, 1, 1)
HASHED_BYTES = 24
MAGNITUDE_BITS = (1 << 63) - 1


class Family(Enum):
    INTEGER = auto()
    DECIMAL = auto()  # in units of the last digit
    FLOAT = auto()  # the bits of a double, reordered
    BOOLEAN = auto()
    DATE = auto()  # days
    TIMESTAMP = auto()  # microseconds, or nanoseconds for TIMESTAMP_NS
    TIME = auto()  # microseconds
    TEXT = auto()  # UTF-8
    BLOB = auto()


STRINGS = (Family.TEXT, Family.BLOB)
NUMBERS = (Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.BOOLEAN)

_FAMILIES = {
    r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|\"NULL\"": Family.INTEGER,
    r"DECIMAL\(\d\d?,\d\d?\)": Family.DECIMAL,
    r"FLOAT|DOUBLE": Family.FLOAT,
    r"BOOLEAN": Family.BOOLEAN,
    r"DATE": Family.DATE,
    r"TIMESTAMP(_S|_MS|_NS| WITH TIME ZONE)?": Family.TIMESTAMP,
    r"TIME": Family.TIME,
    r"VARCHAR": Family.TEXT,
    r"BLOB": Family.BLOB,
}


@lru_cache(256)
def family_of(sql_type: str) -> Family | None:
    return next((f for pattern, f in _FAMILIES.items() if re.fullmatch(pattern, sql_type)), None)


def decimal_digits(sql_type: str) -> tuple[int, int]:
    """The precision and scale of a DECIMAL; zeros for any other type."""
    if family_of(sql_type) != Family.DECIMAL:
        return 0, 0
    precision, scale = sql_type[len("DECIMAL(") : -1].split(",")
    return int(precision), int(scale)


def ticks_per_microsecond(sql_type: str) -> int:
    return 1000 if sql_type == "TIMESTAMP_NS" else 1


def float_ordinal(value: float) -> int:
    """As in SQL, the two zeros are equal, and NaN equals itself and is above all else."""
    bits: int = struct.unpack("<q", struct.pack("<d", value))[0] & MAGNITUDE_BITS
    return MAGNITUDE_BITS if math.isnan(value) else -bits if value < 0 else bits


def hashed(value: bytes) -> bytes:
    """A stand-in for a long string that is only tested for equality: 144 bits of its SHA-256."""
    return base64.b64encode(hashlib.sha256(value).digest())[:HASHED_BYTES]


def to_python(sql_type: str, ordinal: Ordinal) -> object:
    family = family_of(sql_type)
    if not isinstance(ordinal, int):
        return ordinal.decode() if ordinal is not None and family == Family.TEXT else ordinal
    match family:
        case Family.DECIMAL:
            return Decimal(f"{ordinal}e-{decimal_digits(sql_type)[1]}")
        case Family.FLOAT:
            magnitude = struct.unpack("<d", struct.pack("<q", abs(ordinal)))[0]
            return -magnitude if ordinal < 0 else magnitude
        case Family.BOOLEAN:
            return bool(ordinal)
        case Family.DATE:
            return date.fromordinal(_clamp(ordinal + EPOCH.toordinal(), 1, date.max.toordinal()))
        case Family.TIMESTAMP:
            moment = _moment(ordinal // ticks_per_microsecond(sql_type))
            return moment.replace(tzinfo=UTC) if sql_type.endswith("ZONE") else moment
        case Family.TIME:
            return _moment(ordinal).time()
    return ordinal


def microseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1)


_MOMENTS = (microseconds(datetime.min), microseconds(datetime.max))


def _moment(count: int) -> datetime:
    return EPOCH + timedelta(microseconds=_clamp(count, *_MOMENTS))


def _clamp(number: int, low: int, high: int) -> int:
    return max(low, min(number, high))
