"""The error function, which numpy lacks.

The polynomials are least-squares fits at Chebyshev points, highest power first. Each is within
1e-7 of its function, which is as close as f32 can tell; f64 goes to the C library.
"""

import math
from collections.abc import Sequence

import numpy as np

from tcomp.dtypes import Array

# fmt: off
_ERF_OVER_X = (  # In x * x, for |x| <= 1.
    7.8825005e-05, -0.000801885903, 0.00518931281, -0.0268543295, 0.112835975, -0.376126269,
    1.12837917,
)
_LOG_TAIL = (  # log(erfc(x) / (1 - u)) + x * x, in u = x / (2 + x), for 0 <= x <= 10.1.
    -0.145742943, 0.626422234, -0.931832956, 0.515198312, -0.170028744, 0.245480652,
    0.154610988, -0.30278839, -1.25676972, 4.74298762e-08,
)
# fmt: on
_UNDERFLOW = 10.5
"""Beyond this, erfc is 0 in f32."""


def _polynomial(coefficients: Sequence[float], x: Array) -> Array:
    total = x * coefficients[0]
    for coefficient in coefficients[1:-1]:
        total += coefficient
        total *= x
    total += coefficients[-1]
    return total


def erfc(x: Array) -> Array:
    """For x >= 0."""
    if x.dtype == np.float64:
        return np.asarray(np.frompyfunc(math.erfc, 1, 1)(x), np.float64)
    shape, x = x.shape, np.clip(np.atleast_1d(x), 0, _UNDERFLOW)
    u = x + 2
    np.divide(x, u, out=u)
    tail = _polynomial(_LOG_TAIL, u)
    tail -= np.square(x, out=x)
    np.exp(tail, out=tail)
    tail *= np.subtract(1, u, out=u)
    return tail.reshape(shape)


def erf(x: Array) -> Array:
    if x.dtype == np.float64:
        return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), np.float64)
    size = np.abs(x)
    return np.where(size < 1, x * _polynomial(_ERF_OVER_X, x * x), np.copysign(1 - erfc(size), x))
