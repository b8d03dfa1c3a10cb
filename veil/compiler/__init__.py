"""Turns an ordinary site into objects and a root. Runs at the publisher."""
