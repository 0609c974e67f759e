"""Passes that read StableHLO."""
