"""StableHLO's and CHLO's elementwise functions, on arrays in their working types."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from tcomp.core.dtypes import Array, DType, convert
from tcomp.core.errors import Error
from tcomp.runtime.kernels import elementwise

Function = Callable[..., Any]


def unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def signed(x: Array) -> Array:
    return x.view(f"i{x.itemsize}")


def ordinal(x: Array) -> Any:
    """Floats as integers in IEEE's total order, where -NaN < -0 < 0 < NaN."""
    bits = signed(x)
    return bits ^ ((bits >> (8 * x.itemsize - 1)) & np.iinfo(bits.dtype).max)


def _special(name: str) -> Function:
    def call(*operands: Array) -> Any:
        try:
            special = import_module("scipy.special")
        except ImportError:
            raise Error(f"{name} needs scipy: pip install 'tcomp[special]'") from None
        return getattr(special, name)(*operands)

    return call


def _in_f64(function: Function) -> Function:
    return lambda *operands: function(*(x.astype(np.float64) for x in operands))


def _digamma(x: Array) -> Any:
    return np.where(x == 0, np.nan, _special("digamma")(x))  # As at the other poles.


def _polygamma(n: Array, x: Array) -> Any:
    value = np.where(n == 0, _digamma(x), _special("polygamma")(n, x))
    return np.where((n < 0) | (n != np.floor(n)), np.nan, value)


def _round_away(x: Array) -> Any:
    whole = np.trunc(x)
    return np.copysign(np.abs(whole) + (np.abs(x - whole) >= 0.5), x)


def _leading_zeros(x: Array) -> Any:
    bits = unsigned(x)
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | (bits >> shift)
    return np.bitwise_count(~bits)


def _high_product(a: Array, b: Array) -> Any:
    """Long multiplication in half words. A negative factor was read as 2**bits too large."""
    half = 4 * a.itemsize
    (a1, a0), (b1, b0) = (divmod(unsigned(x), 1 << half) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> half)
    high = a1 * b1 + (middle >> half) + (a0 * b1 + middle % (1 << half) >> half)
    return high.astype(a.dtype) - b * (a < 0) - a * (b < 0)


def _next_after(a: Array, b: Array, *, source: DType, target: DType) -> Any:
    return np.nextafter(convert(a, target), convert(b, target))


def _bitcast(x: Array, *, source: DType, target: DType) -> Any:
    return convert(x, source).view(target.numpy)


def _reduce_precision(
    exponent: int, mantissa: int, x: Array, *, source: DType, target: DType
) -> Any:
    own_mantissa = -int(np.log2(target.epsilon))
    stored, width = convert(x, target), target.bits
    bits = unsigned(stored)
    if (dropped := own_mantissa - mantissa) > 0:
        bias = (1 << dropped - 1) - 1 + (bits >> dropped & 1)  # Ties go to even.
        bits = (bits + bias) >> dropped << dropped
    rounded = np.asarray(bits).view(stored.dtype).astype(x.dtype)
    if exponent < width - 1 - own_mantissa:
        top, size = 2 ** (exponent - 1), np.abs(rounded)
        size = np.where(size >= 2.0**top, np.inf, np.where(size < 2.0 ** (2 - top), 0, size))
        rounded = np.copysign(size, x)
    return np.where(np.isnan(x), x if mantissa else np.inf, rounded)


_COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def _in_total_order(compare: Function) -> Function:
    return lambda a, b: compare(ordinal(a), ordinal(b))


_TRANSCENDENTAL: dict[str, Function] = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "cbrt": np.cbrt,
    "exponential": np.exp,
    "exponential_minus_one": np.expm1,
    "log": np.log,
    "log_plus_one": np.log1p,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "sine": np.sin,
    "cosine": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "erf": _special("erf"),
    "erfc": _special("erfc"),
    "erf_inv": _special("erfinv"),
    "lgamma": lambda x: np.where(np.isinf(x), np.inf, _special("gammaln")(x)),
    "digamma": _digamma,
    "polygamma": _polygamma,
    "zeta": _special("zeta"),
    "bessel_i1e": _special("i1e"),
}

FUNCTIONS: dict[str, Function] = {
    "convert": lambda x: x,
    "imag": np.zeros_like,
    "abs": np.abs,
    "negate": np.negative,
    "sign": lambda x: np.where(x == 0, x, np.sign(x)),
    "floor": np.floor,
    "ceil": np.ceil,
    "round_nearest_even": np.rint,
    "round_nearest_afz": _round_away,
    "sqrt": np.sqrt,
    "square": np.square,
    "is_finite": np.isfinite,
    "is_inf": np.isinf,
    "is_pos_inf": np.isposinf,
    "is_neg_inf": np.isneginf,
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "mulhi": _high_product,
    "divide": elementwise.divide,
    "remainder": lambda a, b: np.where((b == 0) & (a.dtype.kind != "f"), a, np.fmod(a, b)),
    "power": elementwise.power,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "select": np.where,
    "not": np.invert,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "popcnt": lambda x: np.bitwise_count(unsigned(x)),
    "count_leading_zeros": _leading_zeros,
    # numpy shifts every bit out for an amount that is negative or too large, as XLA does.
    "shift_left": np.left_shift,
    "shift_right_logical": lambda a, b: unsigned(a) >> unsigned(b),
    "shift_right_arithmetic": lambda a, b: signed(a) >> signed(b),
    **_COMPARISONS,
    **{f"total_{name}": _in_total_order(compare) for name, compare in _COMPARISONS.items()},
    **{name: _in_f64(function) for name, function in _TRANSCENDENTAL.items()},
}

ON_STORED_BITS: dict[str, Function] = {
    "next_after": _next_after,
    "bitcast_convert": _bitcast,
    "reduce_precision": _reduce_precision,
}
"""These also take the types of their first operand and their result, which working types hide."""
