"""Places to eat, by category and hexagon."""
