"""Scripts against the reference, on the stand-in for the library."""

from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tcomp
from tcomp.testing import assert_close
from tests.emit import standin
from tests.emit.models import MLP, MODELS
from tests.emit.running import assert_computes
from tests.ops.table import CASES


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_op(tmp_path, case):
    assert_computes(tmp_path, case.source(case.dtypes[0]), case.arrays(case.dtypes[0]))


@pytest.mark.parametrize("dtype", ["bf16", "f16", "f64"])
@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_model(tmp_path, model, optimize, dtype):
    assert_computes(tmp_path, model.source(dtype), model.arrays(dtype), optimize=optimize)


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


LOOP = """
func.func @main(%x: tensor<4x8xf32>, %n: tensor<i64>) -> (tensor<4x8xf32>, tensor<4x8xi32>) {
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %one = stablehlo.constant dense<1> : tensor<i64>
  %r:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i64>, tensor<4x8xf32> cond {
    %more = stablehlo.compare LT, %i, %n : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %row = stablehlo.dynamic_slice %y, %i, %zero, sizes = [1, 8]
      : (tensor<4x8xf32>, tensor<i64>, tensor<i64>) -> tensor<1x8xf32>
    %next = stablehlo.add %i, %one : tensor<i64>
    %wave = stablehlo.sine %row : tensor<1x8xf32>
    %z = stablehlo.dynamic_update_slice %y, %wave, %next, %zero
      : (tensor<4x8xf32>, tensor<1x8xf32>, tensor<i64>, tensor<i64>) -> tensor<4x8xf32>
    stablehlo.return %next, %z : tensor<i64>, tensor<4x8xf32>
  }
  %places = stablehlo.iota dim = 1 : tensor<4x8xi32>
  %s:2 = "stablehlo.sort"(%r#1, %places) <{dimension = 1 : i64, is_stable = true}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<i32>, %d: tensor<i32>):
    %p = stablehlo.abs %a : tensor<f32>
    %q = stablehlo.abs %b : tensor<f32>
    %before = stablehlo.compare GT, %p, %q : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) : (tensor<4x8xf32>, tensor<4x8xi32>) -> (tensor<4x8xf32>, tensor<4x8xi32>)
  return %s#0, %s#1 : tensor<4x8xf32>, tensor<4x8xi32>
}"""


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("rounds", [0, 2, 5])
def test_a_loop_and_a_formula(tmp_path, rounds, narrow):
    arrays = [np.random.default_rng(0).standard_normal((4, 8), "f").round(1), np.array(rounds)]
    assert_computes(tmp_path, tcomp.parse(LOOP), arrays, narrow=narrow)


@pytest.mark.parametrize("check", ["expect_eq", "expect_close", "expect_almost_eq"])
def test_a_programs_own_check_can_fail(emit, check):
    source = f"""
    func.func @main(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {{
      stablehlo.custom_call @check.{check}(%x, %y) {{has_side_effect = true}}
        : (tensor<2xf32>, tensor<2xf32>) -> ()
      return %x : tensor<2xf32>
    }}"""
    forward = emit(source)["forward"]
    forward(standin.Device(), [1.0, -0.0], [1.0, 0.0])
    with pytest.raises(AssertionError, match="fails for 1 of 2 elements"):
        forward(standin.Device(), [1.0, 2.0], [1.0, 2.01])
