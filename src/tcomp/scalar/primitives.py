"""The functions that no formula defines, under StableHLO's and CHLO's names.

Where StableHLO leaves a result open, it is XLA's.
"""

import numpy as np

from tcomp.scalar import arrays, special
from tcomp.scalar.function import Accuracy, Function

EXACT, ROUNDED = Accuracy.EXACT, Accuracy.ROUNDED

# Arithmetic

add = Function("add", np.add, ROUNDED)
subtract = Function("subtract", np.subtract, ROUNDED)
multiply = Function("multiply", np.multiply, ROUNDED)
divide = Function("divide", arrays.divide, ROUNDED, op="div")
remainder = Function("remainder", arrays.remainder, EXACT)
power = Function("power", arrays.power, op="pow")
sqrt = Function("sqrt", np.sqrt, ROUNDED)
abs = Function("abs", np.abs, EXACT)
floor = Function("floor", np.floor, EXACT)
ceil = Function("ceil", np.ceil, EXACT)
round_nearest_even = Function("round_nearest_even", np.rint, EXACT)
round_nearest_afz = Function("round_nearest_afz", arrays.round_away, EXACT)
imag = Function("imag", np.zeros_like, EXACT)
convert = Function("convert", np.asarray, ROUNDED)
"""Whoever calls a function rounds its result to the type that is wanted, which is all of this."""

# Comparing and choosing

eq = Function("eq", np.equal, EXACT)
ne = Function("ne", np.not_equal, EXACT)
lt = Function("lt", np.less, EXACT)
le = Function("le", np.less_equal, EXACT)
gt = Function("gt", np.greater, EXACT)
ge = Function("ge", np.greater_equal, EXACT)
maximum = Function("maximum", np.maximum, EXACT)
minimum = Function("minimum", np.minimum, EXACT)
select = Function("select", arrays.select, EXACT, op="where")

# Bits. A shift by a negative amount, or by too much, moves every bit out.

and_ = Function("and", np.bitwise_and, EXACT, op="bitwise_and")
or_ = Function("or", np.bitwise_or, EXACT, op="bitwise_or")
xor = Function("xor", np.bitwise_xor, EXACT, op="bitwise_xor")
shift_left = Function("shift_left", np.left_shift, EXACT, op="logical_left_shift")
shift_right_logical = Function(
    "shift_right_logical", arrays.shift_right_logical, EXACT, op="logical_right_shift"
)
shift_right_arithmetic = Function("shift_right_arithmetic", arrays.shift_right_arithmetic, EXACT)
popcnt = Function("popcnt", arrays.count_ones, EXACT)
count_leading_zeros = Function("count_leading_zeros", arrays.count_leading_zeros, EXACT)
mulhi = Function("mulhi", arrays.multiply_high, EXACT)
next_after = Function("next_after", np.nextafter, EXACT, on_bits=True)
reduce_precision = Function("reduce_precision", arrays.reduce_precision, EXACT, on_bits=True)

# Transcendental functions

exponential = Function("exponential", np.exp, op="exp")
exponential_minus_one = Function("exponential_minus_one", np.expm1, op="expm1")
log = Function("log", np.log)
log_plus_one = Function("log_plus_one", np.log1p, op="log1p")
cbrt = Function("cbrt", np.cbrt)
sine = Function("sine", np.sin, op="sin")
cosine = Function("cosine", np.cos, op="cos")
tan = Function("tan", np.tan)
asin = Function("asin", np.arcsin)
acos = Function("acos", np.arccos)
atan = Function("atan", np.arctan)
atan2 = Function("atan2", np.arctan2)
tanh = Function("tanh", np.tanh)
asinh = Function("asinh", np.arcsinh)
acosh = Function("acosh", np.arccosh)
atanh = Function("atanh", np.arctanh)
erf = Function("erf", special.erf)
erfc = Function("erfc", special.erfc)
erf_inv = Function("erf_inv", special.erf_inv)
lgamma = Function("lgamma", special.lgamma)
digamma = Function("digamma", special.digamma)
polygamma = Function("polygamma", special.polygamma)
zeta = Function("zeta", special.zeta)
bessel_i1e = Function("bessel_i1e", special.bessel_i1e)

# What arith, math and TTNN have besides

log2 = Function("log2", np.log2)
log10 = Function("log10", np.log10)
fma = Function("fma", arrays.fma, ROUNDED)
copysign = Function("copysign", np.copysign, EXACT)
maximum_number = Function("maximum_number", np.fmax, EXACT)
minimum_number = Function("minimum_number", np.fmin, EXACT)
floor_divide = Function("floor_divide", np.floor_divide, EXACT)
ceil_divide = Function("ceil_divide", arrays.ceil_divide, EXACT)
floored_remainder = Function("floored_remainder", arrays.floored_remainder, ROUNDED)
