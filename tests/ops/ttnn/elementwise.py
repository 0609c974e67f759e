import numpy as np

from tests.ops.ttnn.program import one


def _list(*functions):
    return f"[{', '.join(f'#ttnn.unary_with_param<op_type = {each}>' for each in functions)}]"


def _fused(op, a, b, after, oracle, dtype="f32", result=None):
    attributes = (
        f"activations = {_list(*after)}, input_tensor_a_activations = {_list(*a)}, "
        f"input_tensor_b_activations = {_list(*b)}"
    )
    name = "-".join([op, *(each.partition(",")[0] for each in (*a, *b, *after))])
    shapes = f"3x40x{dtype}", f"3x1x{dtype}"
    return one(op, attributes, f"3x40x{result or dtype}", oracle, *shapes, name=name)


def _matmul(name, attributes, oracle):
    return one("matmul", attributes, "3x5", lambda a, b: oracle(a @ b), "3x4", "4x5", name=name)


_CONFIG = (
    "matmul_program_config = #ttnn.matmul_multi_core_reuse_multi_cast_program_config<"
    "per_core_m = 1, fused_activation = {}, fuse_batch = true>"
)


def _group_norm(x, weight, bias):
    groups = x.reshape(1, 3, 4, 16)
    y = (groups - groups.mean((1, 3), keepdims=True)) / groups.std((1, 3), keepdims=True)
    return y.reshape(x.shape) * weight.ravel() + bias.ravel()


def _bits(name, combine):
    attributes = "dim_arg = [1 : i32], keep_dim = false"
    return one(
        f"reduce_bitwise_{name}", attributes, "9xi32", lambda x: combine.reduce(x, 1), "9x3xi32"
    )


def _running(combiner, reverse, oracle):
    attributes = f"dim = 1 : si32, reduction = #ttcore.reduce_type<{combiner}>, reverse = {reverse}"
    return one("cumulative", attributes, "3x9", oracle, "3x9", name=f"cumulative-{combiner}")


def _four_bits(x):
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(fraction * 16) / 16, exponent)


PROGRAMS = [
    one("pow_scalar", "rhs = 3 : i32", "3x9", lambda x: x**3, "3x9"),
    one("round", "", "3x9", np.rint, "3x9"),
    one(
        "reduce_precision",
        "exponent_bits = 8 : si32, mantissa_bits = 3 : si32",
        "9",
        _four_bits,
        "9",
    ),
    one("mulhi", "", "99xi32", lambda a, b: a.astype(int) * b >> 32, "99xi32", "99xi32"),
    one("bitwise_right_shift", "", "99xi32", lambda a, b: a >> b % 32, "99xi32", "99xi32"),
    one("dropout", "seed = 3 : ui32", "9", lambda x: x, "9"),
    _bits("and", np.bitwise_and),
    _bits("or", np.bitwise_or),
    _bits("xor", np.bitwise_xor),
    _running("max", "false", lambda x: np.maximum.accumulate(x, 1)),
    _running("min", "true", lambda x: np.minimum.accumulate(x[:, ::-1], 1)[:, ::-1]),
    _running("logsumexp", "false", lambda x: np.log(np.exp(x).cumsum(1))),
    _fused("add", [], [], [], np.add),
    _fused("subtract", [], [], ["exp"], lambda a, b: np.exp(a - b)),
    _fused("multiply", [], ["abs", "rsqrt"], [], lambda a, b: a / np.sqrt(abs(b)), "bf16"),
    _fused("maximum", ["sin"], ["recip"], [], lambda a, b: np.maximum(np.sin(a), 1 / b), "bf16"),
    _fused("gt", ["neg"], [], ["eqz"], lambda a, b: -a <= b, "i32", "bf16"),
    _fused("remainder", [], ["exp"], [], lambda a, b: a % np.exp(b)),
    _fused(
        "divide",
        ["leaky_relu, params = [0.25 : f32]"],
        ["add_unary_sfpu, params = [5.0 : f32]"],
        ["tanh, params = [1.0 : f32]"],
        lambda a, b: np.tanh(np.maximum(a, a / 4) / (b + 5)),
    ),
    _matmul("matmul-named", 'activation = "sigmoid_approx"', lambda y: 1 / (1 + np.exp(-y))),
    _matmul("matmul-in-config", _CONFIG.format("<op_type = tanh>"), np.tanh),
    _matmul(
        "matmul-config-wins",
        'activation = "tanh", ' + _CONFIG.format("#ttnn.unary_with_param<op_type = relu>"),
        lambda y: y.clip(0),
    ),
    one(
        "group_norm",
        "core_grid = #ttnn.core_coord<8, 8>, num_groups = 4 : i64, "
        "operandSegmentSizes = array<i32: 1, 0, 1, 1>",
        "1x1x3x64xbf16",
        _group_norm,
        *("1x1x3x64xbf16", "1x1x2x32xbf16", "1x1x2x32xbf16"),
    ),
]
