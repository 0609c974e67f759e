"""An op that breaks a rule is refused at its line, with the rule and the values."""

import pytest

import tcomp
from tests.harness import refusal
from tests.transforms.ttir.text import program

_QKV = "1x4x8x16xf32 1x2x8x16xf32 1x2x8x16xf32"
_PLAIN = "operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>"
_MASKED = "operandSegmentSizes = array<i32: 1, 1, 1, 1, 0>"
_NOT_CAUSAL = f"is_causal = false, {_MASKED}"
_DECODE = "operandSegmentSizes = array<i32: 1, 1, 1, 0, 1, 0>"
_GROUPS = "operandSegmentSizes = array<i32: 1, 0, 0, 0>, num_groups"
_CONV = "stride = 1, padding = 0, groups = 1"
_SUM = "dim = 0, scatter_reduce_type = #ttcore.reduce_type<sum>"
_ATTEND = "scaled_dot_product_attention"

# fmt: off
_BROKEN = [
    ("bitwise_and", "", "4xf32 4xf32", "4xf32", "left operand must hold integers, got 4xf32"),
    ("right_shift", "", "4xi32 4xi32", "4xf32", "result must hold integers"),
    ("logical_left_shift", "", "4xi1 4xi1", "4xi1", "no bits to shift"),
    ("right_shift", "", "4xui8 4xi32", "4xui8", "amount of type i32 is wider than the ui8"),
    ("argmax", "dim_arg = [1]", "2x257xf32", "2xui8", "type ui8 cannot count 257 places"),
    ("bitcast_convert", "", "4xf32", "4xi8", "f32 has 32 bits and i8 has 8"),
    ("clamp_tensor", "", "4xf32 3xf32 4xf32", "4xf32", "4 and 3 and 4 do not broadcast"),
    ("softmax", "dimension = true", "2x4xf32", "2x4xf32", "dimension takes numbers"),
    ("sum", "dim_arg = [true]", "2x4xf32", "2xf32", "dim_arg takes numbers"),
    ("cumprod", "dim = 2", "2x4xf32", "2x4xf32", "dimension 2 is out of range"),
    ("matmul", "", "4xf32 4xf32", "f32", "result must have at least 1 dimension"),
    ("linear", "", "2x4xf32 4x3xf32 f32", "2x3xf32", "bias must have at least 1 dimension"),
    ("squeeze", "dim = 0", "1xf32", "f32", "result must have at least 1 dimension"),
    ("transpose", "dim0 = 0, dim1 = 0", "4xf32", "4xf32", "at least 2 dimensions, got 4"),
    ("repeat", "repeat_dimensions = [0]", "4xf32", "0xf32", "at least 1, got [0]"),
    ("repeat_interleave", "repeats = 0, dim = 0", "4xf32", "0xf32", "at least 1, got 0"),
    ("reverse", "dimensions = [0, 0]", "4xf32", "4xf32", "name an axis twice"),
    ("reverse", "dimensions = [-1]", "4xf32", "4xf32", "from 0 to 0, got [-1]"),
    ("rearrange", 'pattern = "a b"', "2x4xf32", "8xf32", "one '->'"),
    ("rearrange", 'pattern = "a -> a"', "2x4xf32", "8xf32", "names 1 axes, but the input has 2"),
    ("rearrange", 'pattern = "a b -> (a a)"', "2x4xf32", "4xf32", "each axis once"),
    ("embedding", "", "1x2x3xi32 9x4xf32", "1x2x3x4xf32", "0 to 2 dimensions, got 1x2x3"),
    ("arange", "start = 0, end = 4, step = 0, arange_dimension = 0", "", "4xi32", "cannot be 0"),
    ("arange", "start = 4, end = 0, step = 1, arange_dimension = 0", "", "4xi32", "no values"),
    ("rand", "size = [4], low = 2.0, high = 1.0", "", "4xf32", "got 2.0 and 1.0"),
    ("get_dimension_size", "dimension = 1", "4xf32", "1xi32", "dimension 1 is out of range"),
    ("index", "dim = 0, begin = 4, end = 4, step = 1", "4xf32", "0xf32", "begin 4 is outside"),
    ("index_select", "dim = 0, begin = 0, length = 3, stride = 2", "8xf32", "8xf32", "stride, 2"),
    ("index_select", "dim = 0, begin = 6, length = 3", "8xf32", "3xf32", "3 elements from 6"),
    ("gather", "dim = 0", "4xf32 2xf32", "2xf32", "index must hold integers"),
    ("gather", "dim = 0", "4x2xf32 2xi32", "2xf32", "must have 2 dimensions, got 2"),
    ("gather", "dim = 0", "4x2xf32 4x3xi32", "4x3xf32", "in dimension 0 only, got 4x3 for 4x2"),
    ("scatter", _SUM, "4xf32 2xi32 3xf32", "4xf32", "one shape, got 2 and 3"),
    ("scatter", _SUM.replace("sum", "std"), "4xf32 2xi32 2xf32", "4xf32", "not std"),
    ("slice_dynamic", "", "4x4xf32 1xi32 2xi32", "2x2xf32", "begins must be a vector"),
    ("slice_dynamic", "step = [0]", "4xf32 1xi32 1xi32", "2xf32", "step cannot be 0"),
    ("slice_dynamic", "step = [2]", "4xf32 1xi32 1xi32", "3xf32", "does not fit in 4"),
    ("fill_cache", "batch_offset = 0", "1x2x4x8xf32 1x2x5x8xf32", "1x2x4x8xf32", "most its length"),
    ("fill_cache", "batch_offset = 1", "1x2x4x8xf32 1x2x3x8xf32", "1x2x4x8xf32", "from offset 1"),
    ("bitwise_and", "", "2xi64 2xui64", "2xi64", "no integer type holds both i64 and ui64"),
    ("topk", "k = 0", "4xf32", "0xf32 0xi32", "from 1 to 4"),
    ("sort", "", "200xf32", "200xf32 200xi8", "i8 cannot count 200 places"),
    ("group_norm", f"{_GROUPS} = 4", "1x1x2x6xf32", "1x1x2x6xf32", "the 6 channels, got 4"),
    ("group_norm", f"{_GROUPS} = 2", "2x6xf32", "2x6xf32", "at least 4 dimensions"),
    ("global_avg_pool2d", "", "2x4x8xf32", "1x1x8xf32", "the batch must be kept"),
    ("upsample2d", 'scale_factor = 2, mode = "bilinear"', "1x1x1x1xi8", "1x2x2x1xi8", "floats"),
    ("conv1d", f"{_CONV}, dilation = 3", "1x4x2xf32 5x2x3xf32", "1x1x5xf32", "window spans 7"),
    ("conv1d", f"{_CONV}, dilation = 1", "1x4x2xf32 5x2x0xf32", "1x5x5xf32", "window spans 0"),
    ("conv3d", _CONV, "1x3x3x3x2xf32 5x4x1x1x1xf32", "1x3x3x3x5xf32", "weight takes 4 channels"),
    ("conv3d", f'{_CONV}, padding_mode = "wrap"', "1x1x1x1x1xf32 " * 2, "1x1x1x1x1xf32", "'wrap'"),
    (_ATTEND, _MASKED, f"{_QKV} 1x1x8x8xf32", "1x4x8x16xf32", "no attention mask when is_causal"),
    (_ATTEND, _PLAIN, "1x4x1x16xf32 " + _QKV[13:], "1x4x1x16xf32", "as keys, got 1 and 8"),
    (_ATTEND, _PLAIN, "1x3x8x16xf32 " + _QKV[13:], "1x3x8x16xf32", "divide the 3 query heads"),
    (_ATTEND, _PLAIN, _QKV[:-3] + "bf16", "1x4x8x16xf32", "key and the value must have one type"),
    (_ATTEND, _PLAIN, _QKV, "1x4x8x16xbf16", "must have the query's type"),
    (_ATTEND, _NOT_CAUSAL, f"{_QKV} 1x2x8x8xf32", "1x4x8x16xf32", "be 1x4x8x8"),
    (f"ttnn.{_ATTEND}", _NOT_CAUSAL, f"{_QKV} 1x1x8x8xi1", "1x4x8x16xf32", "is added to"),
    (f"{_ATTEND}_decode", _DECODE, f"1x1x4x16xf32 {_QKV[13:]} 2xi32", "1x1x4x16xf32", "got 2xi32"),
    ("ttnn.matmul", 'activation = "swish"', "2x2xf32 2x2xf32", "2x2xf32", "got 'swish'"),
]
# fmt: on


