"""Elementwise ops: TTIR's twin where it means the same for every input, and otherwise a map."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType, convert, promote
from tcomp.dialects import host, stablehlo, ttir
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, reshaped, splat
from tcomp.transforms.stablehlo.hosting import mapped, on_host
from tcomp.transforms.ttir.functions import OPS

Twins = dict[str, Callable[..., Operation]]

_TWINS: Twins = {
    **{function.name: op for function, op in OPS.items()},
    "sign": ttir.SignOp,
    "square": lambda x: ttir.MultiplyOp(x, x),
    "clamp": lambda low, x, high: ttir.ClampTensorOp(x, low, high),
}
_ON_BOOLEANS: Twins = {
    "not": ttir.LogicalNotOp,
    "xor": ttir.LogicalXorOp,
    **dict.fromkeys(("and", "multiply", "minimum"), ttir.LogicalAndOp),
    **dict.fromkeys(("or", "add", "maximum"), ttir.LogicalOrOp),
}
_ON_SIGNED: Twins = {"shift_right_arithmetic": ttir.RightShiftOp}


def twin_of(function: str, dtype: DType) -> Callable[..., Operation] | None:
    own = _ON_BOOLEANS if dtype is DType.BOOL else _ON_SIGNED if dtype.is_signed else {}
    return own.get(function) or _TWINS.get(function)


def applied(emit: Emitter, function: str, *operands: SSAValue) -> SSAValue:
    twin = twin_of(function, spec_of(operands[0]).dtype)
    assert twin is not None, function
    return emit(twin(*operands))


def _elementwise(op: stablehlo.Elementwise, emit: Emitter) -> SSAValue:
    operands = list(op.operands)
    if isinstance(op, stablehlo.Broadcasting):
        operands = [reshaped(emit, *pair) for pair in zip(operands, op.aligned(), strict=True)]
    if op.function() == "convert":
        return cast(emit, operands[0], op.spec.dtype)
    if twin := twin_of(op.function(), spec_of(operands[0]).dtype):
        return emit(twin(*operands))
    return mapped(op, emit, operands)


def _bitcast(op: stablehlo.BitcastConvertOp, emit: Emitter) -> SSAValue | Sequence[SSAValue]:
    source, target = spec_of(op.operand).dtype, op.spec.dtype
    if source is target:
        return op.operand
    if source.bits == target.bits == 32:
        return emit(ttir.BitcastConvertOp(op.operand, target))
    return on_host(host.BitcastOp, op, emit)


def _infinite(*signs: int) -> Rule:
    def rule(op: stablehlo.FloatTest, emit: Emitter) -> SSAValue:
        x = emit(ttir.AbsOp(op.operand)) if len(signs) == 2 else op.operand
        infinity = convert(signs[0] * float("inf"), spec_of(x).dtype)
        return emit(ttir.EqualOp(x, splat(emit, infinity, op.spec.shape)))

    return rule


def _hyperbolic(op: stablehlo.SinhOp | stablehlo.CoshOp, emit: Emitter) -> SSAValue:
    """By CHLO's own formulas, in f32 at least, so that they round as they do in JAX."""
    apply, dtype = partial(applied, emit), promote(op.spec.dtype, DType.F32)
    x = cast(emit, op.operand, dtype)
    one, half, log_half = (splat(emit, convert(n, dtype), ()) for n in (1, 0.5, math.log(0.5)))
    # Halving inside exp keeps the largest results finite.
    halves = [apply("exponential", apply(sign, log_half, x)) for sign in ("add", "subtract")]
    if isinstance(op, stablehlo.CoshOp):
        return cast(emit, apply("add", *halves), op.spec.dtype)
    rise = apply("exponential_minus_one", x)  # Near 0, the halves would cancel.
    small = apply(
        "multiply", half, apply("add", rise, apply("divide", rise, apply("add", rise, one)))
    )
    is_small = apply("lt", apply("abs", x), one)
    return cast(emit, apply("select", is_small, small, apply("subtract", *halves)), op.spec.dtype)


RULES: dict[type[Operation], Rule] = {
    stablehlo.Elementwise: _elementwise,
    stablehlo.BitcastConvertOp: _bitcast,
    stablehlo.SinhOp: _hyperbolic,
    stablehlo.CoshOp: _hyperbolic,
    stablehlo.IsInfOp: _infinite(1, -1),
    stablehlo.IsPosInfOp: _infinite(1),
    stablehlo.IsNegInfOp: _infinite(-1),
    stablehlo.MapOp: partial(on_host, host.MapOp),
}
