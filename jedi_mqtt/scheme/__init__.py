"""The cryptography, free of I/O. docs/jedi/construction.md gives the equations."""
