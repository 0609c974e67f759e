import numpy as np

from tests.ops.ttnn.program import Program, Step, one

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


def _signals(x, weight, bias):
    padded = np.pad(x, [(0, 0), (1, 2), (0, 0)])
    outputs = [correlated(signal, weight, 2)[::2] for signal in padded]
    return (np.reshape(outputs, (1, 1, 8, 6)) + bias).clip(0)


_VOLUME = (
    "batch_size = 1 : i32, input_depth = 3 : i32, input_height = 4 : i32, input_width = 2 : i32, "
    "out_channels = 4 : i32, groups = 2 : i32, kernel_size = array<i32: 2, 3, 1>, "
    "stride = array<i32: 2, 1, 1>, padding = array<i32: 1, 0, 0>"
)


def _volumes(mode):
    def oracle(x, weight, bias):
        padded = np.pad(x[0, ..., :6], [(1, 1), (0, 0), (0, 0), (0, 0)], mode)
        return correlated(padded, weight, 2)[None, ::2] + bias

    return oracle


_BLOCKS = "c_in_block = 4 : i32, alignment = 8 : i32, groups = 2 : i32"
_BLOCKED = "in_channels = 8 : i32, conv3d_config = #ttnn.conv3d_config<c_in_block = 4>"

PROGRAMS = [
    one(
        "conv1d",
        "batch_size = 2 : i32, input_length = 7 : i32, in_channels = 4 : i32, groups = 2 : i32, "
        "out_channels = 6 : i32, kernel_size = 3 : i32, stride = 2 : i32, dilation = 1 : i32, "
        'padding = array<i32: 1, 2>, conv2d_config = #ttnn.conv2d_config<activation = "relu">',
        "1x1x8x6",
        _signals,
        *("2x7x4", "6x2x3", "1x1x1x6"),
        device=True,
    ),
    one(
        "conv3d",
        f'{_VOLUME}, in_channels = 6 : i32, padding_mode = "replicate"',
        "1x2x2x2x4",
        _volumes("edge"),
        *("1x3x4x2x6", "4x3x2x3x1", "1x4"),
        device=True,
    ),
    Program(
        "conv3d-prepared",
        ("1x3x4x2x8", "4x3x2x3x1", "1x4"),
        (
            Step("prepare_conv3d_weights", "b device", _BLOCKS, "48x4"),
            Step("conv3d", "a 0 c device", f"{_VOLUME}, {_BLOCKED}", "1x2x2x2x4"),
        ),
        _volumes("constant"),
    ),
    one(
        "conv_transpose2d",
        _PLANE.replace("0, 0>", "0, 1, 2, 0>") + ", output_padding = array<i32: 0, 0>",
        "1x1x20x6",
        lambda *operands: _spread(*operands).reshape(7, 5, 6)[:-2, 1:].reshape(1, 1, 20, 6),
        *("rows 1x1x20x4", "rows 4x3x3x2", "rows 1x1x1x6"),
        name="conv_transpose2d-sides",
        device=True,
    ),
    one("global_avg_pool2d", "", "2x1x1x5", lambda x: x.mean((1, 2), keepdims=True), "2x3x4x5"),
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
