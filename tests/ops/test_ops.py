"""Each row of the table against the reference, and the table against the list of ops."""

import dataclasses

import numpy as np
import pytest

import tcomp
from tcomp.checker import Checker
from tcomp.dialects.ttir import TTIR
from tcomp.driver import load_ttir
from tcomp.golden.compare import Tolerance, Verdict
from tcomp.options import Options
from tcomp.runtime.kernels import KERNELS
from tests.ops.table import CASES, each_case_and_type


def verdicts(case, dtype, **options):
    """In the default mode, and in strict mode."""
    checker = Checker(case.source(dtype), Options(**options), Tolerance())
    return [checker.check(0, case.arrays(dtype), strict) for strict in (False, True)]


@each_case_and_type
def test_agrees_with_the_reference(case, dtype):
    for report in verdicts(case, dtype):
        assert report.verdict is Verdict.PASS, str(report)


@pytest.mark.parametrize("options", [{"optimize": False}, {"narrow": True}], ids=["O0", "narrow"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_agrees_under_other_options(case, options):
    for report in verdicts(case, case.dtypes[-1], **options):
        assert report.verdict is Verdict.PASS, str(report)


def test_every_op_has_a_row():
    tested = {op.name for case in CASES for op in load_ttir(case.source(case.dtypes[0])).walk()}
    assert {op.name for op in TTIR.operations} - tested == set()


@pytest.fixture(scope="module")
def users_of_kernels():
    users = {}
    for case in CASES:
        for dtype in case.dtypes[:2]:
            (program,) = tcomp.compile(case.source(dtype)).summary()["programs"]
            for name in (*program["ops"], *program["load_time_ops"]):
                users.setdefault(name, (case, dtype))
    return users


def spoiled(result):
    """Floats a tenth too large, and one integer in the wrong."""
    if isinstance(result, tuple | list):
        return [spoiled(result[0]), *result[1:]]
    result = np.array(result)
    if result.dtype.kind == "f":
        return result * 1.1 + (result == 0)
    result.flat[-1] = not result.flat[-1]
    return result


_NOT_FROM_TTIR = {"ttnn.to_memory_config"}
"""Only sharded layouts need it. The tests of layouts break it."""


@pytest.mark.parametrize("name", sorted(KERNELS.keys() - _NOT_FROM_TTIR))
def test_a_broken_kernel_fails_the_check(name, users_of_kernels, monkeypatch):
    (case, dtype), kernel = users_of_kernels[name], KERNELS[name]

    def broken(*operands, **attributes):
        return spoiled(kernel.function(*operands, **attributes))

    broken.__signature__ = kernel.signature
    monkeypatch.setitem(KERNELS, name, dataclasses.replace(kernel, function=broken, exact=False))
    report = tcomp.check(case.source(dtype), *case.arrays(dtype))
    assert "FAILED" in str(report)
    assert not report.ok
