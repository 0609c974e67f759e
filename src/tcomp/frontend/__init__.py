"""The ways in: MLIR text of every era, and graphs built in Python."""
