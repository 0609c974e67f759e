"""Sines, tangents and their inverses, in the manner of `elementary`, for an angle of any size.

An angle is first reduced to n quarter turns and a rest. It is multiplied by 2 / pi a few digits at
a time, as Payne and Hanek do: each product is exact, and so is dropping its whole turns.
"""

import math
from functools import cache

from tcomp.core.dtypes import DType
from tcomp.runtime.native.floats import Pair, as_bits, cast, in_f64, polynomial
from tcomp.scalar import primitives as m
from tcomp.scalar.formulas import Scalar
from tcomp.scalar.function import Definition, Function

_HALF_PI = Pair(math.pi / 2, 6.123233995736766e-17)
_TERMS = {DType.F32: 4, DType.F64: 8}
"""How many of Taylor's follow the first, for a sine or a cosine within an eighth of a turn."""
_ATAN = tuple((-1) ** n / (2 * n + 1) for n in range(25, 0, -1))
"""(atan(t) - t) / t**3, in t * t, for |t| <= 1/2."""


@cache
def _two_over_pi(bits: int, count: int) -> tuple[int, ...]:
    """Its first digits after the point, of so many bits each.

    >>> [f"{digit:x}" for digit in _two_over_pi(24, 3)]
    ['a2f983', '6e4e44', '1529fc']
    """
    places = bits * count
    half_pi, term, n = 0, 1 << places + 64, 0
    while term:  # Euler's series: 1 + 1/3 (1 + 2/5 (1 + 3/7 (...))).
        half_pi, n = half_pi + term, n + 1
        term = term * n // (2 * n + 1)
    whole = (1 << 2 * places + 64) // half_pi
    return tuple((whole >> shift) % 2**bits for shift in range(places - bits, -1, -bits))


def _short_reduction(x: Scalar) -> tuple[Scalar, Scalar]:
    """An f32 times 28 bits fits an f64. After five such digits, the product is small."""
    wide, digits = cast(x, DType.F64), _two_over_pi(28, 7)
    parts = [digit / 2 ** (28 * place + 2) for place, digit in enumerate(digits, 1)]
    turns: Scalar = 0
    for part in parts[:5]:
        turns = m.fma(wide, part, turns)
        turns = turns - m.round_nearest_even(turns)
    last = parts[5] + parts[6]
    n = m.round_nearest_even(m.fma(wide, last, turns) * 4)
    return n, m.fma(wide, last, m.fma(n, -0.25, turns)) * math.tau


def _long_reduction(x: Scalar) -> tuple[Scalar, Scalar]:
    """Five digits of 53 bits matter. Those before them give whole turns, and are skipped."""
    digits: list[Scalar] = list(map(float, _two_over_pi(53, 36)))
    for skip in (16, 8, 4, 2, 1):
        skips = abs(x) >= 2.0 ** (53 * skip + 54)
        x = m.select(skips, x * 2.0 ** (-53 * skip), x)
        digits = [m.select(skips, digits[i + skip], digits[i]) for i in range(skip + 4)]
    n: Scalar = 0
    rest = Pair(0.0)
    for place, digit in enumerate(digits, 1):
        product = Pair.product(x * 2.0 ** (-53 * place), digit)
        for term in (product.high, product.low)[: 1 if place == 5 else 2]:
            if place < 3:
                term = m.fma(m.round_nearest_even(term * 0.25), -4, term)
            rest += Pair(term)
            if place < 4:
                whole = m.round_nearest_even(rest.high)
                n, rest = n + whole, Pair(rest.high - whole, rest.low)
    return n, (rest * _HALF_PI).rounded


def _reduced(x: Scalar) -> tuple[Scalar, Scalar]:
    """An integer n and an f64 r within an eighth of a turn, for which x is n pi / 2 + r."""
    n, r = (_short_reduction if x.dtype is DType.F32 else _long_reduction)(x)
    return cast(n, DType.I32), m.select(abs(x) < 0.75, cast(x, DType.F64), r)


def _sine_and_cosine(r: Scalar) -> tuple[Scalar, Scalar]:
    square, powers = r * r, range(_TERMS[r.dtype], 0, -1)
    odd, even = (
        polynomial([(-1) ** n / math.factorial(2 * n + first) for n in powers], square)
        for first in (1, 0)
    )
    return m.copysign(m.fma(odd, square * r, r), r), m.fma(even, square, 1)


def _sine(x: Scalar, quarters: int) -> Scalar:
    """So many quarter turns after x."""
    n, r = _reduced(x)
    n, (sine, cosine) = n + quarters, _sine_and_cosine(cast(r, x.dtype))
    value = m.select(n & 1, cosine, sine)
    return m.select(n & 2, -value, value)


def tan(x: Scalar) -> Scalar:
    n, r = _reduced(x)
    sine, cosine = _sine_and_cosine(r)
    return cast(m.select(n & 1, -cosine, sine) / m.select(n & 1, sine, cosine), x.dtype)


@in_f64
def atan2(y: Scalar, x: Scalar) -> Scalar:
    """It is some eighths of a turn, and the angle of a tangent that is at most 1/2."""
    rise, run = abs(y), abs(x)
    t = m.minimum(rise, run) / m.maximum(rise, run)
    t = m.select(rise == run, rise > 0, t)  # Two zeros, or two infinities.
    eighths = m.select(t > 0.5, 1, 0)
    t = m.select(t > 0.5, (t - 1) / (t + 1), t)
    for is_mirrored, about in ((rise > run, 2), (as_bits(x) < 0, 4)):
        eighths = m.select(is_mirrored, about - eighths, eighths)
        t = m.select(is_mirrored, -t, t)
    small = m.fma(polynomial(_ATAN, t * t), t * t * t, t)
    return m.copysign(m.fma(eighths, _HALF_PI.high / 2, m.fma(eighths, _HALF_PI.low / 2, small)), y)


def _other_side(x: Scalar) -> Scalar:
    return m.sqrt(m.fma(-x, x, 1))


FORMULAS: dict[Function, Definition] = {
    m.sine: lambda x: _sine(x, 0),
    m.cosine: lambda x: _sine(x, 1),
    m.tan: tan,
    m.asin: in_f64(lambda x: atan2(x, _other_side(x))),
    m.acos: in_f64(lambda x: atan2(_other_side(x), x)),
    m.atan: lambda x: atan2(x, m.select(x == x, 1, x)),
    m.atan2: atan2,
}
