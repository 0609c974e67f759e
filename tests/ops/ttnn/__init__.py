"""TTNN that only tt-mlir writes. A row is a few ops in its spelling, and the same in numpy."""

from tests.ops.ttnn import convolution, elementwise, movement

PROGRAMS = [each for family in (convolution, elementwise, movement) for each in family.PROGRAMS]
