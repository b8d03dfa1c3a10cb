"""Function secret sharing: split a function into keys that each reveal only its kind and size.

>>> keys = point(5, 42, bits=3)
>>> combine([key.expand() for key in keys]).tolist()
[0, 0, 0, 0, 0, 42, 0, 0]
"""

from hushkit.common.fss._many_party import XorKey, xor_point
from hushkit.common.fss._schemes import SCHEMES, Scheme, benchmark, check
from hushkit.common.fss._two_party import Key, combine, interval, less_than, point

__all__ = [
    "SCHEMES",
    "Key",
    "Scheme",
    "XorKey",
    "benchmark",
    "check",
    "combine",
    "interval",
    "less_than",
    "point",
    "xor_point",
]
