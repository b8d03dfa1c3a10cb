"""Visits a site plainly and through Veil, and searches what the browser left behind."""
