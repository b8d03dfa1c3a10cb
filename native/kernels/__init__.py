"""Typed wrappers of the cryptographic kernels. Each call releases the GIL."""
