"""The reference's one table of functions on scalars, for TTIR, StableHLO, arith and math alike.

It is written apart from `tcomp.scalar`, from the textbooks, so that the two share no mistake.
Floats come as float64. A function has StableHLO's name if it has one, and otherwise its op's.
"""

import math
import operator
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from tcomp.core.dtypes import Array, DType, convert
from tcomp.core.errors import Error

Function = Callable[..., Any]


def _scipy(name: str, *operands: Any) -> Any:
    return getattr(import_module("scipy.special"), name)(*operands)


def _each(function: Callable[[float], float]) -> Function:
    """A function of `math`, on every element."""

    def apply(x: Array) -> Array:
        return np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)

    return apply


def _sigmoid(x: Array) -> Any:
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x)))


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # A pole, or too large.
        return math.inf


def _digamma(x: Array) -> Any:
    return np.where((x <= 0) & (x == np.floor(x)), np.nan, _scipy("psi", x))


def _polygamma(n: Array, x: Array) -> Any:
    higher = (-1) ** (n + 1) * _scipy("gamma", n + 1) * _scipy("zeta", n + 1, x)
    return np.select([n == 0, (n > 0) & (n % 1 == 0)], [_digamma(x), higher], np.nan)


ROUNDING: dict[str, Function] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": np.power,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "fma": lambda a, b, c: a * b + c,
    "rsqrt": lambda x: np.reciprocal(np.sqrt(x)),
    "exponential": np.exp,
    "exponential_minus_one": np.expm1,
    "log_plus_one": np.log1p,
    "logistic": _sigmoid,
    "sine": np.sin,
    "cosine": np.cos,
    **{name: getattr(np, name) for name in ("sqrt", "cbrt", "exp2", "log", "log2", "log10")},
    **{name: getattr(np, name) for name in ("tan", "sinh", "cosh", "tanh", "atan2")},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "erf": _each(math.erf),
    "erfc": _each(math.erfc),
    "erf_inv": lambda x: _scipy("erfinv", x),
    "lgamma": _each(_lgamma),
    "digamma": _digamma,
    "polygamma": _polygamma,
    "zeta": lambda x, q: _scipy("zeta", x, q),
    "bessel_i1e": lambda x: _scipy("i1e", x),
    "leaky_relu": lambda x, parameter: np.where(x < 0, parameter * x, x),
    "selu": lambda x, scale, alpha: scale * np.where(x > 0, x, alpha * np.expm1(x)),
    "hardsigmoid": lambda x: np.clip((x + 3) / 6, 0, 1),
    "silu": lambda x: x * _sigmoid(x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "softsign": lambda x: x / (1 + abs(x)),
    "gelu": lambda x: x * _each(math.erfc)(-x / math.sqrt(2)) / 2,
    "gelu_tanh": lambda x: x * _sigmoid(2 * math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x**2)),
}
"""The functions whose result, as a float, has to be rounded. Attributes come by name."""


def total_rank(x: Array) -> Any:
    """Rises in IEEE's total order."""
    magnitude = np.abs(x).view(np.int64)
    return np.where(np.signbit(x), -1 - magnitude, magnitude)


def _by_rank(compare: Function) -> Function:
    return lambda a, b: compare(total_rank(a), total_rank(b))


_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}

EXACT: dict[str, Function] = {
    "convert": lambda x: x,
    "imag": lambda x: np.zeros(x.shape),
    "abs": abs,
    "negate": operator.neg,
    "sign": lambda x: np.where(x == 0, x, np.sign(x)),
    "signum": np.sign,
    **{name: getattr(np, name) for name in ("floor", "ceil", "trunc", "signbit", "copysign")},
    "frac": lambda x: x - np.trunc(x),
    "round_nearest_even": np.round,
    "round_nearest_afz": lambda x: np.where(abs(x) % 1 == 0.5, x + np.sign(x) / 2, np.round(x)),
    "is_finite": np.isfinite,
    "is_inf": lambda x: abs(x) == np.inf,
    "is_pos_inf": lambda x: x == np.inf,
    "is_neg_inf": lambda x: x == -np.inf,
    "remainder": np.fmod,
    "floored_remainder": operator.mod,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "maxnum": np.fmax,
    "minnum": np.fmin,
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "relu": lambda x: np.where(x < 0, 0, x),
    "relu6": lambda x: np.where(x < 0, 0, np.where(x > 6, 6, x)),
    "select": lambda condition, a, b: np.where(condition != 0, a, b),
    "logical_not": lambda x: x == 0,
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0),
    "logical_xor": lambda a, b: (a != 0) != (b != 0),
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    **_COMPARISONS,
    **{f"total_{name}": _by_rank(compare) for name, compare in _COMPARISONS.items()},
}


def _quotient(a: Array, b: Array) -> Any:
    """Toward zero. As in XLA, dividing by zero gives all ones, and leaves all as the remainder."""
    floor = a // b
    return np.where(b == 0, ~np.zeros_like(a), floor + ((floor < 0) & (floor * b != a)))


