"""The case studies of the Splinter paper, as pages. They use only the public API."""
