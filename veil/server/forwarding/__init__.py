"""Fetch a dynamic site for a visitor, and compile and mutate it. A gateway runs this too."""
