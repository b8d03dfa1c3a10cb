"""Mutate frames, so that none can be matched byte for byte with a picture of the site."""

import base64
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_QUALITIES = (84, 89)
_NOISE_LEVELS = 4
_BAND_ROWS = 64
_POOL_BYTES = 8 << 20


@cache
def _noise() -> NDArray[np.uint8]:
    return np.random.default_rng().integers(0, _NOISE_LEVELS, _POOL_BYTES, np.uint8)


def mutate_frame(encoded: str) -> bytes:
    """Darken each colour faintly. Bands of pooled noise cost a tenth of fresh noise."""
    pixels: Any = cv2.imdecode(np.frombuffer(base64.b64decode(encoded), np.uint8), cv2.IMREAD_COLOR)
    random, noise = np.random.default_rng(), _noise()
    for top in range(0, len(pixels), _BAND_ROWS):
        band = pixels[top : top + _BAND_ROWS]
        start = random.integers(len(noise) - band.size)
        cv2.subtract(band, noise[start : start + band.size].reshape(band.shape), dst=band)
    quality = int(random.integers(*_QUALITIES))
    jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    # Quantising can take all the noise out of a blank frame. Decoders stop before these bytes.
    return jpeg.tobytes() + random.bytes(8)
