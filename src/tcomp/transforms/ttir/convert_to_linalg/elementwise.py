"""Elementwise ops, each as a formula on scalars."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import bf16, f16, f32, i1
from xdsl.ir import Attribute, Operation, SSAValue

from tcomp.core.dtypes import Shape
from tcomp.dialects import linalg, ttir
from tcomp.dialects.linalg import Axes, Scalars
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.elementwise import Elementwise
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Definition
from tcomp.transforms.linalg.building import Formula, empty, generic
from tcomp.transforms.ttir.functions import OPS, attributes_of, function_of


def aligned(operand: Shape, result: Shape) -> Axes:
    """How numpy broadcasts.

    >>> aligned((1, 5), (2, 3, 5))
    (None, 2)
    """
    first = len(result) - len(operand)
    return tuple(loop if n == result[loop] else None for loop, n in enumerate(operand, first))


def pointwise(
    emit: Emitter, operands: Sequence[SSAValue], shape: Shape, element: Attribute, formula: Formula
) -> SSAValue:
    """A generic on operands that broadcast to `shape`. A splat becomes a constant in its body."""
    splats = {
        value: op.value.data.stored
        for value in operands
        if isinstance(op := value.owner, ttir.ConstantOp) and op.value.data.is_splat
    }
    tensors = [value for value in dict.fromkeys(operands) if value not in splats]

    def body(s: Scalars, *elements: SSAValue) -> SSAValue:
        known = dict(zip(tensors, elements, strict=False))
        known |= {v: s.constant(number, linalg.element_of(v)) for v, number in splats.items()}
        return formula(s, *map(known.__getitem__, operands))

    inputs = [(value, aligned(shape_of(value), shape)) for value in tensors]
    output = empty(emit, shape, element), aligned(shape, shape)
    return generic(emit, len(shape), inputs, output, body)


def wide(element: Attribute) -> Attribute:
    return f32 if element in (bf16, f16) else element


def traced(function: Definition, **attributes: Any) -> Formula:
    return lambda s, *operands: s.trace(function, *operands, **attributes)


def _apply(formula: Formula, op: TensorOp, emit: Emitter) -> SSAValue:
    return pointwise(emit, op.operands, op.spec.shape, linalg.element_of(op.result), formula)


def _by_function(op: Elementwise, emit: Emitter) -> SSAValue | None:
    function, element = function_of(op), linalg.element_of(op.result)
    body = traced(function, **attributes_of(op))
    if linalg.spelling_of(function, op.operand_dtype()):
        return _apply(body, op, emit)
    if function.formula is None or (function is formulas.trunc and not op.spec.dtype.is_float):
        return None
    if not function.rounds_twice:
        return _apply(body, op, emit)

    def widened(s: Scalars, *operands: SSAValue) -> SSAValue:
        return s.cast(body(s, *(s.cast(x, wide(x.type)) for x in operands)), element)

    return _apply(widened, op, emit)


def _typecast(op: ttir.TypecastOp, emit: Emitter) -> SSAValue:
    if (to := linalg.element_of(op.result)) == i1:
        return _apply(traced(lambda x: x != 0), op, emit)
    return _apply(lambda s, x: s.cast(x, to, x.type == i1), op, emit)


def _bitcast(op: TensorOp, emit: Emitter) -> SSAValue:
    return _apply(lambda s, x: s("arith.bitcast", x, to=linalg.element_of(op.result)), op, emit)


def _clamp_scalar(op: ttir.ClampScalarOp, emit: Emitter) -> SSAValue:
    return _apply(traced(lambda x: formulas.clip(x, *op.bounds())), op, emit)


RULES: dict[type[Operation], Rule] = {
    **dict.fromkeys(OPS.values(), _by_function),
    ttir.TypecastOp: _typecast,
    ttir.BitcastConvertOp: _bitcast,
    ttir.ClampScalarOp: _clamp_scalar,
}

add, multiply = traced(m.add), traced(m.multiply)


def extremum(which: str) -> Formula:
    return traced(m.maximum if which == "max" else m.minimum)
