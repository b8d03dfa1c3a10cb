"""Rewrite all code on its way into the interpreter, and refuse what cannot be rewritten."""
