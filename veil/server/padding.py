"""How far a response is padded. `docs/veil/security.md` says what each level hides."""

import math
from typing import Literal

Level = Literal["standard", "strong"]
# The smallest size, and the steps in each doubling. A visit's first response has the site's styles
# and scripts, and so tells most: the standard level spends its bytes there, and fills them with
# spares. `test_size_classifier.py` compares other ladders.
FIRST_LADDERS = {"standard": (64 << 10, 1.5), "strong": (256 << 10, 0.5)}
LATER_LADDERS = FIRST_LADDERS | {"standard": (8 << 10, 2.0)}
_COARSE_UP_TO = 16 << 20
_FINE_STEPS = 4


def on_ladder(size: int, smallest: int, steps: float) -> int:
    if size > _COARSE_UP_TO:
        smallest, steps = _COARSE_UP_TO, _FINE_STEPS
    rung = math.ceil(steps * math.log2(max(1, size / smallest)))
    return max(size, int(smallest * 2 ** (rung / steps)))


def padded_response(size: int, level: Level, *, is_first: bool) -> int:
    return on_ladder(size, *(FIRST_LADDERS if is_first else LATER_LADDERS)[level])
