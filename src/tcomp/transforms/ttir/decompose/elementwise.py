"""Elementwise ops, as formulas."""

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType, saturated
from tcomp.dialects import ttir
from tcomp.dialects.ops.elementwise import Binary, Unary
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, scalar, widened


def _typecast(op: ttir.TypecastOp, emit: Emitter) -> SSAValue | None:
    source = spec_of(op.input)
    if ttir.SATURATING in op.attributes:
        return _saturating(op.input, op.spec.dtype, emit)
    if op.spec.dtype is not DType.BOOL or source.dtype is DType.BOOL:
        return None
    return emit(ttir.NotEqualOp(op.input, scalar(emit, 0, op.input)))


def _saturating(x: SSAValue, dtype: DType, emit: Emitter) -> SSAValue:
    if isinstance(constant := x.owner, ttir.ConstantOp):
        values = saturated(constant.value.data.stored, dtype)
        return emit(ttir.ConstantOp(np.broadcast_to(values, constant.spec.shape)))
    within = emit(ttir.ClampScalarOp(x, -dtype.largest, dtype.largest))
    return cast(emit, emit(ttir.WhereOp(emit(ttir.IsFiniteOp(x)), within, x)), dtype)


def _is_negative(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit(ttir.LessThanOp(x, scalar(emit, 0, x)))


def _trunc(op: ttir.TruncOp, emit: Emitter) -> SSAValue:
    if not op.spec.dtype.is_float:
        return op.input
    up, down = emit(ttir.CeilOp(op.input)), emit(ttir.FloorOp(op.input))
    return emit(ttir.WhereOp(_is_negative(emit, op.input), up, down))


def _frac(op: ttir.FracOp, emit: Emitter) -> SSAValue:
    return emit(ttir.SubtractOp(op.input, emit(ttir.TruncOp(op.input))))


def _signbit(op: ttir.SignbitOp, emit: Emitter) -> SSAValue:
    if not spec_of(x := op.input).dtype.is_float:
        return _is_negative(emit, x)
    return _is_negative(emit, emit(ttir.BitcastConvertOp(cast(emit, x, DType.F32), DType.I32)))


def _softsign(op: ttir.SoftsignOp, emit: Emitter) -> SSAValue:
    x = widened(emit, op.input)
    divisor = emit(ttir.AddOp(emit(ttir.AbsOp(x)), scalar(emit, 1, x)))
    return cast(emit, emit(ttir.DivOp(x, divisor)), op.spec.dtype)


def _selu(op: ttir.SeluOp, emit: Emitter) -> SSAValue:
    x = widened(emit, op.input)
    below = emit(ttir.MultiplyOp(emit(ttir.Expm1Op(x)), scalar(emit, plain(op.alpha), x)))
    elu = emit(ttir.WhereOp(_is_negative(emit, x), below, x))
    return cast(emit, emit(ttir.MultiplyOp(elu, scalar(emit, plain(op.scale), x))), op.spec.dtype)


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
    ttir.TypecastOp: _typecast,
    ttir.TruncOp: _trunc,
    ttir.FracOp: _frac,
    ttir.SignbitOp: _signbit,
    ttir.SquareOp: lambda op, emit: emit(ttir.MultiplyOp(op.input, op.input)),
    ttir.Exp2Op: lambda op, emit: emit(ttir.PowOp(scalar(emit, 2, op.input), op.input)),
    ttir.SoftsignOp: _softsign,
    ttir.SeluOp: _selu,
    ttir.RightShiftOp: _right_shift,
    ttir.BitwiseNotOp: _on_one_bit(ttir.LogicalNotOp),
    ttir.BitwiseAndOp: _on_one_bit(ttir.LogicalAndOp),
    ttir.BitwiseOrOp: _on_one_bit(ttir.LogicalOrOp),
    ttir.BitwiseXorOp: _on_one_bit(ttir.LogicalXorOp),
}
