"""The `host` dialect in scripts. StableHLO's own test programs, in tests/slow, try the rest."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import tcomp
from tests.backend.python import standin
from tests.backend.python.running import assert_computes
from tests.harness import cli

RANDOM = np.random.default_rng(0).standard_normal((2, 2, 4, 4), np.float32)
SQUARES = "tensor<2x4x4xf32>"


def function(body, result, *arguments):
    listed = ", ".join(f"%arg{i}: {argument}" for i, argument in enumerate(arguments))
    return tcomp.parse(f"func.func @main({listed}) -> {result} {{{body}\nreturn %0 : {result}}}")


@pytest.mark.parametrize("lower", ["true", "false"])
def test_cholesky(tmp_path, lower):
    body = f"%0 = stablehlo.cholesky %arg0, lower = {lower} : {SQUARES}"
    a = RANDOM[0] + np.float32([8, -8]).reshape(2, 1, 1) * np.eye(4, dtype="f")
    assert_computes(tmp_path, function(body, SQUARES, SQUARES), [a])


@pytest.mark.parametrize("transpose", ["NO_TRANSPOSE", "TRANSPOSE"])
@pytest.mark.parametrize("flags", list(itertools.product(["true", "false"], repeat=3)))
def test_triangular_solve(tmp_path, flags, transpose):
    how = "left_side = {}, lower = {}, unit_diagonal = {}".format(*flags)
    body = f"""%0 = "stablehlo.triangular_solve"(%arg0, %arg1) <{{{how},
      transpose_a = #stablehlo<transpose {transpose}>}}> : ({SQUARES}, {SQUARES}) -> {SQUARES}"""
    arrays = [RANDOM[0] + 4 * np.eye(4, dtype="f"), RANDOM[1]]
    assert_computes(tmp_path, function(body, SQUARES, SQUARES, SQUARES), arrays)


@pytest.mark.parametrize("index", [-1, 0, 1, 2])
def test_case(tmp_path, index):
    body = f"""%0 = "stablehlo.case"(%arg0) ({{
      %1 = stablehlo.negate %arg1 : {SQUARES}
      stablehlo.return %1 : {SQUARES}
    }}, {{
      stablehlo.return %arg1 : {SQUARES}
    }}) : (tensor<i32>) -> {SQUARES}"""
    arrays = [np.array(index, np.int32), RANDOM[0]]
    assert_computes(tmp_path, function(body, SQUARES, "tensor<i32>", SQUARES), arrays)


def test_select_and_scatter_over_windows_that_overlap(tmp_path):
    pair, source = "^bb0(%a: tensor<f32>, %b: tensor<f32>):", "tensor<2x4x2xf32>"
    body = f"""%0 = "stablehlo.select_and_scatter"(%arg0, %arg1, %arg2) <{{
      window_dimensions = array<i64: 1, 2, 3>, window_strides = array<i64: 1, 1, 2>,
      padding = dense<[[0, 0], [1, 0], [0, 1]]> : tensor<3x2xi64>}}> ({{{pair}
      %1 = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %1 : tensor<i1>
    }}, {{{pair}
      %1 = stablehlo.subtract %b, %a : tensor<f32>
      stablehlo.return %1 : tensor<f32>
    }}) : ({SQUARES}, {source}, tensor<f32>) -> {SQUARES}"""
    arrays = [RANDOM[0].round(), RANDOM[1, ..., :2], np.array(1, np.float32)]
    assert_computes(tmp_path, function(body, SQUARES, SQUARES, source, "tensor<f32>"), arrays)


def test_a_loop_stops_at_its_limit(emit):
    body = """%0 = stablehlo.while(%on = %arg0) : tensor<i1>
      cond { stablehlo.return %on : tensor<i1> } do { stablehlo.return %on : tensor<i1> }"""
    Path("loop.mlir").write_text(str(function(body, "tensor<i1>", "tensor<i1>")))
    text = cli("compile", "loop.mlir", "--emit", "ttir").out.replace("= 262144 ", "= 3 ")
    with pytest.raises(ValueError, match="not ended after 3 steps"):
        emit(text)["forward"](standin.Device(), np.array(True))


def test_top_k_is_in_the_total_order(emit):
    types = "tensor<5xf32> -> (tensor<4xf32>, tensor<4xi32>)"
    source = function(f"%1, %0 = chlo.top_k(%arg0, k = 4) : {types}", "tensor<4xi32>", types[:13])
    x = np.float32([-np.nan, -0.0, 0, np.nan, -np.inf])
    assert emit(source)["forward"](standin.Device(), x)[0].tolist() == [3, 2, 1, 4]


def test_bitcast_to_another_width(tmp_path):
    narrow = "tensor<2x4x4x4xui8>"
    body = f"%0 = stablehlo.bitcast_convert %arg0 : ({SQUARES}) -> {narrow}"
    assert_computes(tmp_path, function(body, narrow, SQUARES), [RANDOM[0]])


def test_a_body_that_reads_a_scalar_from_outside(tmp_path):
    body = f"""%0 = "stablehlo.map"(%arg0) <{{dimensions = array<i64: 0, 1, 2>}}> ({{
    ^bb0(%a: tensor<f32>):
      %1 = stablehlo.subtract %a, %arg1 : tensor<f32>
      stablehlo.return %1 : tensor<f32>
    }}) : ({SQUARES}) -> {SQUARES}"""
    arrays = [RANDOM[0], np.array(3, np.float32)]
    assert_computes(tmp_path, function(body, SQUARES, SQUARES, "tensor<f32>"), arrays)


def test_bodies_wider_than_their_operands(tmp_path):
    add = """({
    ^bb0(%a: tensor<i32>, %b: tensor<i32>):
      %s = stablehlo.add %a, %b : tensor<i32>
      %t = stablehlo.abs %s : tensor<i32>
      stablehlo.return %t : tensor<i32>
    })"""
    body = f"""%total = "stablehlo.reduce"(%arg0, %arg1) <{{dimensions = array<i64: 0>}}> {add}
      : (tensor<131xi8>, tensor<i8>) -> tensor<i32>
    %bins = "stablehlo.scatter"(%arg0, %arg2, %arg0) <{{scatter_dimension_numbers =
      #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],
      index_vector_dim = 1>}}> {add}
      : (tensor<131xi8>, tensor<131xi32>, tensor<131xi8>) -> tensor<131xi32>
    %wide = stablehlo.broadcast_in_dim %total, dims = [] : (tensor<i32>) -> tensor<131xi32>
    %0 = stablehlo.add %bins, %wide : tensor<131xi32>"""
    source = function(body, "tensor<131xi32>", "tensor<131xi8>", "tensor<i8>", "tensor<131xi32>")
    arrays = [np.full(131, 100, np.int8), np.array(0, np.int8), np.arange(131, dtype=np.int32) % 3]
    assert_computes(tmp_path, source, arrays)


def test_a_long_reduction_whose_body_gives_a_constant(tmp_path):
    body = """%0 = "stablehlo.reduce"(%arg0, %arg1) <{dimensions = array<i64: 0>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %two = stablehlo.constant dense<2.0> : tensor<f32>
      stablehlo.return %two : tensor<f32>
    }) : (tensor<65x3xf32>, tensor<f32>) -> tensor<3xf32>"""
    source = function(body, "tensor<3xf32>", "tensor<65x3xf32>", "tensor<f32>")
    assert_computes(tmp_path, source, [np.ones((65, 3), "f"), np.array(0, "f")])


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
