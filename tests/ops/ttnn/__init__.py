"""TTNN that only tt-mlir writes. A row is a few ops in its spelling, and the same in numpy."""

from tests.ops.ttnn import convolution, elementwise, movement, older, transformer

_FAMILIES = (convolution, elementwise, movement, older, transformer)
PROGRAMS = [program for family in _FAMILIES for program in family.PROGRAMS]
