"""Passes, one to a file, grouped by the dialect that they read."""
