"""Ops and spellings against values worked out by hand or by numpy."""
# ruff: noqa: E501  (A case is one line of a table.)

from functools import partial

import ml_dtypes
import numpy as np
import pytest

import tcomp
from tests.harness import cli, ops_of, refusal
from tests.transforms.stablehlo.programs import (
    applying,
    assert_gives,
    body,
    parse,
    program,
    type_of,
)


def typed(dtype):
    return lambda values: np.array(values, dtype)


f16, bf16, f32, f64 = map(typed, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64))
i1, i8, i32, i64 = map(typed, (np.bool_, np.int8, np.int32, np.int64))
u8, u16, u32, u64 = map(typed, (np.uint8, np.uint16, np.uint32, np.uint64))
NAN, INF = np.nan, np.inf
M = f32(np.arange(6).reshape(2, 3))
ZEROS, SIGNED_ZEROS = f32([0, 0]), f32([-0.0, -NAN])

ELEMENTWISE = [
    ("stablehlo.add", [i1([0, 1, 1]), i1([0, 0, 1])], i1([0, 1, 1])),
    ("stablehlo.divide", [i8([7, -7, 5, -128]), i8([2, 2, 0, -1])], i8([3, -3, -1, -128])),
    ("stablehlo.remainder", [i8([7, -7, 5, -128]), i8([-2, 2, 0, -1])], i8([1, -1, 5, 0])),
    ("stablehlo.remainder", [f32([5.5, -5.5]), f32([-2, 2])], f32([1.5, -1.5])),
    ("stablehlo.power", [i32([2, -1, 3]), i32([-1, -3, 4])], i32([0, -1, 81])),
    ("stablehlo.shift_left", [i8([1, 1, 1]), i8([7, 8, -1])], i8([-128, 0, 0])),
    ("stablehlo.shift_right_logical", [i8([-1, -1]), i8([1, 8])], i8([127, 0])),
    ("stablehlo.shift_right_arithmetic", [u8([128, 128, 64]), u8([1, 200, 1])], u8([192, 255, 32])),
    ("stablehlo.popcnt", [i64([-1, 0, 6])], i64([64, 0, 2])),
    ("stablehlo.count_leading_zeros", [u16([0, 1, 65535])], u16([16, 15, 0])),
    ("stablehlo.sign", [i8([-5, 0, 9])], i8([-1, 0, 1])),
    ("stablehlo.sign", [f32([NAN, -2])], f32([NAN, -1])),
    ("stablehlo.not", [u64([1])], u64([2**64 - 2])),
    ("stablehlo.round_nearest_afz", [f32([0.49999997, -0.5, 2.5, 8388609])], f32([0, -1, 3, 8388609])),
    ("stablehlo.round_nearest_even", [f16([-0.5, 1.5, 2.5])], f16([0, 2, 2])),
    ("stablehlo.real", [f32([2])], f32([2])),
    ("stablehlo.imag", [f32([2])], f32([0])),
    ("stablehlo.convert", [f32([-1.9, 300, NAN])], i8([-1, 127, 0])),
    ("stablehlo.clamp", [f32(1), M, f32(4)], M.clip(1, 4)),
    ("stablehlo.select", [i1(False), M, -M], -M),
    ("stablehlo.bitcast_convert", [f32([1])], u8([[0, 0, 128, 63]])),
    ("stablehlo.bitcast_convert", [u32([[1, 2]])], u64([2**33 + 1])),
    ("stablehlo.bitcast_convert", [bf16([-2])], f16([-2])),
    ("stablehlo.bitcast_convert", [u8(5)], i1([1, 0, 1, 0, 0, 0, 0, 0])),
    ("chlo.mulhi", [i64([-1, 2**62, -(2**63)]), i64([1, 8, -(2**63)])], i64([-1, 2, 2**62])),
    ("chlo.mulhi", [u8([255, 16]), u8([255, 16])], u8([254, 1])),
    ("chlo.next_after", [bf16([1, 0, 1]), bf16([2, -1, 1])], bf16([1 + 2**-7, -(2.0**-133), 1])),
    ("chlo.is_inf", [f32([INF, -INF, NAN])], i1([1, 1, 0])),
    ("chlo.is_pos_inf", [f32([INF, -INF, NAN])], i1([1, 0, 0])),
    ("chlo.is_neg_inf", [f32([INF, -INF, NAN])], i1([0, 1, 0])),
    ("chlo.sinh", [f32([1e-9, -89])], f32(np.sinh([1e-9, -89]))),
    ("chlo.cosh", [f64([0, 710])], np.cosh([0.0, 710])),
    ("chlo.lgamma", [f64([5, 0, -INF])], f64([np.log(24), INF, INF])),
    ("chlo.digamma", [f64([1, 0, -2])], f64([-np.euler_gamma, NAN, NAN])),
    ("chlo.polygamma", [f64([1, 0.5]), f64([1, 1])], f64([np.pi**2 / 6, NAN])),
    ("chlo.zeta", [f64([4]), f64([1])], f64([np.pi**4 / 90])),
    ("chlo.broadcast_subtract", [M, M[0]], M - M[0]),
    ("chlo.broadcast_select", [i1([[0], [1]]), M, f32(9)], f32([[9, 9, 9], [3, 4, 5]])),
    ("chlo.broadcast_next_after", [f16([1, 2]), f16(0)], f16([1 - 2**-11, 2 - 2**-10])),
]  # fmt: skip


