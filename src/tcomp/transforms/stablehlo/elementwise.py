"""Elementwise ops: TTIR's twin where it means the same for every input, a formula, or a map."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.ir import Operation, SSAValue

from tcomp import scalar
from tcomp.core.dtypes import DType
from tcomp.dialects import host, stablehlo, ttir
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, reshaped
from tcomp.transforms.stablehlo.hosting import mapped, on_host
from tcomp.transforms.ttir.functions import OPS, expand_formula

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
    if (function := scalar.BY_NAME.get(op.function())) and function.formula:
        return expand_formula(emit, function, operands, op.spec.dtype)
    return mapped(op, emit, operands)


def _bitcast(op: stablehlo.BitcastConvertOp, emit: Emitter) -> SSAValue | Sequence[SSAValue]:
    source, target = spec_of(op.operand).dtype, op.spec.dtype
    if source is target:
        return op.operand
    if source.bits == target.bits == 32:
        return emit(ttir.BitcastConvertOp(op.operand, target))
    return on_host(host.BitcastOp, op, emit)


RULES: dict[type[Operation], Rule] = {
    stablehlo.Elementwise: _elementwise,
    stablehlo.BitcastConvertOp: _bitcast,
    stablehlo.MapOp: partial(on_host, host.MapOp),
}
