"""Mage."""