@pytest.mark.parametrize(("name", "inputs", "output"), ELEMENTWISE)
def test_elementwise(name, inputs, output):
    op = f"{name} {', '.join(f'%{i}' for i in range(len(inputs)))} : TYPE"
    assert_gives(program(op, inputs, [output]), inputs, [output], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "inputs", "output"),
    [row for row in ELEMENTWISE if len({x.shape for x in (*row[1], row[2])}) == 1],
)
def test_elementwise_in_a_body(name, inputs, output):
    """There it is one step of a formula, whatever TTIR has."""
    *takes, gives = (type_of(x[0]) for x in (*inputs, output))
    names = [f"%{letter}" for letter in "abc"[: len(inputs)]]
    arguments = ", ".join(map("{}: {}".format, names, takes))
    inner = f"%z = {name} {', '.join(names)} : ({', '.join(takes)}) -> {gives}"
    op = (
        f'"stablehlo.map"({", ".join(f"%{i}" for i in range(len(inputs)))}) '
        f"({{ ^bb0({arguments}): {inner} stablehlo.return %z : {gives} }}) "
        f"{{dimensions = array<i64: 0>}} : TYPE"
    )
    assert_gives(program(op, inputs, [output]), inputs, [output], rtol=1e-5)


CONV = "batch_group_count = 1 : i64, feature_group_count = 1 : i64"
ROW = f32([[[1, 2, 3, 4]]])
SCAN = body("2xf32", "%z = stablehlo.add %a, %b : T", "stablehlo.return %b, %z : T, T")
NORM = "{epsilon = 0.0 : f32, feature_index = 1 : i64} : TYPE"

