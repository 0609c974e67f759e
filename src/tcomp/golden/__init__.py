"""Deciding whether a result is right. docs/checking.md gives the method."""
