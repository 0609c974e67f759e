"""Checking another compiler's output against the source that it was made from."""