OPS = {
    "total order": ("stablehlo.compare LT, %0, %1, TOTALORDER : TYPE", [SIGNED_ZEROS, ZEROS], [i1([1, 1])]),
    "float order": ("stablehlo.compare LT, %0, %1, FLOAT : TYPE", [SIGNED_ZEROS, ZEROS], [i1([0, 0])]),
    "broadcast along": ("chlo.broadcast_add %0, %1 {broadcast_dimensions = array<i64: 0>} : TYPE", [M, M[:, 1]], [M + M[:, 1:2]]),
    "broadcast compare": ("chlo.broadcast_compare %0, %1 {comparison_direction = #chlo<comparison_direction GT>} : TYPE", [M, f32(2)], [M > 2]),
    "constant like": ('"chlo.constant_like"(%0) {value = 2.5 : f32} : TYPE', [M], [M * 0 + 2.5]),
    "reduce precision": ("stablehlo.reduce_precision %0, format = e5m2 : <4xf32>", [f32([1.125, 1.375, 7e4, 1e-5])], [f32([1, 1.5, INF, 0])]),
    "old lists": ('"stablehlo.transpose"(%0) {permutation = dense<[1, 0]> : tensor<2xi64>} : TYPE', [M], [M.T]),
    "old lists on the host": ('"stablehlo.dynamic_slice"(%0, %1, %2) {slice_sizes = dense<1> : tensor<2xi64>} : TYPE', [M, u64(2**63), u64(1)], [f32([[4]])]),
    "broadcast": ("stablehlo.broadcast %0, sizes = [2] : TYPE", [M], [np.stack([M, M])]),
    "strided slice": ("stablehlo.slice %0 [1:2, 0:3:2] : TYPE", [M], [M[1:, ::2]]),
    "empty slice": ("stablehlo.slice %0 [2:2, 0:3] : TYPE", [M], [M[:0]]),
    "pad past the end": ("stablehlo.pad %0, %1, low = [-4], high = [3], interior = [0] : TYPE", [M[0], f32(9)], [f32([9, 9])]),
    "iota": ("stablehlo.iota dim = 0 : <2x3xbf16>", [], [bf16([[0] * 3, [1] * 3])]),
    "dimension size": ("stablehlo.get_dimension_size %0, dim = 1 : TYPE", [M], [i32(3)]),
    "replica": ("stablehlo.replica_id : <ui32>", [], [u32(0)]),
    "barrier": ("stablehlo.optimization_barrier %0, %1 : <2x3xf32>, <i32>", [M, i32(1)], [M, i32(1)]),
    "sharding": ('stablehlo.custom_call @Sharding(%0) {mhlo.sharding = "{replicated}"} : TYPE', [M], [M]),
    "shardy": ('sdy.sharding_constraint %0 <mesh<["a"=1]>, [{"a"}, {?}]> : <2x3xf32>', [M], [M]),
    **{f"top_k of {x.dtype} is in the total order": ("chlo.top_k(%0, k = 8) : TYPE", [x], [x[order], order]) for typed in (f16, f32, f64) for x, order in [(typed([INF, NAN, -NAN, -INF, 3, -0.0, 0, 3]), i32([1, 0, 4, 7, 6, 5, 3, 2]))]},
    "top_k as a call": ("stablehlo.custom_call @mhlo.topk(%0) {mhlo.attributes = {k = 1 : i64}} : TYPE", [M], [M[:, 2:], i32([[2], [2]])]),
    "dot": ("stablehlo.dot %0, %1, precision = [HIGH, HIGH] : TYPE", [M, M[0]], [M @ M[0]]),
    "dot of booleans": ("stablehlo.dot %0, %1 : TYPE", [i1([1] * 256), i1([1] * 256)], [i1(True)]),
    "dot with an algorithm": ("stablehlo.dot_general %0, %1, batching_dims = [0] x [0], contracting_dims = [1] x [1], algorithm = <lhs_precision_type = tf32, num_primitive_operations = 1> : TYPE", [M, M], [(M * M).sum(1)]),
    "einsum": ('stablehlo.einsum %0, %1, config = "ab,cb->bca" : TYPE', [M, M + 1], [np.einsum("ab,cb->bca", M, M + 1)]),
    "reversed window": (f"stablehlo.convolution(%0, %1) dim_numbers = [b, f, 0]x[o, i, 0]->[0, f, b], window = {{reverse = [true]}} {{{CONV}}} : TYPE", [ROW, f32([[[1, 10]]])], [f32([12, 23, 34]).reshape(3, 1, 1)]),
    "convolution of no axes": (f"stablehlo.convolution(%0, %1) dim_numbers = [b, f]x[i, o]->[b, f], window = {{}} {{{CONV}}} : TYPE", [M, M.T], [M @ M.T]),
    "index select": ('"stablehlo.torch_index_select"(%0, %1) {dim = 1 : i64, batch_dims = 1 : i64} : TYPE', [M, i32([[2], [0]])], [f32([[2], [3]])]),
    "reduce from a start": ("stablehlo.reduce(%0 init: %1) applies stablehlo.add across dimensions = [1] : TYPE", [M, f32(10)], [f32([13, 22])]),
    "reduce in a wider type": (f'"stablehlo.reduce"(%0, %1) ({applying("add", "i32")}) {{dimensions = array<i64: 0>}} : TYPE', [i8([100, 100]), i8(0)], [i32(200)]),
    "reduce from the left": ("stablehlo.reduce(%0 init: %1) applies stablehlo.subtract across dimensions = [1] : TYPE", [M, f32(10)], [f32([7, -2])]),
    "reduce of nothing": ("stablehlo.reduce(%0 init: %1) applies stablehlo.xor across dimensions = [0] : TYPE", [i8([]), i8(3)], [i8(3)]),
    "body that reads an argument": (f'"stablehlo.map"(%0) ({body("f32", "%z = stablehlo.add %a, %1 : T", "stablehlo.return %z : T", count=1)}) {{dimensions = array<i64: 0, 1>}} : (<2x3xf32>) -> <2x3xf32>', [M, f32(1)], [M + 1]),
    "scatter partly outside": (f'"stablehlo.scatter"(%0, %1, %2) ({applying("add", "f32")}) {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], scatter_dims_to_operand_dims = [0]>}} : TYPE', [M[0], i32([-1]), f32([10, 20])], [f32([20, 1, 2])]),
    "scatter in a wider type": (f'"stablehlo.scatter"(%0, %1, %2) ({applying("add", "i32")}) {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], scatter_dims_to_operand_dims = [0]>}} : TYPE', [i8([1, 100]), i32([1]), i8([100])], [i32([1, 200])]),
    "scan": (f"chlo.scan(%0) inits (%1) dimension=1 {SCAN} : TYPE", [M, f32([1, 0])], [f32([[1, 1, 2], [0, 3, 7]]), f32([4, 12])]),
    "scan in reverse": (f"chlo.scan(%0) inits (%1) dimension=1 attributes {{is_reverse = true}} {SCAN} : TYPE", [M, f32([1, 0])], [f32([[4, 3, 1], [9, 5, 0]]), f32([4, 12])]),
    "ragged dot": ('"chlo.ragged_dot"(%0, %1, %2) {ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>} : TYPE', [M.T, f32([[[1], [0]], [[0], [1]]]), i64([1, 2])], [f32([[0], [4], [5]])]),
    "if": ('"stablehlo.if"(%0) ({ stablehlo.return %1 : <i8> }, { stablehlo.return %2 : <i8> }) : (<i1>) -> <i8>', [i1(True), i8(1), i8(2)], [i8(1)]),
    "case out of range": ('"stablehlo.case"(%0) ({ stablehlo.return %1 : <i8> }, { stablehlo.return %2 : <i8> }) : (<i32>) -> <i8>', [i32(-2), i8(1), i8(2)], [i8(2)]),
    "upper cholesky": ("stablehlo.cholesky %0 : <2x2xf32>", [f32([[4, 2], [NAN, 10]])], [f32([[2, 1], [0, 3]])]),
    "triangular solve": ('"stablehlo.triangular_solve"(%0, %1) {left_side = true, lower = true, unit_diagonal = false, transpose_a = #stablehlo<transpose NO_TRANSPOSE>} : TYPE', [f32([[2, NAN], [1, 4]]), f32([[2], [9]])], [f32([[1], [2]])]),
    "threefry of zeros": ("stablehlo.rng_bit_generator %0, algorithm = THREE_FRY : TYPE", [u64([0, 0])], [u64([0, 1]), u32([0x6B200159, 0x99BA4EFE])]),
    "philox of zeros": ("stablehlo.rng_bit_generator %0, algorithm = PHILOX : TYPE", [u64([0, 0, 0])], [u64([0, 1, 0]), u32([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])]),
    "batch norm": (f'"stablehlo.batch_norm_inference"(%0, %1, %2, %3, %4) {NORM}', [f32([[5], [9]]), f32([3]), f32([1]), f32([1]), f32([4])], [f32([[7], [13]])]),
    "batch norm in training": (f'"stablehlo.batch_norm_training"(%0, %1, %2) {NORM}', [f32([[5], [9]]), f32([3]), f32([1])], [f32([[-2], [4]]), f32([7]), f32([4])]),
    "batch norm's gradient": (f'"stablehlo.batch_norm_grad"(%0, %1, %2, %3, %4) {NORM}', [f32([[5], [5], [9], [9]]), f32([3]), f32([7]), f32([4]), f32([[4], [0], [1], [5]])], [f32([[3], [-3], [-3], [3]]), f32([2]), f32([10])]),
}  # fmt: skip


