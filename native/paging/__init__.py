"""Typed wrappers of the planner's loops and of the swap file, shared by every protocol."""
