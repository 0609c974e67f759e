"""Whichever kernel is wrong, the check says so."""

import dataclasses
from functools import partial

import numpy as np
import pytest

import tcomp
from tcomp.pipelines.driver import load_ttir
from tcomp.runtime.kernels import KERNELS
from tests.ops import mesh
from tests.ops.table import CASES
from tests.ops.ttnn import PROGRAMS


@pytest.fixture(scope="module")
def users_of_kernels():
    users = {}
    for case in CASES:
        (program,) = tcomp.compile(case.source(dtype := case.dtypes[0])).summary()["programs"]
        for name in (*program["ops"], *program["load_time_ops"]):
            users.setdefault(name, (partial(case.source, dtype), partial(case.arrays, dtype)))
    for row in (*PROGRAMS, *mesh.ROWS):
        for op in load_ttir(row.source()).walk():
            users.setdefault(op.name, (row.source, row.arrays))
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
"""Only sharded layouts have it, and it is tested there."""


@pytest.mark.parametrize("name", sorted(KERNELS.keys() - _NOT_FROM_TTIR))
def test_a_broken_kernel_fails_the_check(name, users_of_kernels, monkeypatch):
    (source, arrays), kernel = users_of_kernels[name], KERNELS[name]

    def broken(*operands, **attributes):
        given = kernel.function(*operands, **attributes)
        return (lambda *arrays: spoiled(given(*arrays))) if kernel.binds else spoiled(given)

    broken.__signature__ = kernel.signature
    monkeypatch.setitem(KERNELS, name, dataclasses.replace(kernel, function=broken, exact=False))
    report = tcomp.check(source(), *arrays())
    assert "FAILED" in str(report)
    assert not report.ok
