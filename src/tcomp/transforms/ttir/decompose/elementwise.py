"""Elementwise ops that have no TTNN twin, and so no kernel, in terms of those that have."""

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import Array, DType, saturated, unbroadcast
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.elementwise import Binary, Elementwise, Unary
from tcomp.ir.attributes import plain_properties
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, expanded, scalar
from tcomp.transforms.ttir.evaluation import constant
from tcomp.transforms.ttir.functions import OPS, expand_formula, function_of


def _typecast(op: ttir.TypecastOp, emit: Emitter) -> SSAValue | None:
    source = spec_of(op.input)
    if ttir.SATURATING in op.attributes:
        return _saturating(op.input, op.spec.dtype, emit)
    if op.spec.dtype is not DType.BOOL or source.dtype is DType.BOOL:
        return None
    return emit(ttir.NotEqualOp(op.input, scalar(emit, 0, op.input)))


def _saturating(x: SSAValue, dtype: DType, emit: Emitter) -> SSAValue:
    if isinstance(op := x.owner, ttir.ConstantOp):

        def fitted(values: Array) -> Array:
            return np.broadcast_to(saturated(unbroadcast(values), dtype), values.shape)

        elements = op.value.data.mapped(fitted, op.spec._replace(dtype=dtype), "saturated")
        return constant(emit, elements, op.attributes)
    within = emit(ttir.ClampScalarOp(x, -dtype.largest, dtype.largest))
    return cast(emit, emit(ttir.WhereOp(emit(ttir.IsFiniteOp(x)), within, x)), dtype)


def _is_negative(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit(ttir.LessThanOp(x, scalar(emit, 0, x)))


def _by_formula(op: Elementwise, emit: Emitter) -> SSAValue:
    attributes = plain_properties(op)
    result = expand_formula(emit, function_of(op), op.operands, op.spec.dtype, **attributes)
    return expanded(emit, result, op.spec.shape)


def _trunc(op: ttir.TruncOp, emit: Emitter) -> SSAValue:
    return _by_formula(op, emit) if op.spec.dtype.is_float else op.input


def _signbit(op: ttir.SignbitOp, emit: Emitter) -> SSAValue:
    if not spec_of(x := op.input).dtype.is_float:
        return _is_negative(emit, x)
    return _is_negative(emit, emit(ttir.BitcastConvertOp(cast(emit, x, DType.F32), DType.I32)))


def _right_shift(op: ttir.RightShiftOp, emit: Emitter) -> SSAValue:
    """A negative number is complemented, shifted as unsigned, and complemented back."""
    if not (dtype := op.spec.dtype).is_signed:
        return emit(ttir.LogicalRightShiftOp(op.lhs, op.rhs))
    ones = emit(ttir.NegOp(cast(emit, _is_negative(emit, op.lhs), dtype)))
    positive, unsigned = emit(ttir.BitwiseXorOp(op.lhs, ones)), DType.of(f"u{dtype}")
    shifted = ttir.LogicalRightShiftOp(cast(emit, positive, unsigned), cast(emit, op.rhs, unsigned))
    return emit(ttir.BitwiseXorOp(cast(emit, emit(shifted), dtype), ones))


def _on_one_bit(logical: type[Unary | Binary]) -> Rule:
    return lambda op, emit: emit(logical(*op.operands)) if op.spec.dtype is DType.BOOL else None


RULES: dict[type[Operation], Rule] = {
    **{op: _by_formula for f, op in OPS.items() if f.formula and op not in ttnn.TWINS},
    ttir.TypecastOp: _typecast,
    ttir.TruncOp: _trunc,
    ttir.SignbitOp: _signbit,
    ttir.RightShiftOp: _right_shift,
    ttir.BitwiseNotOp: _on_one_bit(ttir.LogicalNotOp),
    ttir.BitwiseAndOp: _on_one_bit(ttir.LogicalAndOp),
    ttir.BitwiseOrOp: _on_one_bit(ttir.LogicalOrOp),
    ttir.BitwiseXorOp: _on_one_bit(ttir.LogicalXorOp),
}
