import numpy as np

from tests.ops.ttnn.program import Program, Step

_PLANE = (
    "batch_size = 1 : i32, input_height = 5 : i32, input_width = 4 : i32, in_channels = 4 : i32, "
    "out_channels = 6 : i32, groups = 2 : i32, kernel_size = array<i32: 3, 2>, "
    "stride = array<i32: 1, 1>, dilation = array<i32: 1, 1>, padding = array<i32: 0, 0>"
)
_INPUT = (
    "input_memory_config = #ttnn.memory_config<#ttnn.buffer_type<dram>, <interleaved>>, "
    "input_tensor_layout = #ttnn.layout<tile>, input_dtype = #ttcore.supportedDataTypes<f32>"
)


def correlated(x, weight, groups):
    """Space x Channels by Outputs x Inputs x Window, with no padding."""
    space = tuple(range(weight.ndim - 2))
    patches = np.lib.stride_tricks.sliding_window_view(x, weight.shape[2:], space)
    pairs = zip(np.split(patches, groups, len(space)), np.split(weight, groups), strict=True)
    return np.concatenate(
        [np.tensordot(p, np.moveaxis(w, 0, -1), w.ndim - 1) for p, w in pairs], -1
    )


def _convolved(x, weight, bias):
    return correlated(x.reshape(5, 4, 4), weight, 2).reshape(1, 1, 9, 6) + bias


def _spread(x, weight, bias):
    canvas, image = np.zeros((7, 5, 6)), x.reshape(5, 4, 4)
    for channel, i, j in np.ndindex(4, 3, 2):
        outputs = slice(channel // 2 * 3, channel // 2 * 3 + 3)
        canvas[i : i + 5, j : j + 4, outputs] += image[..., [channel]] * weight[channel, :, i, j]
    return canvas.reshape(1, 1, 35, 6) + bias


def _prepared(name, op, config, oracle, matrix="1x1x12x6", bias="1x1x1x6", more=""):
    weight, result = ("6x2x3x2", "1x1x9x6") if op == "conv2d" else ("4x3x3x2", "1x1x35x6")
    shared = f"{_PLANE}, conv2d_config = #ttnn.conv2d_config<{config}>"
    extra = "" if op == "conv2d" else ", output_padding = array<i32: 0, 0>"
    own = f'has_bias = true, weights_format = "{"OIHW" if op == "conv2d" else "IOHW"}"{more}'
    steps = (
        Step(f"prepare_{op}_weights", "b device", f"{shared}, {_INPUT}, {own}", matrix),
        Step(f"prepare_{op}_bias", "c device", f"{shared}, {_INPUT}", bias),
        Step(op, "a 0 1 device", shared + extra, result),
    )
    return Program(
        f"{op}-{name}", ("rows 1x1x20x4", f"rows {weight}", "rows 1x1x1x6"), steps, oracle
    )


def _then(function, oracle):
    return lambda *operands: function(oracle(*operands))


PROGRAMS = [
    _prepared("prepared", "conv2d", 'activation = "", deallocate_activation = true', _convolved),
    _prepared("padded", "conv2d", "weights_dtype = f32", _convolved, "1x1x96x32", "1x1x1x32"),
    _prepared("relu", "conv2d", 'activation = "relu"', _then(lambda y: y.clip(0), _convolved)),
    _prepared(
        "relu6",
        "conv2d",
        "deallocate_activation = false, activation = <op_type = relu6>, in_place = false",
        _then(lambda y: y.clip(0, 6), _convolved),
    ),
    _prepared(
        "tanh",
        "conv_transpose2d",
        "activation = #ttnn.unary_with_param<op_type = tanh>",
        _then(np.tanh, _spread),
        "1x1x24x32",
    ),
    _prepared(
        "mirrored",
        "conv_transpose2d",
        "weights_dtype = f32",
        lambda x, weight, bias: _spread(x, weight[..., ::-1, ::-1], bias),
        more=", mirror_kernel = false",
    ),
]
