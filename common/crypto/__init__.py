"""Cryptographic primitives on the native kernels."""

from hushkit.common.crypto.kernel import apply_override

apply_override()
