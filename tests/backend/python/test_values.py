"""Scripts against the reference, on the stand-in for the library."""

from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tcomp
from tcomp.testing import assert_close
from tests.backend.python import standin
from tests.backend.python.models import DECODE, MLP, MODELS, SINK
from tests.backend.python.running import assert_computes
from tests.ops.table import CASES


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_op(tmp_path, case):
    # On the device this mask is divided by the scale, a rounding that the reference has not.
    dtype = "f64" if case.name == "attention-decode-mask" else case.dtypes[0]
    assert_computes(tmp_path, case.source(dtype), case.arrays(dtype))


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_model(tmp_path, model, optimize):
    assert_computes(tmp_path, model.source("bf16"), model.arrays("bf16"), optimize=optimize)


@pytest.mark.parametrize("model", [SINK, DECODE], ids=lambda model: model.name)
def test_what_the_library_scales_is_scaled_back(tmp_path, model):
    assert_computes(tmp_path, model.source("bf16"), model.arrays("bf16"), fallback=False)


@pytest.mark.parametrize("format", ["bfp8", "bfp4"])
def test_block_floats_are_the_binarys(emit, format):
    """The reference would allow for any rounding of the weights. The binary has just one."""
    graph, arrays = MLP.source("bf16"), MLP.arrays("bf16")
    (result,) = emit(graph, "--weight-dtype", format)["forward"](standin.Device(), *arrays)
    assert f"ttnn.bfloat{format[3]}_b, ttnn.TILE_LAYOUT" in Path("model.py").read_text()
    assert_close(result, *tcomp.compile(graph, weight_dtype=format).run(*arrays))


def test_an_argument_is_packed_once(emit):
    """Not by way of bf16, which would round twice."""
    source = """
    func.func @main(%x: tensor<32x32xf32>,
                    %w: tensor<32x64xf32> {ttcore.argument_type = #ttcore.argument_type<parameter>}
                    ) -> tensor<32x64xf32> {
      %y = "ttir.matmul"(%x, %w) : (tensor<32x32xf32>, tensor<32x64xf32>) -> tensor<32x64xf32>
      return %y : tensor<32x64xf32>
    }"""
    arrays = np.eye(32, dtype="f"), np.random.default_rng(0).standard_normal((32, 64), "f")
    (result,) = emit(source, "--weight-dtype", "bfp8")["forward"](standin.Device(), *arrays)
    (expected,) = tcomp.compile("model.mlir", weight_dtype="bfp8").run(*arrays)
    np.testing.assert_array_equal(result, expected)
    assert not np.array_equal(result, arrays[1].astype(bfloat16))
