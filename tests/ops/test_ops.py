"""Each row of the table against the reference, and the table against the list of ops."""

from tcomp.dialects.ttir import TTIR
from tcomp.pipelines.driver import load_ttir
from tests.ops import mesh
from tests.ops.table import CASES, each_case


@each_case
def test_agrees_with_the_reference(case):
    """In the row's first type. The slow tests take the others."""
    case.assert_agrees(case.dtypes[0])


def test_every_op_has_a_row():
    tested = {op.name for case in CASES for op in load_ttir(case.source(case.dtypes[0])).walk()}
    tested |= {op for row in mesh.ROWS for op, *_ in row.steps}
    assert {op.name for op in TTIR.operations} - tested == set()
