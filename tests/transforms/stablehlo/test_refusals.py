"""Wrong programs get their line, the rule and the values."""
# ruff: noqa: E501  (A case is one line of a table.)

import sys

import numpy as np
import pytest

import tcomp
from tests.harness import refusal
from tests.transforms.stablehlo.programs import applying, body, parse

M, V, S, N = "<2x3xf32>", "<3xf32>", "<f32>", "<i32>"
ADD = applying("add", "f32")
GATHER = f'"stablehlo.gather"(%m, %k) {{dimension_numbers = #stablehlo.gather<{{}}>, slice_sizes = array<i64: {{}}>}} : ({M}, <1xi32>) -> {V}'


def gather(fields, sizes="1, 3"):
    return GATHER.replace("{}", fields, 1).replace("{}", sizes)


def convolution(layout, groups=1, window=""):
    return (
        f"stablehlo.convolution(%m, %m) dim_numbers = {layout}, window = {{{window}}} "
        f"{{batch_group_count = 1 : i64, feature_group_count = {groups} : i64}} : ({M}, {M}) -> <2x2xf32>"
    )


WRONG = [
    (f"stablehlo.add %m, %v : ({M}, {V}) -> {M}", "one shape, got 2x3 and 3"),
    (f"stablehlo.add %s, %n : ({S}, {N}) -> {S}", "one element type, got f32 and i32"),
    (f"stablehlo.add %s, %s : ({S}, {S}) -> {N}", "must be f32, but is declared i32"),
    (f"stablehlo.add %s : {S}", "takes 2 operands, got 1"),
    (f"stablehlo.sine %n : {N}", "may hold bf16, f16, f32, f64, got i32"),
    (f"stablehlo.compare LT, %n, %n, FLOAT : ({N}, {N}) -> <i1>", "as SIGNED, not FLOAT"),
    (f"stablehlo.compare LESS, %n, %n : ({N}, {N}) -> <i1>", "one of EQ, NE"),
    (f"stablehlo.select %n, %m, %m : {N}, {M}", "the predicate may hold i1"),
    (f"stablehlo.bitcast_convert %v : ({V}) -> <f64>", "a last dimension of 2"),
    (f"stablehlo.reduce_precision %s, format = e0m3 : {S}", "at least e1m0"),
    (f"chlo.broadcast_add %m, %m {{broadcast_dimensions = [0]}} : ({M}, {M}) -> {V}", "must be 2x3xf32"),
    (f"stablehlo.transpose %m, dims = [0, 0] : ({M}) -> {M}", "distinct axes below 2, got [0, 0]"),
    (f"stablehlo.transpose %m, order = [1, 0] : ({M}) -> {M}", "expected 'dims ='"),
    (f"stablehlo.transpose %m : ({M}) -> {M}", "'permutation' expected"),
    (f"stablehlo.slice %v [1:4] : ({V}) -> {V}", "1:4 is no range within dimension 0, of size 3"),
    (f"stablehlo.slice %v [0:3:0] : ({V}) -> {V}", "strides must be positive"),
    (f"stablehlo.concatenate %m, %v, dim = 0 : ({M}, {V}) -> {M}", "differ only in dimension 0"),
    (f"stablehlo.pad %v, %s, low = [0], high = [0], interior = [-1] : ({V}, {S}) -> {V}", "cannot be negative"),
    (f"stablehlo.iota dim = 2 : {M}", "2 is out of range for a tensor of rank 2"),
    (f"stablehlo.dynamic_slice %v, %n, sizes = [4] : ({V}, {N}) -> <4xf32>", "[4] does not fit in 3"),
    (f"stablehlo.dynamic_update_slice %m, %m, %n : ({M}, {M}, {N}) -> {M}", "a start for each axis, got 1"),
    (f"stablehlo.dynamic_pad %v, %s, %k, %k, %k : ({V}, {S}, <1xi32>, <1xi32>, <1xi32>) -> {V}", "must be constant"),
    (gather("offset_dims = [0], collapsed_slice_dims = [0], start_index_map = [0, 1]"), "an index has 1 number"),
    (gather("offset_dims = [0], collapsed_slice_dims = [0], start_index_map = [0]", "2, 3"), "must be 1 but on axes [1]"),
    (gather("offset_dims = [0], collapsed_slice_dims = [0], start_index_map = [0]", "-1, 3"), "must be 1 but on axes [1]"),
    (gather("offset_dims = [4], collapsed_slice_dims = [0], start_index_map = [0]"), "window dimensions must be distinct"),
    (gather("offsets = [0]"), "expected one of offset_dims"),
    (f"stablehlo.dot_general %m, %m, contracting_dims = [0] x [1] : ({M}, {M}) -> {M}", "2x3 has [2] and 2x3 has [3]"),
    (convolution("[b, f]x[o, o]->[b, f]"), "must name o, i once each"),
    (convolution("[b, f]x[o, i]->[b, f]", groups=2), "3 features in each of 2 groups"),
    (convolution("[b, f]x[o, i]->[b, f]", window="stride = [1]"), "needs 0 entries, got [1]"),
    (f"stablehlo.reduce(%m init: %n) applies stablehlo.add across dimensions = [0] : ({M}, {N}) -> {V}", "initial value must be f32"),
    (f"stablehlo.reduce(%m init: %s) applies stablehlo.xor across dimensions = [0] : ({M}, {S}) -> {V}", "may hold i1"),
    (f'"stablehlo.reduce"(%m, %s) ({applying("add", "i32")}) {{dimensions = array<i64: 0>}} : ({M}, {S}) -> {V}', "must be (f32, f32) -> f32, got (i32, i32) -> i32"),
    (f'"stablehlo.reduce_window"(%v, %s) ({ADD}) {{window_dimensions = array<i64: 2>}} : ({V}, {S}) -> {V}', "must be 2xf32"),
    (f'"stablehlo.sort"(%v) ({ADD}) : ({V}) -> {V}', "-> i1, got"),
    (f'"stablehlo.map"(%v, %v) ({body("f32", "%z = stablehlo.dot_general %a, %b, contracting_dims = [] x [] : (T, T) -> T", "stablehlo.return %z : T")}) {{dimensions = array<i64: 0>}} : ({V}, {V}) -> {V}', "may hold only elementwise ops"),
    (f"stablehlo.while(%i = %n) : {N} cond {{ stablehlo.return %i : {N} }} do {{ stablehlo.return %i : {N} }}", "the condition must be i32 -> i1"),
    (f'"stablehlo.case"(%n) ({{ stablehlo.return %s : {S} }}, {{ }}) : ({N}) -> {S}', "branch 1 must be one block"),
    (f'stablehlo.composite "my.op" %s {{decomposition = @none}} : ({S}) -> {S}', "@none is not defined"),
    (f"stablehlo.custom_call @my_kernel(%s) : ({S}) -> {S}", "@my_kernel is not supported"),
    (f"stablehlo.custom_call @mhlo.topk(%v) : ({V}) -> {V}", "needs the setting 'k'"),
    (f"stablehlo.cholesky %m : {M}", "square matrices, got 2x3xf32"),
    (f"stablehlo.fft %v, type = RFFT, length = [3] : ({V}) -> {V}", "'stablehlo.fft' is not supported"),
    (f'"host.map"(%v) {{bodies = [#host.formula<(f32) [add(0, 1) : f32] -> (1)>]}} : ({V}) -> {V}', "value 1 is not defined"),
    (f'"host.map"(%v) {{bodies = [#host.formula<(f32) [add(0) : f32] -> (1)>]}} : ({V}) -> {V}', "no function 'add' takes"),
    (f'"host.map"(%v) {{bodies = [#host.formula<(f32) [popcnt(0) : f32] -> (1)>]}} : ({V}) -> {V}', "no function 'popcnt' takes"),
]  # fmt: skip


def compiled(op):
    head = f"func.func @main(%m: {M}, %v: {V}, %s: {S}, %n: {N}, %k: <1xi32>)"
    return tcomp.compile(parse(f"{head} {{\n%r = {op}\nreturn }}"))


@pytest.mark.parametrize(("op", "words"), WRONG)
def test_refusal(op, words):
    place, _, message = refusal(compiled, op).partition(": error: ")
    assert place.split(":")[1] == "2"
    assert words in message


def test_a_missing_scipy_is_named(monkeypatch):
    source = parse(f"""func.func @main(%s: {S}) -> {S} {{
      %r = chlo.erf_inv %s : {S} -> {S}
      return %r : {S}
    }}""")
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    for message in (
        refusal(tcomp.compile(source).run, np.float32(0.5)),
        refusal(tcomp.interpret, source, np.float32(0.5)),
    ):
        assert ":2:7: error: erf_inv needs scipy: pip install 'tcomp[special]'" in message
