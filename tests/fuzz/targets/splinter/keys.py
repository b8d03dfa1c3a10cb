"""Function-sharing keys: whatever is accepted is one function, however it is evaluated."""

from contextlib import suppress

import numpy as np

from hushkit import UsageError
from hushkit.common import fss


def seeds():
    for bits in (1, 7, 12, 70):
        yield from (fss.point(1, bits=bits, output_bits=n)[0].to_bytes() for n in (1, 64, 128))
        yield from (fss.less_than(1, bits=bits, output_bits=n)[1].to_bytes() for n in (64, 128))
        yield fss.interval(0, 1, bits=bits)[0].to_bytes()
    yield from (fss.xor_point(1, bits=bits, parties=3)[0].to_bytes() for bits in (1, 4))


def check(data):
    for kind in (fss.Key, fss.XorKey):
        key = None
        with suppress(UsageError):
            key = kind.from_bytes(data)
        if key is not None:
            assert key.to_bytes() == data
            count = min(1 << key.bits, 70)
            for start in {0, (1 << min(key.bits, 64)) - count}:
                run = key.expand(count, start=start)
                if run.dtype == np.uint8:
                    run = np.unpackbits(run, count=count, bitorder="little")
                assert np.array_equal(run, key.evaluate(list(range(start, start + count))))
