"""The exact functions that are no instruction, or whose instruction differs from numpy's kernel.

LLVM leaves an integer's division by zero undefined. Its `frem` calls the C library on a CPU, and on
a GPU rounds the quotient, which is wrong once that is large.
"""

import math

from tcomp.core.dtypes import DType
from tcomp.runtime.native.floats import Format, Pair, as_bits, cast, from_bits, two_to
from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.formulas import Scalar
from tcomp.scalar.function import Definition, Function

quotient = Function("quotient", accuracy=m.EXACT)
"""The instruction, whose divisor must not be 0, nor its result overflow."""


def _divmod(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """Toward zero. Where that is undefined, the divisor is taken as 1."""
    is_undefined = b == 0
    if a.dtype.is_signed:
        is_undefined |= (b == -1) & (a == -(2 ** (a.dtype.bits - 1)))
    whole = quotient(a, divisor := m.select(is_undefined, 1, b))
    return whole, a - whole * divisor


def floor_divide(a: Scalar, b: Scalar) -> Scalar:
    whole, rest = _divmod(a, b)
    return m.select(b == 0, 0, whole - ((rest != 0) & ((a ^ b) < 0)))


def ceil_divide(a: Scalar, b: Scalar) -> Scalar:
    whole, rest = _divmod(a, b)
    return m.select(b == 0, 0, whole + ((rest != 0) & ((a ^ b) >= 0)))


def _unpacked(x: Scalar) -> tuple[Scalar, Scalar]:
    """The significand of a positive float, as a whole f64, and its biased exponent."""
    fraction, bits = Format.of(x).fraction, as_bits(x)
    exponent = m.maximum(m.shift_right_logical(bits, fraction), 1)
    return cast(bits - m.shift_left(exponent - 1, fraction), DType.F64), exponent


def remainder(x: Scalar, y: Scalar) -> Scalar:
    """For significands a and b whose exponents are d apart, it is a 2**d modulo b.

    The power is found by squaring, once for each of the low bits of d.
    """
    (a, high), (b, low) = _unpacked(abs(x)), _unpacked(abs(y))
    fraction, gap = Format.of(x).fraction, high - low

    def centred(whole: Scalar) -> Scalar:
        return m.fma(m.round_nearest_even(whole / b), -b, whole)

    def times(u: Scalar, v: Scalar) -> Scalar:
        if x.dtype is DType.F32:
            return u * v
        product = Pair.product(u, v)
        return centred(product.high) + product.low

    squarings = 3 if x.dtype is DType.F32 else 6
    scale = centred(cast(two_to(m.shift_right_logical(gap, squarings)), DType.F64))
    for bit in reversed(range(squarings)):
        square = times(scale, scale)
        scale = centred(m.select(gap & 2**bit, square * 2, square))
    rest = centred(times(scale, centred(a)))
    rest = cast(m.select(rest < 0, rest + b, rest), x.dtype)
    size = rest * 2.0**-fraction * from_bits(m.shift_left(low, fraction))
    is_defined = (abs(x) < math.inf) & (abs(y) > 0)
    return m.select(abs(x) < abs(y), x, m.select(is_defined, m.copysign(size, x), math.nan))


def round_away(x: Scalar) -> Scalar:
    whole = formulas.trunc(x)
    return m.copysign(abs(whole) + (abs(x - whole) >= 0.5), x)


ON_INTEGERS: dict[Function, Definition] = {
    m.divide: lambda a, b: m.select(b == 0, -1, _divmod(a, b)[0]),
    m.remainder: lambda a, b: m.select(b == 0, a, _divmod(a, b)[1]),
    m.floor_divide: floor_divide,
    m.ceil_divide: ceil_divide,
}
ON_FLOATS: dict[Function, Definition] = {
    m.remainder: remainder,
    m.round_nearest_afz: round_away,
    m.maximum_number: lambda a, b: m.select((a >= b) | (b != b), a, b),
    m.minimum_number: lambda a, b: m.select((a <= b) | (b != b), a, b),
}
