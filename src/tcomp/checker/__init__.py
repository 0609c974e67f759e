"""Whether a binary is right, and where it goes wrong if not. docs/checking.md gives the method."""