@pytest.mark.parametrize("name", OPS)
def test_op(name, tmp_path):
    op, inputs, outputs = OPS[name]
    source = program(op, inputs, outputs)
    assert_gives(source, inputs, outputs)
    (path := tmp_path / "op.mlir").write_text(str(source))
    assert_gives(tcomp.parse(cli("compile", path, "--emit", "ttir").out), inputs, outputs)


SIZES = """
  %one = stablehlo.constant dense<1> : <2xi64> %two = stablehlo.add %one, %one : <2xi64>
  %zero = stablehlo.constant dense<0> : <2xi64> %fill = stablehlo.constant dense<9.0> : <f32>
  %sides = stablehlo.constant dense<[[1, 0]]> : <1x2xi64>""".replace("\n", "")
PAIR = "<2xi64>"

DYNAMIC = {
    "iota": (f"stablehlo.dynamic_iota %two, dim = 1 : ({PAIR}) -> <2x2xi8>", [], i8([[0, 1], [0, 1]])),
    "reshape": (f"stablehlo.dynamic_reshape %0, %two : (<1x1x4xf32>, {PAIR}) -> <2x2xf32>", [ROW], ROW.reshape(2, 2)),
    "broadcast": ("stablehlo.dynamic_broadcast_in_dim %0, %1, dims = [1] : TYPE", [M[0], i64([2, 3])], M[[0, 0]]),
    "pad": (f"stablehlo.dynamic_pad %0, %fill, %one, %zero, %zero : (<2x3xf32>, <f32>, {PAIR}, {PAIR}, {PAIR}) -> <3x4xf32>", [M], np.pad(M, (1, 0), constant_values=9)),
    "slice": (f"stablehlo.real_dynamic_slice %0, %1, %2, %two : (<2x3xf32>, {PAIR}, {PAIR}, {PAIR}) -> <1x2xf32>", [M, i64([1, 0]), i64([2, 3])], M[1:, ::2]),
    "gather": (f'"stablehlo.dynamic_gather"(%0, %1, %two) {{dimension_numbers = #stablehlo.gather<offset_dims = [0, 1], start_index_map = [1]>}} : (<2x3xf32>, <1xi32>, {PAIR}) -> <2x2xf32>', [M, i32([5])], M[:, 1:]),
    "conv": (f'"stablehlo.dynamic_conv"(%0, %1, %sides) {{dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>, {CONV}}} : (<1x1x4xf32>, <1x1x2xf32>, <1x2xi64>) -> <1x1x4xf32>', [ROW, f32([[[10, 1]]])], f32([[[1, 12, 23, 34]]])),
}  # fmt: skip


