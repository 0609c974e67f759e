"""Each row of the op table in all of its types, under other options, and by way of text."""

import pytest

import tcomp
from tcomp.frontend.text import to_text
from tcomp.pipelines.driver import load_ttir
from tests.harness import assert_checks
from tests.ops.table import each_case, elementwise


@each_case
def test_agrees_in_every_type(case):
    for dtype in case.dtypes[1:]:
        case.assert_agrees(dtype)
    case.assert_agrees(case.dtypes[-1], optimize=False)


@each_case
def test_agrees_when_narrowed(case):
    case.assert_agrees(case.dtypes[-1], narrow=True)


@each_case
def test_its_text_passes_on_generated_arguments(case):
    """So every attribute prints and reads back, and indices are drawn in range."""
    assert_checks(tcomp.parse(to_text(load_ttir(case.source(case.dtypes[0])))))


@pytest.mark.parametrize("case", elementwise.CASES, ids=lambda case: case.name)
def test_an_elementwise_op_agrees_on_an_npu(case):
    dtype = case.dtypes[len(case.name) % min(2, len(case.dtypes))]
    assert_checks(case.source(dtype), *case.arrays(dtype), target="npu2")
