"""Exponentials, logarithms and what is made of them, as formulas with no branch and no table.

LLVM's own would call the C library for each lane, and a GPU has none. The polynomials for f32 are
minimax fits, and most for f64 are Taylor's. Results are within three steps of the exact ones, and
keep infinities, NaNs and signed zeros.
"""

import math

from tcomp.core.dtypes import DType
from tcomp.runtime.native.floats import (
    Format,
    Pair,
    as_bits,
    cast,
    from_bits,
    in_f64,
    polynomial,
    two_to,
)
from tcomp.scalar import formulas, special
from tcomp.scalar import primitives as m
from tcomp.scalar.formulas import Scalar
from tcomp.scalar.function import Definition, Function, formula

_LN2 = Pair(math.log(2), 2.3190468138462996e-17)
_LOG10_E = Pair(math.log10(math.e), 1.098319650216765e-17)
_TWO_THIRDS = Pair(2 / 3, 2.0**-53 / 3)
_LN2_PARTS = {DType.F32: Pair(0.693359375, math.log(2) - 0.693359375), DType.F64: _LN2}
_ROOT_HALF_BITS = {DType.F32: 0x3F3504F3, DType.F64: 0x3FE6A09E667F3BCD}

_EXP = {
    DType.F32: (0.00138825156, 0.00836653829, 0.0416672005, 0.166665435, 0.499999982),
    DType.F64: tuple(1 / math.factorial(n) for n in range(13, 1, -1)),
}
"""(exp(r) - 1 - r) / r**2, for |r| <= log(2) / 2."""
_ATANH = tuple(2 / n for n in range(25, 1, -2))
"""(2 atanh(s) - 2 s) / s**3, in s * s."""
_ERF = tuple((-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(17, 0, -1))
"""(erf(x) sqrt(pi) / 2 - x) / x**3, in x * x, for |x| <= 1."""
# fmt: off
_LOG = (  # (log(1 + f) - f) / f**2 in f32, for 1 + f between sqrt(1/2) and sqrt(2).
    -0.0763442991, 0.127615504, -0.131601951, 0.142017625, -0.166233565, 0.200012267, -0.250008211,
    0.333333317, -0.5,
)
_ERFC = (  # (1 + 2 x) exp(x * x) erfc(x) - 1, in (x - 4) / (x + 4), fitted from 0 to _ERFC_END.
    -1.8822551750393533e-09, -1.387063343675277e-08, -7.770852409868655e-09, 1.1579545491817747e-07,
    6.309931892048124e-08, -8.355403600708081e-07, 3.00822697160671e-07, 5.718019430428633e-06,
    -1.1224436722701745e-05, -2.440316536962711e-05, 0.00015062210715057866,
    -0.00019925552619520982, -0.0007577733091379332, 0.005031969762284736, -0.016197734063710445,
    0.03716751556148306, -0.06633036581115447, 0.0937328349968727, -0.10103906603636773,
    0.06809705425473468, 0.015379652102620996, -0.13962111684056286, 0.2329951186255525,
)
# fmt: on
_ERFC_END = 27.5

# Exponentials


def _rounder(x: Scalar) -> float:
    """Adding it rounds a small number to an integer, which is left in the lowest bits."""
    return 1.5 * 2.0 ** Format.of(x).fraction


def _exp_range(x: Scalar) -> tuple[int, int]:
    """At these, exp is 0 and infinite."""
    return (-746, 710) if x.dtype is DType.F64 else (-104, 89)


def _reduced(x: Scalar) -> tuple[Scalar, Scalar]:
    """n plus the rounder, and the r for which x = n log(2) + r."""
    shifted, ln2 = m.fma(x, math.log2(math.e), _rounder(x)), _LN2_PARTS[x.dtype]
    n = shifted - _rounder(x)
    return shifted, m.fma(n, -ln2.low, m.fma(n, -ln2.high, x))


def _small_expm1(r: Scalar) -> Scalar:
    return m.fma(polynomial(_EXP[r.dtype], r), r * r, r)


def _scaled(x: Scalar, shifted: Scalar, vanishes: Scalar) -> Scalar:
    """x * 2**n, in two steps so that it can be subnormal. Underflow is slow, so 0 is not one."""
    half = m.shift_right_arithmetic(n := as_bits(shifted), 1)
    return x * m.select(vanishes, 0, two_to(half)) * two_to(n - half)


def exp(x: Scalar) -> Scalar:
    low, high = _exp_range(x)
    shifted, r = _reduced(formulas.clip(x, low, high))
    return _scaled(_small_expm1(r) + 1, shifted, x < low)


def _normal_exp(x: Scalar) -> Scalar:
    """In f32, from -88, where it is 0, to 89, where it is infinite."""
    shifted, r = _reduced(x)
    return (_small_expm1(r) + 1) * two_to(as_bits(shifted))


@formula()
def decay(x: Scalar) -> Scalar:
    """exp, for the weights of attention: x is at most 0, and what is under 2**-127 may be 0."""
    return _normal_exp(m.maximum(x, -88))


def exp2(x: Scalar) -> Scalar:
    fraction, bias = Format.of(x)
    low = -bias - fraction - 1
    shifted = (clipped := formulas.clip(x, low, bias + 2)) + _rounder(x)
    r = (clipped - (shifted - _rounder(x))) * math.log(2)
    return _scaled(_small_expm1(r) + 1, shifted, x < low)


def expm1(x: Scalar) -> Scalar:
    shifted, r = _reduced(formulas.clip(x, -40, _exp_range(x)[1]))
    half = two_to(as_bits(shifted) - 1)  # The whole power may overflow where the result does not.
    is_tiny = abs(x) < x.dtype.epsilon / 128
    return m.select(is_tiny, x, m.fma(half, _small_expm1(r), half - 0.5) * 2)


# Logarithms


def _split(x: Scalar) -> tuple[Scalar, Scalar]:
    """The n and f for which x = 2**n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)."""
    fraction, bias = Format.of(x)
    is_subnormal = x < 2.0 ** (1 - bias)
    bits = as_bits(m.select(is_subnormal, x * 2**fraction, x))
    n = m.shift_right_arithmetic(bits - _ROOT_HALF_BITS[x.dtype], fraction)
    f = from_bits(bits - m.shift_left(n, fraction)) - 1
    return cast(cast(n, DType.I32), x.dtype) - m.select(is_subnormal, fraction, 0), f


def _small_log1p(f: Scalar) -> Scalar:
    if f.dtype is DType.F32:
        return m.fma(polynomial(_LOG, f), f * f, f)
    s = f / (f + 2)  # It is 2 atanh(s), and 2 s = f - f s.
    return m.fma(s, m.fma(polynomial(_ATANH[2:], square := s * s), square, -f), f)


def _or_special(x: Scalar, logarithm: Scalar) -> Scalar:
    outside = m.select(x == 0, -math.inf, m.select(x < 0, math.nan, x))
    return m.select((x > 0) & (x < math.inf), logarithm, outside)


def log(x: Scalar) -> Scalar:
    (n, f), ln2 = _split(x), _LN2_PARTS[x.dtype]
    return _or_special(x, m.fma(n, ln2.high, m.fma(n, ln2.low, _small_log1p(f))))


def log2(x: Scalar) -> Scalar:
    n, f = _split(x)
    return _or_special(x, m.fma(_small_log1p(f), math.log2(math.e), n))


def _long_log(x: Scalar) -> Pair:
    """To 64 bits, of a finite and positive f64."""
    n, f = _split(x)
    below = Pair.sum(f, 2)
    first = f / below.high
    s = Pair(first, (m.fma(-first, below.high, f) - first * below.low) / below.high)
    square = s * s
    series = Pair(polynomial(_ATANH[:-1], square.high) * square.rounded) + _TWO_THIRDS
    return Pair(n) * _LN2 + (Pair(s.high * 2, s.low * 2) + s * square * series)


def log10(x: Scalar) -> Scalar:
    """Exact at the powers of ten."""
    if x.dtype is DType.F32:
        return cast(log(cast(x, DType.F64)) * _LOG10_E.high, x.dtype)
    return _or_special(x, (_long_log(x) * _LOG10_E).rounded)


def log1p(x: Scalar) -> Scalar:
    rounded = x + 1
    lost = m.select((x > -1) & (x < 2 / x.dtype.epsilon), (x - (rounded - 1)) / rounded, 0)
    return m.select(x == 0, x, log(rounded) + lost)


# Powers


def _positive_power(x: Scalar, y: Scalar) -> Scalar:
    """exp magnifies the error of y log(x) by its size, so that needs more bits than x has."""
    if x.dtype is DType.F32:
        return cast(exp(log(cast(x, DType.F64)) * y), x.dtype)
    exponent = (logarithm := _long_log(x)) * Pair(y)
    shifted, _ = _reduced(exponent.high)
    r = exponent + Pair(_rounder(x) - shifted) * _LN2
    near_one = r + Pair(1.0, polynomial(_EXP[x.dtype], r.high) * (r.high * r.high))
    rough = _or_special(x, logarithm.high) * y
    outside = m.select(rough < 0, 0, rough * math.inf)
    return m.select(abs(rough) < 746, _scaled(near_one.high, shifted, rough < -746), outside)


def power(x: Scalar, y: Scalar) -> Scalar:
    """With C's special cases."""
    size = m.select((y == 0) | (abs(x) == 1), 1, _positive_power(abs(x), y))
    is_whole = m.floor(y) == y
    is_odd = is_whole & (m.floor(y * 0.5) != y * 0.5)
    is_complex = (x < 0) & (x > -math.inf) & ~is_whole
    return m.select(is_complex, math.nan, m.select(is_odd, m.copysign(size, x), size))


@in_f64
def cbrt(x: Scalar) -> Scalar:
    guess = exp(log(size := abs(x)) * (1 / 3))
    root = m.fma(size / (guess * guess) - guess, 1 / 3, guess)  # One step of Newton's.
    return m.select((size > 0) & (size < math.inf), m.copysign(root, x), x)


# Hyperbolic functions


def _half_exp(x: Scalar) -> Scalar:
    """It is finite a little longer than exp."""
    shifted, r = _reduced(m.minimum(x, 711))
    return _scaled(_small_expm1(r) + 1, shifted - 1, x < 0)


@in_f64
def sinh(x: Scalar) -> Scalar:
    rise = expm1(size := abs(x))
    return m.copysign(m.select(size < 20, (rise + rise / (rise + 1)) * 0.5, _half_exp(size)), x)


@in_f64
def cosh(x: Scalar) -> Scalar:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def tanh(x: Scalar) -> Scalar:
    shifted, r = _reduced(m.minimum(abs(x), 20) * 2)
    scale = two_to(as_bits(shifted))
    rise = m.fma(scale, _small_expm1(r), scale - 1)
    return m.copysign(rise / (rise + 2), x)


def _log_of_sum(x: Scalar, less_one: Scalar) -> Scalar:
    """log(1 + less_one). That is log(2 x) once x is large, when its square may overflow."""
    is_large = x > 2**60
    return log1p(m.select(is_large, x, less_one)) + m.select(is_large, _LN2.high, 0)


@in_f64
def asinh(x: Scalar) -> Scalar:
    size = abs(x)
    return m.copysign(_log_of_sum(size, size + x * x / (m.sqrt(m.fma(x, x, 1)) + 1)), x)


@in_f64
def acosh(x: Scalar) -> Scalar:
    return m.select(x < 1, math.nan, _log_of_sum(x, x - 1 + m.sqrt(m.fma(x, x, -1))))


@in_f64
def atanh(x: Scalar) -> Scalar:
    size = abs(x)
    return m.copysign(log1p(size * 2 / (1 - size)) * 0.5, x)


# The error function


def _tail(x: Scalar, half_square: Scalar) -> Scalar:
    """The normal distribution's in f32, as `special` has it."""
    x = m.minimum(x, special.TAIL_END)
    growth = _normal_exp(m.minimum(half_square, 89))
    return polynomial(special.TAIL_ABOVE, x) / (polynomial(special.TAIL_BELOW, x) * growth)


def _positive_erfc(x: Scalar) -> Scalar:
    if x.dtype is DType.F32:
        return _tail(x * math.sqrt(2), x * x) * 2
    x = m.minimum(x, _ERFC_END)
    square, excess = Pair.product(x, x), polynomial(_ERFC, (x - 4) / (x + 4))
    ratio = (excess + 1) * (inverse := 1 / m.fma(x, 2, 1))
    lost = (m.fma(ratio, x * -2, 1) - ratio + excess) * inverse
    return (ratio + m.fma(-ratio, square.low, lost)) * exp(-square.high)


def normal_cdf(x: Scalar) -> Scalar:
    if x.dtype is DType.F64:
        return erfc(x * -math.sqrt(0.5)) * 0.5
    tail = _tail(abs(x), x * x * 0.5)
    return m.select(x > 0, 1 - tail, tail)


def _small_erf(x: Scalar) -> Scalar:
    if x.dtype is DType.F32:
        return x * polynomial(special.ERF_OVER_X, x * x)
    slope = 2 / math.sqrt(math.pi)
    return x * m.fma(polynomial(_ERF, x * x), x * x * slope, slope)


def erfc(x: Scalar) -> Scalar:
    tail = _positive_erfc(abs(x))
    value = m.select(x < 0, 2 - tail, tail)
    return value if x.dtype is DType.F32 else m.select(abs(x) < 0.5, 1 - _small_erf(x), value)


def erf(x: Scalar) -> Scalar:
    return m.select(abs(x) < 1, _small_erf(x), m.copysign(1 - _positive_erfc(abs(x)), x))


COMMON: dict[Function, Definition] = {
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
"""Those of activations and softmax. In f32, none of them goes by way of f64."""

FORMULAS: dict[Function, Definition] = {
    **COMMON,
    m.log10: log10,
    m.power: power,
    m.cbrt: cbrt,
    formulas.sinh: sinh,
    formulas.cosh: cosh,
    m.asinh: asinh,
    m.acosh: acosh,
    m.atanh: atanh,
}
