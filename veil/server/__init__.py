"""The blinding server."""
