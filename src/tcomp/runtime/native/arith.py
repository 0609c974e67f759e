"""A step of a generic's body on expressions, giving what numpy's `Body` gives on arrays.

>>> x = Expression.full((), -1, DType.I8)
>>> y = computed({"op": "arith.extui"}, [x], [DType.I8], DType.I32)
>>> [str(step.dtype) for step in y.steps]
['i8', 'ui8', 'i32']
"""

from collections.abc import Mapping, Sequence
from typing import Any

from tcomp.core.dtypes import DType, promote
from tcomp.runtime.native.expressions import Expression, apply
from tcomp.runtime.native.floats import as_bits, as_f16_bits, from_bits
from tcomp.scalar import arith, formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Accuracy


def computed(
    step: Mapping[str, Any], operands: Sequence[Expression], types: Sequence[DType], result: DType
) -> Expression:
    """The operands have one shape, and `types` are those that the body declares for them."""
    if step["op"] == "arith.bitcast":
        return _from_bits(_as_bits(operands[0], types[0]), result)
    function, reads = arith.meaning(step["op"], step.get("predicate", ""), types[0], result)
    operands = [_read(x, reads) if reads else x for x in operands]
    if function is m.convert:
        return _rounded(operands[0], result)
    if function is m.fma and result is not DType.F32:  # By way of f32 it would round twice.
        a, b, c = (x.converted(DType.F64) for x in operands)
        return (a * b + c).converted(result)
    value = power(*operands) if function is m.power else apply(function, *operands)
    return value if function.accuracy is Accuracy.EXACT and not reads else _rounded(value, result)


def power(x: Expression, exponent: Expression) -> Expression:
    """It is cheap as norms and GELU spell a square and a cube, and as `exp2` is lowered."""
    if x.dtype.is_float and exponent.constant in (2, 3):
        return x * x if exponent.constant == 2 else x * x * x
    dtype = promote(x.dtype, exponent.dtype)
    if x.dtype.is_float and x.constant == 2:
        return apply(formulas.exp2, exponent.converted(dtype))
    return apply(m.power, x.converted(dtype), exponent.converted(dtype))


def _read(x: Expression, dtype: DType) -> Expression:
    is_negative = x.dtype is DType.BOOL and dtype.is_signed
    return apply(formulas.negate, x.converted(dtype)) if is_negative else x.converted(dtype)


def _rounded(x: Expression, dtype: DType) -> Expression:
    wraps = dtype is DType.BOOL and not (x.dtype is dtype or x.dtype.is_float)
    return (apply(m.and_, x, 1) if wraps else x).converted(dtype)


def _as_bits(x: Expression, dtype: DType) -> Expression:
    """A bf16 or an f16 is held as an f32."""
    if dtype is DType.BF16:
        return apply(m.shift_right_logical, apply(as_bits, x), 16).converted(DType.I16)
    return apply(as_f16_bits if dtype is DType.F16 else as_bits, x) if dtype.is_float else x


def _from_bits(bits: Expression, dtype: DType) -> Expression:
    if dtype is DType.BF16:
        bits = apply(m.shift_left, bits.converted(DType.I32), 16)
    return apply(from_bits, bits) if dtype.is_float else bits.converted(dtype)
