"""The ops and attributes that tcomp reads and writes."""
