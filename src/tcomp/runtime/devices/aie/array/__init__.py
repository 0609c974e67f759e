"""Running programs for an AIE array: a design on its own, or host ops that launch designs."""
