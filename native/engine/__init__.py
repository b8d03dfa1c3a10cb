"""Typed wrappers of the AND-XOR engine and its drivers."""
