"""Splinter."""
