"""Each test of another project whose result differs under the runtime, with the reason."""

REASONS = {}
