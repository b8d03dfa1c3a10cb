"""Generate and evaluate the tree keys of point and comparison functions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushkit.native._core import ffi, lib
from hushkit.native.kernels import blocks

LEAF_BITS: int = lib.HK_LEAF_BLOCKS * 128
RANDOM_BYTES = 3 * blocks.BLOCK_BYTES


class TreeShape:
    """All that a key's size and evaluation depend on, other than its bytes."""

    def __init__(self, input_bits: int, output_bits: int, *, comparing: bool) -> None:
        widths = (64, 128) if comparing else (1, 64, 128)
        if not 1 <= input_bits <= 128:
            raise ValueError(f"a domain has 1 to 128 bits, not {input_bits}")
        if output_bits not in widths:
            raise ValueError(f"outputs have one of {widths} bits, not {output_bits}")
        self._shape = ffi.new("hk_tree_shape *", (input_bits, output_bits, comparing))
        self._leaves = -(-(output_bits << input_bits) // LEAF_BITS)
        self._output_bytes = -(-output_bits // 8)
        self.key_size: int = lib.hk_tree_key_size(self._shape)

    def generate(
        self, at: int, value: int, *, inclusive: bool, randomness: bytes
    ) -> tuple[bytes, bytes]:
        first, second = (ffi.new("uint8_t[]", self.key_size) for _ in range(2))
        point, payload = (blocks.one_block(n.to_bytes(16, "little")) for n in (at, value))
        random = blocks.pointer(blocks.from_bytes(randomness), 3)
        lib.hk_tree_generate(self._shape, point, payload, inclusive, random, first, second)
        return ffi.buffer(first)[:], ffi.buffer(second)[:]

    def is_key(self, key: bytes) -> bool:
        return len(key) == self.key_size and bool(lib.hk_tree_key_is_canonical(self._shape, key))

    def expand(self, key: bytes, first_leaf: int, leaves: int) -> NDArray[np.uint8]:
        """The outputs of whole leaves, as little-endian bytes."""
        if not 0 <= first_leaf <= first_leaf + leaves <= min(self._leaves, 1 << 64):
            raise ValueError("those leaves are not in the tree")
        count = leaves * lib.HK_LEAF_BLOCKS
        out = blocks.empty(count)
        lib.hk_tree_expand(
            self._shape, self._checked(key), first_leaf, leaves, blocks.pointer(out, count)
        )
        return out.ravel().view(np.uint8)

    def evaluate(self, key: bytes, points: NDArray[np.uint64]) -> NDArray[np.uint8]:
        """`points` has a row of one or two words for each point."""
        if points.dtype != np.uint64 or points.shape[1:] not in ((1,), (2,)):
            raise ValueError("points must be rows of one or two 64-bit words")
        count, words = points.shape
        out = np.empty(count * self._output_bytes, np.uint8)
        source = ffi.from_buffer("uint64_t[]", np.require(points, requirements=["C", "A"]))
        target = ffi.from_buffer("uint8_t[]", out)
        lib.hk_tree_evaluate(self._shape, self._checked(key), source, words, count, target)
        return out

    def _checked(self, key: bytes) -> Any:
        if not self.is_key(key):
            raise ValueError("the key does not have this shape")
        return key
