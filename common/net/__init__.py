"""Addresses, TLS, framing and serving."""
