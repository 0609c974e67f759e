"""Checks and runs binaries. Never imports xDSL, and shares no arithmetic with the reference."""
