"""What the formulas for f32 and f64 are made with: bits, casts, polynomials and longer numbers."""

from collections.abc import Sequence
from functools import reduce, wraps
from typing import NamedTuple

from tcomp.core.dtypes import DType
from tcomp.scalar import primitives as m
from tcomp.scalar.formulas import Scalar
from tcomp.scalar.function import Definition, Function

as_bits = Function("as_bits", accuracy=m.EXACT)
as_f16_bits = Function("as_f16_bits", accuracy=m.EXACT)
from_bits = Function("from_bits", accuracy=m.EXACT)
"""The float as wide as the integer: of 16 bits, an f16."""

CASTS = {t: Function(f"to_{t}") for t in (DType.I32, DType.F32, DType.F64)}


class Format(NamedTuple):
    fraction: int
    """How many bits follow the exponent's."""
    bias: int

    @staticmethod
    def of(x: Scalar) -> "Format":
        """Of a float, or of its bits."""
        return Format(52, 1023) if x.dtype.bits == 64 else Format(23, 127)


def cast(x: Scalar, dtype: DType) -> Scalar:
    return CASTS[dtype](x)


def in_f64(definition: Definition) -> Definition:
    """A function that f32 needs no formula of its own for."""

    @wraps(definition)
    def rounded(*operands: Scalar) -> Scalar:
        return cast(definition(*(cast(x, DType.F64) for x in operands)), operands[0].dtype)

    return rounded


def polynomial(coefficients: Sequence[float], x: Scalar) -> Scalar:
    """The highest power comes first."""
    return reduce(lambda total, coefficient: m.fma(total, x, coefficient), coefficients)


def two_to(n: Scalar) -> Scalar:
    """For an integer from -bias, which gives 0, to bias + 1, which gives infinity.

    Only its low bits are read.
    """
    fraction, bias = Format.of(n)
    return from_bits(m.shift_left(n + bias, fraction))


class Pair:
    """The unrounded sum of a finite f64 and a far smaller one, which has about 105 bits."""

    def __init__(self, high: Scalar, low: Scalar = 0.0) -> None:
        self.high, self.low = high, low

    @staticmethod
    def sum(a: Scalar, b: Scalar) -> "Pair":
        """Knuth's, which is exact.

        >>> vars(Pair.sum(2.0**-60, 1.0)) == {"high": 1.0, "low": 2.0**-60}
        True
        """
        high = a + b
        from_b = high - a
        return Pair(high, (a - (high - from_b)) + (b - from_b))

    @staticmethod
    def product(a: Scalar, b: Scalar) -> "Pair":
        """Exact, unless it underflows."""
        return Pair(high := a * b, m.fma(a, b, -high))

    def __add__(self, other: "Pair") -> "Pair":
        highs = Pair.sum(self.high, other.high)
        return Pair.sum(highs.high, highs.low + (self.low + other.low))

    def __mul__(self, other: "Pair") -> "Pair":
        highs = Pair.product(self.high, other.high)
        return Pair(highs.high, highs.low + self.high * other.low + self.low * other.high)

    @property
    def rounded(self) -> Scalar:
        return self.high + self.low
