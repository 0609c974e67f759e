"""Comparing arrays. docs/checking.md gives the method."""
