"""The primitives that are not one of numpy's ufuncs.

Scripts get a copy of those that they use, and run it on the ttnn library's numpy 1. There,
a Python integer widens an array of no dimensions, so a number that meets bits is given their type.
"""

from typing import Any

import numpy as np

from tcomp.core.dtypes import Array


def divide(a: Array, b: Array, *, out: Array | None = None) -> Any:
    """Integers round toward zero, and give all ones for a zero divisor."""
    if (dtype := np.result_type(a, b)).kind == "f":
        return np.divide(a, b, out=out)
    return np.where(b == 0, ~np.zeros((), dtype), (a - np.fmod(a, b)) // b)


def ceil_divide(a: Array, b: Array) -> Any:
    quotient, rest = np.divmod(a, b)
    return quotient + (rest != 0)


def remainder(a: Array, b: Array) -> Any:
    """With the sign of `a`. A zero divisor leaves an integer whole."""
    rest = np.fmod(a, b)
    return rest if rest.dtype.kind == "f" else np.where(b == 0, a, rest)


def floored_remainder(a: Array, b: Array) -> Any:
    """With the sign of `b`. A zero divisor leaves an integer whole."""
    rest = a % b
    return rest if rest.dtype.kind == "f" else np.where(b == 0, a, rest)


def power(a: Array, b: Array, *, out: Array | None = None) -> Any:
    """An integer to a negative power is 0, unless it is 1 or -1."""
    if np.result_type(a, b).kind != "f":
        one = np.ones((), np.result_type(b))
        return a ** np.where(b < 0, b & one, b) * ((b >= 0) | (np.abs(a) == 1))
    if np.size(b) == 1 and np.ndim(b) <= np.ndim(a) and b == 2:  # As norms spell a square.
        return np.square(a, out=out)
    return np.power(a, b, out=out)


def fma(a: Array, b: Array, c: Array) -> Any:
    return a.astype(np.float64) * b + c


def round_away(x: Array) -> Any:
    whole = np.trunc(x)
    return np.copysign(np.abs(whole) + (np.abs(x - whole) >= 0.5), x)


def select(condition: Array, if_true: Array, if_false: Array) -> Array:
    return np.where(condition, if_true, if_false)


def clamped(x: Array, low: Any, high: Any, *, out: Any = None) -> Any:
    return np.clip(x, low, high, out=out)


def positive_part(x: Array, *, out: Any = None) -> Any:
    """numpy clips to two numbers in under half the time that it takes the maximum with one."""
    top = np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max
    return np.clip(x, *np.array([0, top], x.dtype), out=out)


def as_unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def as_signed(x: Array) -> Array:
    return x.view(f"i{x.itemsize}")


def ordinal(x: Array) -> Any:
    """Floats as integers in IEEE's total order, where -NaN < -0 < 0 < NaN.

    >>> ordinal(np.float32([-1e-45, -0.0, 0.0, 1e-45])).tolist()
    [-2, -1, 0, 1]
    """
    bits = as_signed(x)
    return bits ^ ((bits >> (8 * x.itemsize - 1)) & np.iinfo(bits.dtype).max)


def shift_right_logical(a: Array, b: Array) -> Any:
    return (as_unsigned(a) >> as_unsigned(b)).view(a.dtype)


def shift_right_arithmetic(a: Array, b: Array) -> Any:
    return (as_signed(a) >> as_signed(b)).view(a.dtype)


def count_ones(x: Array) -> Any:
    return np.unpackbits(x[..., None].copy().view(np.uint8), axis=-1).sum(-1)


def count_leading_zeros(x: Array) -> Any:
    bits = as_unsigned(x)
    for shift in np.array([1, 2, 4, 8, 16, 32], bits.dtype):
        bits = bits | (bits >> shift)
    return count_ones(~bits)


def multiply_high(a: Array, b: Array) -> Any:
    """Long multiplication in half words. A negative factor was read as 2**bits too large.

    >>> int(multiply_high(np.int8(100), np.int8(-100))), -10_000 >> 8
    (-40, -40)
    """
    half, base = np.array([4 * a.itemsize, 16**a.itemsize], f"u{a.itemsize}")
    (a1, a0), (b1, b0) = (divmod(as_unsigned(x), base) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> half)
    high = a1 * b1 + (middle >> half) + (a0 * b1 + middle % base >> half)
    return high.astype(a.dtype) - b * (a < 0) - a * (b < 0)


def reduce_precision(x: Array, exponent: int, mantissa: int) -> Any:
    """To a float with so many bits in each field, which has no subnormal numbers."""
    own_mantissa = 7 if x.dtype.name == "bfloat16" else np.finfo(x.dtype).nmant
    bits = as_unsigned(x)
    if (dropped := own_mantissa - mantissa) > 0:
        one, shift, under_half = np.array([1, dropped, 2 ** (dropped - 1) - 1], bits.dtype)
        bits = (bits + under_half + (bits >> shift & one)) >> shift << shift  # Ties go to even.
    wide, rounded = x.astype(np.float64), np.asarray(bits).view(x.dtype).astype(np.float64)
    if exponent < 8 * x.itemsize - 1 - own_mantissa:
        top, size = 2 ** (exponent - 1), np.abs(rounded)
        size = np.where(size >= 2.0**top, np.inf, np.where(size < 2.0 ** (2 - top), 0, size))
        rounded = np.copysign(size, wide)
    return np.where(np.isnan(wide), wide if mantissa else np.inf, rounded)
