"""From linalg on tensors to designs for an AIE array."""