@pytest.mark.parametrize("row", _BROKEN, ids=lambda row: row[0])
def test_a_broken_rule(row):
    *written, reason = row
    first_line = refusal(program, *written).splitlines()[0]
    assert first_line.startswith("<text>:2:1: error: tt")
    assert reason in first_line


@pytest.mark.parametrize(
    ("op", "type_", "kind"),
    [
        ("all_to_all_dispatch", "4xf32", "mixture-of-experts"),
        ("paged_update_cache", "4xf32", "paged-attention"),
        ("gelu_bw", "4xf32", "training"),
        ("dequantize", "4x!quant.uniform<i8:f32, 0.5>", "quantized"),
    ],
)
def test_an_op_that_is_left_out_is_named_with_its_kind(op, type_, kind):
    text = (
        f"func.func @main(%arg0: tensor<{type_}>) {{\n"
        f'%0 = "ttir.{op}"(%arg0) : (tensor<{type_}>) -> tensor<4xf32>\nreturn\n}}'
    )
    message = refusal(tcomp.parse, text)
    assert message.startswith("<text>:2:")
    assert f"'ttir.{op}' is not supported: it is a {kind} op" in message


def test_a_cached_load_inside_a_region_is_refused():
    text = """func.func @main() {
    %c = arith.constant true
    scf.if %c { ttcore.load_cached(@main, []) : () -> () }
    return
    }"""
    assert "must stand directly inside a function" in refusal(tcomp.parse, text)
