"""Every row of the op table, through linalg."""

import pytest

from tests.harness import assert_checks
from tests.ops.table import CASES

PORTABLE = [case for case in CASES if case.name != "to_layout"]
"""That op moves a tensor between Tenstorrent's layouts."""


@pytest.mark.parametrize("case", PORTABLE, ids=lambda case: case.name)
def test_agrees_with_the_reference(case):
    dtype = case.dtypes[len(case.name) % len(case.dtypes)]
    assert_checks(case.source(dtype), *case.arrays(dtype), target="gfx942")
