"""Elementwise ops, each as a formula on scalars."""

from collections.abc import Sequence
from functools import partial

from xdsl.dialects.builtin import bf16, f16, f32, i1
from xdsl.ir import Attribute, Operation, SSAValue

from tcomp.core.dtypes import Shape
from tcomp.dialects import linalg, ttir
from tcomp.dialects.linalg import Axes, Scalars
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.elementwise import Elementwise
from tcomp.ir.attributes import plain_properties
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.formulas import Scalar
from tcomp.scalar.function import Definition
from tcomp.transforms.linalg.building import Body, empty, generic
from tcomp.transforms.ttir.evaluation import splat_element
from tcomp.transforms.ttir.functions import OPS, function_of

_KEEP_INTEGERS = (m.floor, m.ceil, m.round_nearest_even, formulas.trunc, m.abs)
"""They change no integer that arith lacks an op for: it has `abs` for those with a sign."""


def aligned(operand: Shape, result: Shape) -> Axes:
    """How numpy broadcasts.

    >>> aligned((1, 5), (2, 3, 5))
    (None, 2)
    """
    first = len(result) - len(operand)
    return tuple(loop if n == result[loop] else None for loop, n in enumerate(operand, first))


def pointwise(
    emit: Emitter, operands: Sequence[SSAValue], shape: Shape, element: Attribute, body: Body
) -> SSAValue:
    """A generic on operands that broadcast to `shape`. A splat becomes a constant in its body."""
    splats = {
        value: op.value.data.stored
        for value in operands
        if isinstance(op := value.owner, ttir.ConstantOp) and op.value.data.is_splat
    }
    tensors = [value for value in dict.fromkeys(operands) if value not in splats]

    def with_splats(s: Scalars, *elements: SSAValue) -> SSAValue:
        known = dict(zip(tensors, elements, strict=False))
        known |= {v: s.constant(number, linalg.element_of(v)) for v, number in splats.items()}
        return body(s, *map(known.__getitem__, operands))

    inputs = [(value, aligned(shape_of(value), shape)) for value in tensors]
    output = empty(emit, shape, element), aligned(shape, shape)
    return generic(emit, len(shape), inputs, output, with_splats)


def wide(element: Attribute) -> Attribute:
    return f32 if element in (bf16, f16) else element


def computed(
    emit: Emitter,
    formula: Definition,
    *operands: SSAValue,
    result: SSAValue | None = None,
    loops: Sequence[int] = (),
) -> SSAValue:
    """A formula on the operands' elements, in f32 at least, and then on the counters of `loops`.

    It is rounded once, to the type of `result`. With none, it is the first operand's, widened.
    """
    like = operands[0] if result is None else result
    element = wide(linalg.element_of(like)) if result is None else linalg.element_of(like)

    def body(s: Scalars, *elements: SSAValue) -> SSAValue:
        widened = [s.cast(x, wide(x.type)) for x in elements]
        counters = [s.add(linalg.IndexOp(loop)) for loop in loops]
        return s.cast(s.trace(formula, *widened, *counters), element)

    return pointwise(emit, operands, shape_of(like), element, body)


def _apply(op: TensorOp, emit: Emitter, body: Body) -> SSAValue:
    return pointwise(emit, op.operands, op.spec.shape, linalg.element_of(op.result), body)


def _by_function(op: Elementwise, emit: Emitter) -> SSAValue | None:
    function, attributes = function_of(op), plain_properties(op)
    formula = partial(function, **attributes)
    if not linalg.spelling_of(function, dtype := op.operand_dtype()):
        if not dtype.is_float and function in _KEEP_INTEGERS:
            return op.operands[0]
        if function is m.power:
            return _integer_power(op, emit)
        if function.formula is None:
            return None
        if function.needs_f32(attributes):
            return computed(emit, formula, *op.operands, result=op.result)
    return _apply(op, emit, lambda s, *operands: s.trace(formula, *operands))


def _integer_power(op: TensorOp, emit: Emitter) -> SSAValue:
    """By squaring, once for each bit that the exponent may have."""
    dtype, known = op.spec.dtype, splat_element(op.operands[1])
    bits = dtype.bits - dtype.is_signed if known is None else int(known).bit_length()

    def power(x: Scalar, exponent: Scalar) -> Scalar:
        product, square = m.select(exponent & 1, x, 1), x
        for bit in range(1, bits):
            square = square * square
            product = m.select(exponent & (1 << bit), product * square, product)
        return m.select((exponent >= 0) | (x == 1) | (x == -1), product, 0)

    return _apply(op, emit, lambda s, *operands: s.trace(power, *operands))


def _shift(name: str, op: TensorOp, emit: Emitter) -> SSAValue:
    """arith leaves undefined an amount that is negative or too large. Here it gives 0."""

    def body(s: Scalars, x: SSAValue, by: SSAValue) -> SSAValue:
        shifted = s(name, s.signless(x), amount := s.signless(by))
        bits = op.spec.dtype.bits
        kept = s.trace(lambda y, n: m.select((n >= 0) & (n < bits), y, 0), shifted, amount)
        return s.cast(kept, x.type)

    return _apply(op, emit, body)


def _typecast(op: ttir.TypecastOp, emit: Emitter) -> SSAValue:
    if (to := linalg.element_of(op.result)) == i1:
        return _apply(op, emit, lambda s, x: s.trace(lambda x: x != 0, x))
    return _apply(op, emit, lambda s, x: s.cast(x, to, x.type == i1))


def _bitcast(op: TensorOp, emit: Emitter) -> SSAValue:
    to = linalg.element_of(op.result)

    def body(s: Scalars, x: SSAValue) -> SSAValue:
        return s.cast(s("arith.bitcast", s.signless(x), to=linalg.signless_type(to)), to)

    return _apply(op, emit, body)


def _clamp_scalar(op: ttir.ClampScalarOp, emit: Emitter) -> SSAValue:
    return _apply(op, emit, lambda s, x: s.trace(lambda x: formulas.clip(x, *op.bounds()), x))


RULES: dict[type[Operation], Rule] = {
    **dict.fromkeys(OPS.values(), _by_function),
    ttir.LogicalLeftShiftOp: partial(_shift, "arith.shli"),
    ttir.LogicalRightShiftOp: partial(_shift, "arith.shrui"),
    ttir.TypecastOp: _typecast,
    ttir.BitcastConvertOp: _bitcast,
    ttir.ClampScalarOp: _clamp_scalar,
}
