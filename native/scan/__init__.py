"""The inner loops of a Splinter provider."""