def _exactly(function: Callable[..., int]) -> Function:
    """In Python's integers, which never overflow, and then wrapped. It also gets their width."""

    def apply(*operands: Array) -> Array:
        dtype = operands[0].dtype
        wrapped = np.frompyfunc(
            lambda *xs: function(*map(int, xs), 8 * dtype.itemsize) % 2**64, len(operands), 1
        )
        return np.asarray(wrapped(*operands), np.uint64).astype(dtype)

    return apply


def _places(amount: int, bits: int) -> int:
    return amount if 0 <= amount < bits else bits


def _signed(x: int, bits: int) -> int:
    return int((x + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1))


_ON_INTEGERS: dict[str, Function] = {
    "divide": _quotient,
    "remainder": lambda a, b: a - _quotient(a, b) * b,
    "floored_remainder": lambda a, b: np.where(b == 0, a, a % b),
    "floordiv": operator.floordiv,
    "ceildiv": lambda a, b: a // b + (a % b != 0),
    "power": _exactly(lambda x, y, bits: pow(x, abs(y), 2**bits) if y >= 0 or abs(x) == 1 else 0),
    "mulhi": _exactly(lambda x, y, bits: x * y >> bits),
    "popcnt": _exactly(lambda x, bits: (x % 2**bits).bit_count()),
    "count_leading_zeros": _exactly(lambda x, bits: bits - (x % 2**bits).bit_length()),
    "shift_left": _exactly(lambda x, y, bits: x << _places(y, bits)),
    "right_shift": _exactly(lambda x, y, bits: x >> _places(y, bits)),
    "shift_right_logical": _exactly(lambda x, y, bits: x % 2**bits >> _places(y, bits)),
    "shift_right_arithmetic": _exactly(lambda x, y, bits: _signed(x, bits) >> _places(y, bits)),
}
"""Those that only integers have, or that mean something else for them."""

_NAMES = {
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "bitwise_not": "not",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "rem": "remainder",
    "pow": "power",
    "fpow": "power",
    "neg": "negate",
    "max": "maximum",
    "min": "minimum",
    "where": "select",
    "isfinite": "is_finite",
    "roundeven": "round_nearest_even",
    "round": "round_nearest_afz",
    "exp": "exponential",
    "expm1": "exponential_minus_one",
    "log1p": "log_plus_one",
    "sigmoid": "logistic",
    "sin": "sine",
    "cos": "cosine",
    "logical_left_shift": "shift_left",
    "shl": "shift_left",
    "logical_right_shift": "shift_right_logical",
    "shr": "right_shift",
}
"""By what TTIR, arith or math call a function, where that is not its name here."""


def rounds(name: str) -> bool:
    return _NAMES.get(name, name) in ROUNDING


def evaluate(name: str, *operands: Array, **attributes: Any) -> Array:
    name = _NAMES.get(name, name)
    if operands[0].dtype.kind != "f" and name in _ON_INTEGERS:
        return np.asarray(_ON_INTEGERS[name](*operands))
    if not (formula := ROUNDING.get(name) or EXACT.get(name)):
        raise Error(f"{name} has no formula in checker/reference/scalar.py to be checked against")
    try:
        return np.asarray(formula(*operands, **attributes))
    except ImportError:
        raise Error(f"{name} needs scipy: pip install 'tcomp[special]'") from None


def next_after(a: Array, b: Array, dtype: DType) -> Any:
    """Away from zero, the next float has the next larger bits."""
    size = convert(abs(a), dtype).view(f"u{dtype.itemsize}")
    outward = (a == 0) | ((b > a) == (a > 0))
    moved = np.where(outward, size + 1, size - 1).view(dtype.numpy).astype(np.float64)
    stepped = np.copysign(moved, np.where(a == 0, b, a))
    return np.select([np.isnan(a) | np.isnan(b), a == b], [np.nan, b], stepped)


def reduce_precision(x: Array, dtype: DType, exponent: int, mantissa: int) -> Any:
    own_mantissa = -round(math.log2(dtype.epsilon))
    own_exponent = dtype.bits - 1 - own_mantissa
    power = np.maximum(np.frexp(x)[1] - 1, 2 - 2 ** (own_exponent - 1))
    step = np.ldexp(1.0, power - min(mantissa, own_mantissa))
    rounded = np.round(x / step) * step
    if mantissa == 0:  # A tie has no even mantissa to go to, and goes to the even exponent field.
        rounded = np.where((abs(x) == 1.5 * step) & (power % 2 == 1), x / 1.5, rounded)
    if exponent < own_exponent:
        bias = 2 ** (exponent - 1) - 1
        too_large, too_small = abs(rounded) >= 2.0 ** (bias + 1), abs(rounded) < 2.0 ** (1 - bias)
        rounded = np.select([too_large, too_small], [x * np.inf, x * 0], rounded)
    return np.where(np.isnan(x) & (mantissa == 0), np.inf, rounded)
