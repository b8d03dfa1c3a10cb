"""Proof of which software a server runs: made with a TPM, and checked against a policy."""
