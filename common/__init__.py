"""Private: cryptographic primitives, and code that two or more systems use."""
