"""From a program to a memory program. It sees no secret, and only the pages of an instruction."""
