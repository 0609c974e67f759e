"""Passes that read TTNN."""
