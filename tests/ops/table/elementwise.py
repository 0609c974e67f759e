import numpy as np

from tests.ops.case import (
    EVERY_TYPE,
    FLOATS,
    NUMBERS,
    RAGGED,
    between,
    case,
    mask,
    one_of,
    positive,
    same,
    written,
)

_ROW = RAGGED[-1:]
_COLUMN = (RAGGED[1], 1)
_INTEGERS = ("i32", "i8", "i64")
_FEW = one_of([0, 1, 2], *RAGGED), one_of([0, 1, 2], *_COLUMN)
_BITS = ("i32", "i8", "i64", "ui8", "i1")
_AMOUNTS = one_of([0, 1, 2, 7, 8, 31, 70], *_ROW)


def _functional(name, *how):
    return case(
        name,
        lambda x: getattr(x, name)(*how),
        lambda t, x: getattr(t.nn.functional, name)(x, *how),
        RAGGED,
    )


def _gelu_tanh(t, x):
    return t.nn.functional.gelu(x, approximate="tanh")


CASES = [
    *(same(name, RAGGED, dtypes=NUMBERS) for name in ("abs", "neg", "sign", "relu")),
    *(same(name, RAGGED) for name in ("floor", "ceil", "exp", "expm1", "sin", "cos", "tanh")),
    *(same(name, RAGGED) for name in ("erf", "sigmoid")),
    *(same(name, positive(*RAGGED)) for name in ("log", "log1p", "sqrt", "rsqrt", "reciprocal")),
    same("tan", between(-1.4, 1.4, *RAGGED)),
    case("silu", lambda x: x.silu(), lambda t, x: t.nn.functional.silu(x), RAGGED),
    case("gelu", lambda x: x.gelu(), lambda t, x: t.nn.functional.gelu(x), RAGGED),
    same("isfinite", one_of([0, 1, np.inf, -np.inf, np.nan], *RAGGED)),
    same("logical_not", _FEW[0], dtypes=EVERY_TYPE),
    *(
        same(name, RAGGED, _ROW, dtypes=NUMBERS)
        for name in ("add", "subtract", "multiply", "maximum", "minimum")
    ),
    same("div", RAGGED, positive(*_COLUMN)),
    case(
        "div-truncates",
        lambda a, b: a.div(b),
        lambda t, a, b: t.div(a, b, rounding_mode="trunc"),
        RAGGED,
        one_of([-3, -2, 2, 3], *_ROW),
        dtypes=_INTEGERS,
    ),
    same("pow", positive(*RAGGED), between(-2, 2, *_ROW)),
    case("pow-square", lambda x: x**2, lambda t, x: x**2, RAGGED, dtypes=NUMBERS),
    *(same(name, *_FEW, dtypes=EVERY_TYPE) for name in ("eq", "ne", "lt", "le", "gt", "ge")),
    *(same(f"logical_{name}", *_FEW, dtypes=EVERY_TYPE) for name in ("and", "or", "xor")),
    same("where", mask(*_COLUMN), RAGGED, _ROW, dtypes=EVERY_TYPE),
    case("to-i32", lambda x: x.astype("i32"), lambda t, x: x.int(), RAGGED, dtypes=EVERY_TYPE),
    case("to-i1", lambda x: x.astype("i1"), lambda t, x: x.bool(), _FEW[0], dtypes=NUMBERS),
    case("to-bf16", lambda x: x.astype("bf16"), lambda t, x: x.bfloat16(), RAGGED, dtypes=NUMBERS),
    *(same(name, RAGGED) for name in ("atan", "asinh", "erfc", "exp2", "trunc", "frac")),
    *(same(name, between(-1, 1, *RAGGED)) for name in ("asin", "acos")),
    *(_functional(name) for name in ("relu6", "hardsigmoid", "mish", "softsign")),
    case("selu", lambda x: x.selu(), lambda t, x: t.selu(x), RAGGED, dtypes=("f32", "bf16")),
    case(
        "selu-given",
        lambda x: x.selu(1.5, 0.25),
        lambda t, x: 1.5 * t.nn.functional.elu(x, 0.25),
        RAGGED,
    ),
    case("gelu-tanh", lambda x: x.gelu("tanh"), _gelu_tanh, RAGGED),
    written("gelu-marked", "gelu", 'approximate = "tanh"', "2x35xTYPE", _gelu_tanh, (2, 35)),
    _functional("leaky_relu", 0.25),
    case("cbrt", lambda x: x.cbrt(), lambda t, x: x.sign() * x.abs() ** (1 / 3), RAGGED),
    same("square", RAGGED, dtypes=NUMBERS),
    same("atan2", RAGGED, _ROW),
    same(
        "remainder",
        RAGGED,
        one_of([-3, -2, 2, 3], *_ROW),
        torch_name="fmod",
        dtypes=(*FLOATS, *_INTEGERS),
    ),
    same("clamp", RAGGED, _ROW, _COLUMN, dtypes=NUMBERS),
    case(
        "clamp-scalar", lambda x: x.clamp(1, 3), lambda t, x: x.clamp(1, 3), RAGGED, dtypes=NUMBERS
    ),
    case("clamp-open", lambda x: x.clamp(-0.5, np.inf), lambda t, x: x.clamp(-0.5), RAGGED),
    same("bitwise_not", RAGGED, dtypes=_BITS),
    *(same(f"bitwise_{name}", RAGGED, _ROW, dtypes=_BITS) for name in ("and", "or", "xor")),
    case(
        "shift-left",
        lambda a, b: a << b,
        lambda t, a, b: a << b,
        RAGGED,
        _AMOUNTS,
        dtypes=_BITS[:-1],
    ),
    case(
        "shift-right",
        lambda a, b: a >> b,
        lambda t, a, b: a >> b,
        RAGGED,
        _AMOUNTS,
        dtypes=_BITS[:-1],
    ),
    case(
        "logical_right_shift",
        lambda a, b: a.logical_right_shift(b),
        lambda t, a, b: ((a.long() % 2 ** (8 * a.itemsize)) >> b).to(a.dtype),
        RAGGED,
        _AMOUNTS,
        dtypes=("i32", "i8", "ui8"),
    ),
    case(
        "bitcast-f32",
        lambda x: x.bitcast_convert("i32"),
        lambda t, x: x.float().view(t.int32),
        RAGGED,
        dtypes=("f32",),
    ),
    case(
        "bitcast-bf16",
        lambda x: x.bitcast_convert("i16"),
        lambda t, x: x.bfloat16().view(t.int16),
        RAGGED,
        dtypes=("bf16",),
    ),
    same("signbit", one_of([0.0, -0.0, 2, -3], *RAGGED), dtypes=(*FLOATS, "i32")),
    same("round", one_of([-2.5, -1.5, -0.5, 0.25, 0.5, 0.75, 1.5, 2.5, 300, np.inf], *RAGGED)),
]
