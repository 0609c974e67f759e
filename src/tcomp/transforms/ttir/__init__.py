"""Passes that read TTIR."""
