"""The elementary functions on f32, as formulas with no branch and no table, so for any vector.

LLVM's own would call the C library for each lane. The polynomials are minimax fits, highest power
first. Results are within three steps of the exact ones, and keep infinities, NaNs and signed zeros.
"""

import math
from collections.abc import Sequence
from functools import reduce

from tcomp.scalar import formulas, special
from tcomp.scalar import primitives as m
from tcomp.scalar.formulas import Scalar
from tcomp.scalar.function import Definition, Function, formula

as_bits = Function("as_bits", accuracy=m.EXACT)
from_bits = Function("from_bits", accuracy=m.EXACT)
to_float = Function("to_float", accuracy=m.EXACT)

_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23
"""Adding it rounds a small number to an integer, which is left in the lowest bits."""

_EXP = (0.00138825156, 0.00836653829, 0.0416672005, 0.166665435, 0.499999982)
"""(exp(r) - 1 - r) / r**2, for |r| <= log(2) / 2."""
# fmt: off
_LOG = (  # (log(1 + f) - f) / f**2, for 1 + f between sqrt(1/2) and sqrt(2).
    -0.0763442991, 0.127615504, -0.131601951, 0.142017625, -0.166233565, 0.200012267, -0.250008211,
    0.333333317, -0.5,
)
# fmt: on


def _polynomial(coefficients: Sequence[float], x: Scalar) -> Scalar:
    return reduce(lambda total, coefficient: m.fma(total, x, coefficient), coefficients)


def _reduced(x: Scalar) -> tuple[Scalar, Scalar]:
    """n + _ROUNDER, and the r for which x = n log(2) + r."""
    shifted = m.fma(x, math.log2(math.e), _ROUNDER)
    n = shifted - _ROUNDER
    return shifted, m.fma(n, -_LN2_LOW, m.fma(n, -_LN2_HIGH, x))


def _small_expm1(r: Scalar) -> Scalar:
    return m.fma(_polynomial(_EXP, r), r * r, r)


def _two_to(n: Scalar) -> Scalar:
    """For an integer from -127, which gives 0, to 128, which gives infinity. Its low bits do."""
    return from_bits(m.shift_left(n + 127, 23))


def _scaled(x: Scalar, shifted: Scalar, vanishes: Scalar) -> Scalar:
    """x * 2**n, in two steps so that it can be subnormal. Underflow is slow, so 0 is not one."""
    half = m.shift_right_arithmetic(n := as_bits(shifted), 1)
    return x * m.select(vanishes, 0, _two_to(half)) * _two_to(n - half)


def exp(x: Scalar) -> Scalar:
    shifted, r = _reduced(formulas.clip(x, -104, 89))
    return _scaled(_small_expm1(r) + 1, shifted, x < -104)


def _normal_exp(x: Scalar) -> Scalar:
    """From -88, where it is 0, to 89, where it is infinite."""
    shifted, r = _reduced(x)
    return (_small_expm1(r) + 1) * _two_to(as_bits(shifted))


@formula()
def decay(x: Scalar) -> Scalar:
    """exp, for the weights of attention: x is at most 0, and what is under 2**-127 may be 0."""
    return _normal_exp(m.maximum(x, -88))


def exp2(x: Scalar) -> Scalar:
    shifted = (clipped := formulas.clip(x, -151, 129)) + _ROUNDER
    r = (clipped - (shifted - _ROUNDER)) * math.log(2)
    return _scaled(_small_expm1(r) + 1, shifted, x < -151)


def expm1(x: Scalar) -> Scalar:
    shifted, r = _reduced(formulas.clip(x, -20, 89))
    half = _two_to(as_bits(shifted) - 1)  # The whole power may overflow where the result does not.
    return m.select(abs(x) < 2**-30, x, m.fma(half, _small_expm1(r), half - 0.5) * 2)


def tanh(x: Scalar) -> Scalar:
    shifted, r = _reduced(m.minimum(abs(x), 10) * 2)
    power = _two_to(as_bits(shifted))
    rise = m.fma(power, _small_expm1(r), power - 1)
    return m.copysign(rise / (rise + 2), x)


def _logarithm(x: Scalar, combine: Definition) -> Scalar:
    """`combine(n, log(y))`, where x = 2**n y and y is near 1."""
    is_subnormal = x < 2**-126
    bits = as_bits(m.select(is_subnormal, x * 2**23, x))
    n = m.shift_right_arithmetic(bits - 0x3F3504F3, 23)  # Those are the bits of sqrt(1/2).
    f = from_bits(bits - m.shift_left(n, 23)) - 1
    exponent = to_float(n) - m.select(is_subnormal, 23, 0)
    value = combine(exponent, m.fma(_polynomial(_LOG, f), f * f, f))
    outside = m.select(x == 0, -math.inf, m.select(x < 0, math.nan, x))
    return m.select((x > 0) & (x < math.inf), value, outside)


def log(x: Scalar) -> Scalar:
    return _logarithm(x, lambda n, rest: m.fma(n, _LN2_HIGH, m.fma(n, _LN2_LOW, rest)))


def log2(x: Scalar) -> Scalar:
    return _logarithm(x, lambda n, rest: m.fma(rest, math.log2(math.e), n))


def log1p(x: Scalar) -> Scalar:
    rounded = x + 1
    lost = m.select((x > -1) & (x < 2**24), (x - (rounded - 1)) / rounded, 0)
    return m.select(x == 0, x, log(rounded) + lost)


def _tail(x: Scalar, half_square: Scalar) -> Scalar:
    """The normal distribution's, as `special` has it."""
    x = m.minimum(x, special.TAIL_END)
    growth = _normal_exp(m.minimum(half_square, 89))
    return _polynomial(special.TAIL_ABOVE, x) / (_polynomial(special.TAIL_BELOW, x) * growth)


def normal_cdf(x: Scalar) -> Scalar:
    tail = _tail(abs(x), x * x * 0.5)
    return m.select(x > 0, 1 - tail, tail)


def erfc(x: Scalar) -> Scalar:
    tail = _tail(abs(x) * math.sqrt(2), x * x) * 2
    return m.select(x < 0, 2 - tail, tail)


def erf(x: Scalar) -> Scalar:
    small = x * _polynomial(special.ERF_OVER_X, x * x)
    return m.select(abs(x) < 1, small, m.copysign(1 - erfc(abs(x)), x))


ELEMENTARY: dict[Function, Definition] = {
    m.exponential: exp,
    m.exponential_minus_one: expm1,
    formulas.exp2: exp2,
    m.tanh: tanh,
    m.log: log,
    m.log2: log2,
    m.log_plus_one: log1p,
    formulas.normal_cdf: normal_cdf,
    m.erfc: erfc,
    m.erf: erf,
}
