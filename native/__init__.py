"""All of Hushkit's C, behind typed wrappers that check lengths before C sees a pointer."""
