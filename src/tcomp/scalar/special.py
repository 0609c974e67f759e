"""The special functions, which numpy lacks. Scripts get a copy of those that they use.

The error function's polynomials are fitted at Chebyshev points, highest power first. Results are
within three f32 steps, besides what rounding the argument costs; f64 goes to the C library. The
rarer functions are scipy's.
"""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from tcomp.core.dtypes import Array

# fmt: off
ERF_OVER_X = (  # In x * x, for |x| <= 1.
    7.8825005e-05, -0.000801885903, 0.00518931281, -0.0268543295, 0.112835975, -0.376126269,
    1.12837917,
)
# fmt: on
TAIL_ABOVE = (7.67358877e-05, 0.00057330743, 0.00180561775, 0.00262626821)
TAIL_BELOW = (0.000192406731, 0.00143511183, 0.00474575625, 0.00780213549, 0.00525253642)
"""Their ratio is `phi(-x) * exp(x * x / 2)`, from 0 to `TAIL_END`."""
TAIL_END = 13.3


def _polynomial(coefficients: Sequence[float], x: Array) -> Array:
    total = x * coefficients[0]
    for coefficient in coefficients[1:-1]:
        total += coefficient
        total *= x
    total += coefficients[-1]
    return total


def _tail(x: Array, half_square: Array) -> Array:
    """Both operands are overwritten.

    The polynomials are scaled so that the divisor overflows, and the tail is 0, just where GELU
    would turn subnormal. On Intel's cores a few subnormals slow the next matmul threefold.
    """
    np.clip(x, 0, TAIL_END, out=x)
    tail, divisor = _polynomial(TAIL_ABOVE, x), _polynomial(TAIL_BELOW, x)
    divisor *= np.exp(half_square, out=half_square)
    tail /= divisor
    return tail


def phi(x: Array) -> Array:
    """The chance that a standard normal variable is below x, in fewer passes than by `erfc`."""
    if x.dtype == np.float64:
        return erfc(x * -(0.5**0.5)) / 2
    vector = np.atleast_1d(x)
    half_square = np.square(vector)
    half_square *= 0.5
    tail = _tail(np.abs(vector), half_square)
    tail -= (vector > 0).astype(x.dtype)
    np.abs(tail, out=tail)
    return tail.reshape(x.shape)


def erfc(x: Array) -> Array:
    if x.dtype == np.float64:
        return np.asarray(np.frompyfunc(math.erfc, 1, 1)(x), np.float64)
    size = np.abs(np.atleast_1d(x))
    tail = 2 * _tail(size * 2**0.5, np.square(size)).reshape(x.shape)
    return np.where(x < 0, 2 - tail, tail)


def erf(x: Array) -> Array:
    if x.dtype == np.float64:
        return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), np.float64)
    size = np.abs(x)
    return np.where(size < 1, x * _polynomial(ERF_OVER_X, x * x), np.copysign(1 - erfc(size), x))


def _scipy() -> Any:
    return import_module("scipy.special")


def erf_inv(x: Array) -> Any:
    return _scipy().erfinv(x)


def lgamma(x: Array) -> Any:
    return np.where(np.isinf(x), np.inf, _scipy().gammaln(x))


def digamma(x: Array) -> Any:
    return np.where(x == 0, np.nan, _scipy().digamma(x))  # As at the other poles.


def polygamma(n: Array, x: Array) -> Any:
    value = np.where(n == 0, digamma(x), _scipy().polygamma(n, x))
    return np.where((n < 0) | (n != np.floor(n)), np.nan, value)


def zeta(x: Array, q: Array) -> Any:
    return _scipy().zeta(x, q)


def bessel_i1e(x: Array) -> Any:
    return _scipy().i1e(x)
