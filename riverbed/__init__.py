"""Riverbed."""
