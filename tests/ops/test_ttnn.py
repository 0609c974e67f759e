"""Each row of TTNN against numpy: by the reference, by the runtime, and once it is printed."""

import numpy as np
import pytest

import tcomp
from tcomp.checker.reference import interpreter
from tcomp.core.dtypes import DType
from tcomp.frontend import text
from tcomp.ir.functions import programs
from tests.ops.ttnn import PROGRAMS

each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def assert_right(program, results):
    wide = [x.astype(float) if DType.of(x.dtype).is_float else x for x in program.arrays()]
    for got, wanted in zip(listed(results), listed(program.oracle(*wide)), strict=True):
        step = DType.of(got.dtype).epsilon if DType.of(got.dtype).is_float else 0
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got.astype(float), wanted, 1e-5 + step, 1e-5 * bool(step))


def parsed(source):
    return text.parse(text.pieces_of(source, "model.mlir"))


@each_program
def test_the_runtime_computes_it(program):
    assert_right(program, tcomp.compile(program.source()).run(*program.arrays()))


@each_program
def test_the_reference_computes_it_once_it_is_printed_and_read_back(program):
    (function,) = programs(parsed(text.to_text(parsed(program.text()))))
    assert_right(program, interpreter.interpret(function, program.arrays()))
