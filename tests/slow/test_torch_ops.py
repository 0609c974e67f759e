"""Each row of the op table against PyTorch: reference and runtime cannot agree on a slip."""

import numpy as np
import torch

import tcomp
from tcomp.core.dtypes import DType, convert
from tcomp.testing import assert_close
from tests.ops.table import each_case_and_type


def as_tensor(array):
    """PyTorch gets floats in f64: what it does in narrow types is its own affair."""
    is_float = DType.of(array.dtype).is_float
    return torch.from_numpy(np.array(array, np.float64 if is_float else None))


@each_case_and_type
def test_agrees_with_pytorch(case, dtype):
    source, arrays = case.source(dtype), case.arrays(dtype)
    given = case.oracle(torch, *map(as_tensor, arrays))
    oracle = given if isinstance(given, tuple | list) else [given]
    for results in (tcomp.compile(source).run(*arrays), tcomp.interpret(source, *arrays)):
        for result, expected in zip(results, oracle, strict=True):
            result_type = DType.of(result.dtype)
            assert result_type.is_float == expected.is_floating_point()
            values = (expected.double() if result_type.is_float else expected).numpy()
            assert_close(result, convert(values, result_type))