@pytest.mark.parametrize("name", DYNAMIC)
def test_dynamic_op_with_a_static_result(name):
    op, inputs, output = DYNAMIC[name]
    assert_gives(program(op, inputs, [output], SIZES), inputs, [output])


def test_tuples_composites_and_torch_mlirs_constants():
    source = parse("""
      func.func @main(%x: <2xf32>) -> tuple<tensor<2xf32>, tuple<tensor<2xf32>>> {
        %c = arith.constant dense<[1.0, 2.0]> : <2xf32>
        %0 = stablehlo.composite "my.twice" %x {decomposition = @twice} : (<2xf32>) -> <2xf32>
        %1 = stablehlo.tuple %0 : tuple<tensor<2xf32>>
        %2 = stablehlo.get_tuple_element %1[0] : (tuple<tensor<2xf32>>) -> <2xf32>
        %3 = stablehlo.add %2, %c : <2xf32>
        %4 = stablehlo.tuple %3, %1 : tuple<tensor<2xf32>, tuple<tensor<2xf32>>>
        return %4 : tuple<tensor<2xf32>, tuple<tensor<2xf32>>>
      }
      func.func private @twice(%x: <2xf32>) -> <2xf32> {
        %0 = stablehlo.add %x, %x : <2xf32>
        return %0 : <2xf32>
      }""")
    assert_gives(source, [f32([3, 4])], [f32([7, 10]), f32([6, 8])])


