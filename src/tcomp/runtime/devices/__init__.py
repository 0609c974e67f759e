"""One package for each family of targets: its audit, and its simulator."""
