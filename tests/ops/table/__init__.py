"""Every op, with each of its attributes. A row is run against the reference and against PyTorch."""

import pytest

from tests.ops.table import (
    attention,
    contraction,
    elementwise,
    indexing,
    movement,
    reduction,
    window,
)

CASES = [
    case
    for family in (elementwise, contraction, attention, reduction, movement, indexing, window)
    for case in family.CASES
]

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
each_case_and_type = pytest.mark.parametrize(
    ("case", "dtype"),
    [pytest.param(c, dtype, id=f"{c.name}-{dtype}") for c in CASES for dtype in c.dtypes],
)
