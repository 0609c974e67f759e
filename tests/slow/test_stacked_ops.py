"""Every op on a mesh gives each chip what it gives one chip alone."""

import pytest

from tests.ops.table import each_case
from tests.ops.ttnn import PROGRAMS
from tests.runtime.mesh.on_chips import assert_as_on_one_chip


@each_case
def test_an_op(case):
    dtype = case.dtypes[0]
    assert_as_on_one_chip(case.source(dtype), case.arrays(dtype))


@pytest.mark.parametrize("row", PROGRAMS, ids=lambda row: row.name)
def test_an_op_of_tt_mlirs(row):
    assert_as_on_one_chip(row.source(), row.arrays())
