"""Stretch a seed: AES-128 on a little-endian counter."""

import numpy as np
from numpy.typing import NDArray

from hushkit.native.kernels import blocks

SEED_BYTES = blocks.BLOCK_BYTES


def expand(seed: bytes, size: int, *, first_block: int = 0) -> NDArray[np.uint8]:
    """`size` bytes of the seed's stream, from byte `16 * first_block` on."""
    stream = blocks.prg(seed, first_block, -(-size // blocks.BLOCK_BYTES))
    return stream.ravel().view(np.uint8)[:size]
