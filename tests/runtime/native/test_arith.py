"""A step of a generic's body gives in generated code what it gives in numpy."""

import numpy as np
import pytest

from tcomp.core.dtypes import DType
from tcomp.runtime.kernels.linalg.scalars import NAMES
from tcomp.runtime.native.scalars import suits_cpu
from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tests.runtime.native.launching import needs_vectors
from tests.runtime.native.steps import CASES, Case

pytestmark = needs_vectors

BF16, F16, F32, F64, I32, I64 = map(DType.of, ("bf16", "f16", "f32", "f64", "i32", "i64"))


def test_no_step_is_left_out():
    assert {spelt.split()[0] for spelt in CASES} == NAMES


@pytest.mark.parametrize(("turn", "spelt"), list(enumerate(CASES)), ids=list(CASES))
def test_each_step_in_one_type(turn, spelt):
    """The slow tests have every type."""
    CASES[spelt][turn % len(CASES[spelt])].check(200)


@pytest.mark.parametrize(
    "case",
    [
        Case("arith.truncf", (F64,), BF16),
        Case("arith.truncf", (F64,), F16),
        Case("arith.sitofp", (I64,), BF16),
        Case("arith.bitcast", (F16,), BF16),
        Case("arith.bitcast", (I32,), DType.U32),
        Case("arith.divsi", (I32, I32), I32, constant=0),
        Case("arith.floordivsi", (I64, I64), I64, constant=-1),
        Case("math.powf", (F32, F32), F32, constant=3),
        Case("math.fpowi", (BF16, I32), BF16, constant=2),
    ],
    ids=str,
)
def test_ties_and_known_operands(case):
    case.check(200)


@pytest.mark.parametrize("dtype", [F32, F64])
def test_a_whole_result_is_exact(dtype):
    def generated(name, *arrays):
        return Case(f"math.{name}", (dtype,) * len(arrays), dtype).generated(*arrays).tolist()

    base, exponent = (x.ravel() for x in np.mgrid[-10:11, :8])
    assert generated("powf", base, exponent) == (base**exponent).tolist()
    assert generated("cbrt", np.arange(-255, 256) ** 3) == list(range(-255, 256))
    assert generated("log10", 10 ** np.arange(11)) == list(range(11))


def test_a_cpu_leaves_the_rarer_functions_to_numpy():
    assert suits_cpu(formulas.gelu, (F32,)) and suits_cpu(m.divide, (I32, I32))
    assert not suits_cpu(formulas.gelu, (F64,)) and not suits_cpu(m.sine, (F32,))
