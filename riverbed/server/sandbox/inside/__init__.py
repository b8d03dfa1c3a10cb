"""Scripts that run by path in or around a sandbox, on the standard library alone."""
