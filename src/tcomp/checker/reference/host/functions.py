"""StableHLO's and CHLO's elementwise functions: floats in float64, integers as Python's."""

import math
import operator
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from tcomp.checker.reference.rule import each, quotient
from tcomp.core.dtypes import Array, DType, convert
from tcomp.core.errors import Error

Function = Callable[..., Any]


def _scipy(name: str, *operands: Any) -> Any:
    try:
        return getattr(import_module("scipy.special"), name)(*operands)
    except ImportError:
        raise Error(f"{name} needs scipy: pip install 'tcomp[special]'") from None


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
    "sqrt": np.sqrt,
    "rsqrt": lambda x: np.reciprocal(np.sqrt(x)),
    "cbrt": each(math.cbrt),
    "exponential": np.exp,
    "exponential_minus_one": np.expm1,
    "log": np.log,
    "log_plus_one": np.log1p,
    "logistic": lambda x: np.exp(-np.logaddexp(0, -x)),
    "sine": np.sin,
    "cosine": np.cos,
    **{name: getattr(np, name) for name in ("tan", "sinh", "cosh", "tanh", "atan2")},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "erf": each(math.erf),
    "erfc": each(math.erfc),
    "erf_inv": lambda x: _scipy("erfinv", x),
    "lgamma": each(_lgamma),
    "digamma": _digamma,
    "polygamma": _polygamma,
    "zeta": lambda x, q: _scipy("zeta", x, q),
    "bessel_i1e": lambda x: _scipy("i1e", x),
}
"""On floats."""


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
    "sign": lambda x: np.where(x < 0, -1, np.where(x > 0, 1, x)),
    "floor": np.floor,
    "ceil": np.ceil,
    "round_nearest_even": np.round,
    "round_nearest_afz": lambda x: np.where(abs(x) % 1 == 0.5, x + np.sign(x) / 2, np.round(x)),
    "is_finite": lambda x: abs(x) < np.inf,
    "is_inf": lambda x: abs(x) == np.inf,
    "is_pos_inf": lambda x: x == np.inf,
    "is_neg_inf": lambda x: x == -np.inf,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "square": lambda x: x * x,
    "remainder": np.fmod,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "clamp": lambda low, x, high: np.clip(x, low, high),
    "select": np.where,
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    **_COMPARISONS,
    **{f"total_{name}": _by_rank(compare) for name, compare in _COMPARISONS.items()},
}
"""On any type that no other table has the function for."""


def _shift_right_signed(x: int, y: int, bits: int) -> int:
    half = 2 ** (bits - 1)
    return int((x + half) % (2 * half) - half) >> (y if 0 <= y < bits else bits)


ON_INTEGERS: dict[str, Callable[..., int]] = {
    "divide": lambda x, y, bits: quotient(x, y),
    "remainder": lambda x, y, bits: x - y * quotient(x, y),
    "power": lambda x, y, bits: pow(x, abs(y), 2**bits) if y >= 0 or abs(x) == 1 else 0,
    "mulhi": lambda x, y, bits: x * y >> bits,
    "popcnt": lambda x, bits: (x % 2**bits).bit_count(),
    "count_leading_zeros": lambda x, bits: bits - (x % 2**bits).bit_length(),
    "shift_left": lambda x, y, bits: x << y if 0 <= y < bits else 0,
    "shift_right_logical": lambda x, y, bits: x % 2**bits >> y if 0 <= y < bits else 0,
    "shift_right_arithmetic": _shift_right_signed,
}
"""On one element at a time. The result wraps."""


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
