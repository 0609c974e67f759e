import numpy as np

from tests.ops.ttnn.program import Program, Step, one

_BOUNDS = "begins = [1 : i32], ends = [5 : i32], step = [2 : i32]"


def _with_destination(op, operands, attributes, result, oracle, *arguments):
    shape = f"shape = #ttnn.shape<{result.split()[-1].removesuffix('xbf16')}>"
    steps = Step("empty", "device", shape, result), Step(op, operands, attributes, result)
    return Program(f"{op}-destination", arguments, steps, oracle)


def _replaced(x, index, source):
    x[index] = source
    return x


def _masked(query, key, value, mask):
    powers = np.exp(query @ key.mT / 4 + mask)
    return powers @ value / powers.sum(-1, keepdims=True)


PROGRAMS = [
    one("scatter", "dim = 0 : i32", "rows 12", _replaced, "rows 12", "rows 2xui32", "rows 2"),
    one(
        "scaled_dot_product_attention",
        "is_causal = false, scale = 0.25 : f32",
        "1x1x3x32xbf16",
        _masked,
        *(*["1x1x3x32xbf16"] * 3, "1x1x3x3xbf16"),
    ),
    one("div", "operandSegmentSizes = array<i32: 2, 0>", "3x4", np.divide, "3x4", "3x4"),
    one("pow", "", "1", np.power, "1", "1"),
    one("clamp", "min = 0.0 : f32, max = 0.5 : f32", "9", lambda x: x.clip(0, 0.5), "9"),
    one("slice", _BOUNDS, "2", lambda x: x[1:5:2], "9"),
    one("moreh_cumsum", "dim = 1 : i64", "3x4", lambda x: x.cumsum(1), "3x4"),
    one("to_dtype", "dtype = #tt.supportedDataTypes<bf16>", "9xbf16", lambda x: x, "9"),
    one("construct_tensor", "shape = #ttnn.shape<2>", "2", lambda: np.zeros(2)),
    one(
        "argmax",
        "dim = 1 : i32, use_multicore = true",
        "rows 3xui32",
        lambda x: x.argmax(1),
        "rows 3x4",
    ),
    one(
        "prod",
        "all_dimensions = true, dim_arg = 0 : i64, keep_dim = true",
        "1x1xbf16",
        lambda x: x.prod(keepdims=True),
        "2x2xbf16",
    ),
    one(
        "batch_norm",
        "training = false, momentum = 0.1 : f32, epsilon = 9.0 : f32, "
        "operandSegmentSizes = array<i32: 1, 1, 1, 1, 1>",
        "1x2x3x4",
        lambda x, mean, variance, weight, bias: (x - mean) / np.sqrt(variance + 9) * weight + bias,
        *("1x2x3x4", *["1x2x1x1"] * 4),
    ),
    _with_destination(
        "add", "a b 0", "operandSegmentSizes = array<i32: 2, 1>", "3x4", np.add, "3x4", "3x4"
    ),
    _with_destination("linear", "a b 0", "", "3x5", np.matmul, "3x4", "4x5"),
    _with_destination(
        "concat", "a b 0", "dim = 0 : si32", "5", lambda *parts: np.hstack(parts), "2", "3"
    ),
    _with_destination(
        "max_pool2d",
        "a 0 device",
        "batch_size = 1 : si32, input_height = 2 : si32, input_width = 2 : si32, "
        "channels = 3 : si32, ceil_mode = false, "
        + ", ".join(
            f"{name}_{side} = {size} : si32"
            for name, size in (("kernel", 2), ("stride", 2), ("dilation", 1), ("padding", 0))
            for side in ("height", "width")
        ),
        "rows 1x1x1x3xbf16",
        lambda x: x.max(2, keepdims=True),
        "rows 1x1x4x3xbf16",
    ),
]
