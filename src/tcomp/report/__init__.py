"""What tcomp tells its user about a binary and about a check."""
