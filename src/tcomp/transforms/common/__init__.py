"""Passes that apply to any dialect."""
