import numpy as np

from tests.ops.case import EVERY_TYPE, NUMBERS, RAGGED, between, case, mask, one_of, positive, same

_ROW = RAGGED[-1:]
_COLUMN = (RAGGED[1], 1)
_INTEGERS = ("i32", "i8", "i64")
_FEW = one_of([0, 1, 2], *RAGGED), one_of([0, 1, 2], *_COLUMN)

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
]
