"""Rewrites of TTIR that change no meaning, and leave less work or less padding."""
