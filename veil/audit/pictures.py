"""Compare pictures: screenshots with each other, and a profile's images with what was shown."""

import re
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

# Mutation, and the decoding of a lossy image, move a colour by less than this.
COLOUR_TOLERANCE = 24
_SKETCH = 24
_LEAST_CORRELATION = 0.93
_LEAST_CONTRAST = 2.0
_MOST_PER_FILE = 200
_SIGNATURE = re.compile(
    rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff[\xdb\xe0-\xee]|RIFF....WEBP|GIF8[79]a", re.S
)

Pixels = NDArray[Any]

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def decode(content: bytes | memoryview) -> Pixels | None:
    try:
        return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
    except cv2.error:
        return None


def pixel_difference(first: bytes, second: bytes) -> float:
    """The share of pixels that visibly differ between two screenshots."""
    a, b = decode(first), decode(second)
    if a is None or b is None or a.shape != b.shape:
        return 1.0
    return float(np.mean(cv2.absdiff(a, b).max(axis=2) > COLOUR_TOLERANCE))


def embedded_pictures(content: bytes) -> Iterator[Pixels]:
    for _, match in zip(range(_MOST_PER_FILE), _SIGNATURE.finditer(content), strict=False):
        picture = decode(memoryview(content)[match.start() :])
        if picture is not None and min(picture.shape[:2]) >= 16:
            yield picture


def _sketch(picture: Pixels) -> Pixels | None:
    small = cv2.resize(picture, (_SKETCH, _SKETCH), interpolation=cv2.INTER_AREA).astype(np.float32)
    small -= small.mean(axis=(0, 1))
    spread = float(small.std())
    return small.ravel() / spread if spread >= _LEAST_CONTRAST else None


def resembles(found: Pixels, shown: Pixels) -> bool:
    """Whether `found` is `shown` at another size, or its top, as a thumbnail is."""
    height = round(shown.shape[1] * found.shape[0] / found.shape[1])
    if height > 1.1 * shown.shape[0] or height < 0.3 * shown.shape[0]:
        return False
    a, b = _sketch(found), _sketch(shown[:height])
    return a is not None and b is not None and float(np.mean(a * b)) >= _LEAST_CORRELATION
