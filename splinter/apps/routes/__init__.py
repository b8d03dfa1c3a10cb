"""Exact shortest paths in two private rounds. docs/splinter/apps.md gives the method."""