LOOP = """
  func.func @main(%n: <i64>, %x: <2xf64>) -> (<2xf64>, <2xf64>) {
    %zero = stablehlo.constant dense<0> : <i64>
    %one = stablehlo.constant dense<1> : <i64>
    %y = stablehlo.add %x, %x : <2xf64>
    %0:2 = stablehlo.while(%i = %zero, %total = %y) : <i64>, <2xf64> cond {
      %more = stablehlo.compare LT, %i, %n : (<i64>, <i64>) -> <i1>
      stablehlo.return %more : <i1>
    } do {
      %next = stablehlo.add %i, %one : <i64>
      %sum = stablehlo.add %total, %x : <2xf64>
      stablehlo.return %next, %sum : <i64>, <2xf64>
    }
    %z = stablehlo.negate %y : <2xf64>
    return %0#1, %z : <2xf64>, <2xf64>
  }"""


@pytest.mark.parametrize("steps", [0, 3])
@pytest.mark.parametrize(
    "options", [{}, {"narrow": True}, {"optimize": False}, {"target": "gfx942"}]
)
def test_a_loops_results_outlive_its_operands(steps, options):
    total, negated = tcomp.compile(parse(LOOP), **options).run(i64(steps), f64([1, 2]))
    assert (total.tolist(), negated.tolist()) == ([2 + steps, 4 + 2 * steps], [-2, -4])


def test_a_loop_stops_at_its_limit(tmp_path):
    (path := tmp_path / "loop.mlir").write_text(str(parse(LOOP)))
    emitted = cli("compile", path, "--emit", "ttir").out
    source = tcomp.parse(emitted.replace("limit = 262144 ", "limit = 3 "))
    for run in (tcomp.compile(source).run, partial(tcomp.interpret, source)):
        assert run(i64(3), f64([1, 2]))[0].tolist() == [5, 10]
        assert "error: this loop has not ended after 3 steps" in refusal(run, i64(4), f64([1, 2]))


@pytest.mark.parametrize(
    ("function", "initial", "expected"),
    [
        ("add", "0.0", "ttnn.sum"),
        ("maximum", "0xFF800000", "ttnn.max"),
        ("atan2", "0.0", "host.reduce"),
    ],
)
def test_a_reduction_is_one_op(function, initial, expected):
    op = f"stablehlo.reduce(%0 init: %c) applies stablehlo.{function} across dimensions = [1] : "
    start = f"%c = stablehlo.constant dense<{initial}> : <f32>"
    ops = ops_of(program(op + "(<2x3xf32>, <f32>) -> <2xf32>", [M], [M[:, 0]], start))
    assert ops[expected] == 1
    assert not {"ttnn.add", "ttnn.maximum"} & ops.keys()
