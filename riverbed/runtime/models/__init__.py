"""Stand-ins for native code that the general rules cannot follow, one module a subject."""
