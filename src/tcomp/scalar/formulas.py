"""The functions that are made of others. Each is written here, and nowhere else but the reference.

A formula takes its op's operands, and then its attributes by their names. It may use operators,
numbers, the primitives as `m.NAME`, and other formulas. It cannot branch on an operand: that is
what `m.select` is for. Scripts get a copy of its text.
"""

import math
from typing import Any

import numpy as np

from tcomp.scalar import arrays, special
from tcomp.scalar import primitives as m
from tcomp.scalar.function import formula
from tcomp.scalar.primitives import EXACT, ROUNDED

Scalar = Any
"""An array of them, a traced value, or a number."""

# Arithmetic


@formula(EXACT, op="neg", numpy=np.negative)
def negate(x: Scalar) -> Scalar:
    return 0 - x  # For integers: whatever has floats can negate them, and tell -0 from 0.


@formula(ROUNDED, numpy=np.square)
def square(x: Scalar) -> Scalar:
    return x * x


@formula(ROUNDED, numpy=np.reciprocal)
def reciprocal(x: Scalar) -> Scalar:
    return 1 / x


@formula()
def rsqrt(x: Scalar) -> Scalar:
    return 1 / m.sqrt(x)


@formula(ROUNDED, numpy=np.exp2)
def exp2(x: Scalar) -> Scalar:
    return 2**x


@formula(EXACT, numpy=np.trunc)
def trunc(x: Scalar) -> Scalar:
    return m.select(x < 0, m.ceil(x), m.floor(x))


@formula(EXACT)
def frac(x: Scalar) -> Scalar:
    return x - trunc(x)


@formula(EXACT)
def sign(x: Scalar) -> Scalar:
    """StableHLO's, by which a zero keeps its sign."""
    return m.select(x > 0, 1, m.select(x < 0, -1, x))


@formula(EXACT, op="sign", numpy=np.sign)
def signum(x: Scalar) -> Scalar:
    """TTIR's, which may give either zero."""
    return sign(x)


@formula(EXACT, op="clamp_tensor", numpy=arrays.clamped)
def clip(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    return m.minimum(m.maximum(x, low), high)


@formula(EXACT)
def clamp(low: Scalar, x: Scalar, high: Scalar) -> Scalar:
    return clip(x, low, high)


@formula(numpy=np.sinh)
def sinh(x: Scalar) -> Scalar:
    """As CHLO spells it, so that it rounds as in JAX. Halving inside exp keeps it finite longer."""
    large = m.exponential(math.log(0.5) + x) - m.exponential(math.log(0.5) - x)
    rise = m.exponential_minus_one(x)  # Near 0, the two halves would cancel.
    return m.select(abs(x) < 1, 0.5 * (rise + rise / (rise + 1)), large)


@formula(numpy=np.cosh)
def cosh(x: Scalar) -> Scalar:
    return m.exponential(math.log(0.5) + x) + m.exponential(math.log(0.5) - x)


# Logic


@formula(EXACT, op="bitwise_not", numpy=np.invert)
def not_(x: Scalar) -> Scalar:
    return x ^ -1


@formula(EXACT, numpy=np.logical_not)
def logical_not(x: Scalar) -> Scalar:
    return x == 0


@formula(EXACT, numpy=np.logical_and)
def logical_and(a: Scalar, b: Scalar) -> Scalar:
    return (a != 0) & (b != 0)


@formula(EXACT, numpy=np.logical_or)
def logical_or(a: Scalar, b: Scalar) -> Scalar:
    return (a != 0) | (b != 0)


@formula(EXACT, numpy=np.logical_xor)
def logical_xor(a: Scalar, b: Scalar) -> Scalar:
    return (a != 0) ^ (b != 0)


@formula(EXACT, op="isfinite", numpy=np.isfinite)
def is_finite(x: Scalar) -> Scalar:
    return x - x == 0


@formula(EXACT)
def is_inf(x: Scalar) -> Scalar:
    return abs(x) == math.inf


@formula(EXACT)
def is_pos_inf(x: Scalar) -> Scalar:
    return x == math.inf


@formula(EXACT)
def is_neg_inf(x: Scalar) -> Scalar:
    return x == -math.inf


# Activations


@formula(EXACT, numpy=arrays.positive_part)
def relu(x: Scalar) -> Scalar:
    return m.maximum(x, 0)


@formula(EXACT)
def relu6(x: Scalar) -> Scalar:
    return clip(x, 0, 6)


@formula()
def leaky_relu(x: Scalar, parameter: float) -> Scalar:
    return relu(x) + m.minimum(x, 0) * parameter


@formula()
def selu(x: Scalar, scale: float, alpha: float) -> Scalar:
    below = m.exponential_minus_one(x) * alpha
    return m.select(x < 0, below, x) * scale


@formula(op="sigmoid")
def logistic(x: Scalar) -> Scalar:
    # exp(-x) overflows while the result is still a subnormal number, and gives 0 for it.
    return 1 / (1 + m.exponential(-x))


@formula()
def hardsigmoid(x: Scalar) -> Scalar:
    return relu6(x + 3) / 6


@formula()
def silu(x: Scalar) -> Scalar:
    return x * logistic(x)


@formula()
def mish(x: Scalar) -> Scalar:
    return x * m.tanh(m.log_plus_one(m.exponential(x)))


@formula()
def softsign(x: Scalar) -> Scalar:
    return x / (abs(x) + 1)


@formula(numpy=special.phi)
def normal_cdf(x: Scalar) -> Scalar:
    return m.erfc(x * -math.sqrt(0.5)) * 0.5  # 1 + erf would cancel where x is negative.


@formula()
def gelu(x: Scalar) -> Scalar:
    return x * normal_cdf(x)


@formula()
def gelu_tanh(x: Scalar) -> Scalar:
    # (1 + tanh(u)) / 2 is the logistic of 2u, which does not cancel where x is negative.
    slope = math.sqrt(8 / math.pi)
    return x * logistic(x * (x * x * (0.044715 * slope) + slope))
