"""The `.tcb` format: where compiler and runtime meet. docs/binary-format.md describes it."""
