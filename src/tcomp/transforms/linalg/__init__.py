"""Passes on linalg."""
