"""Rewrite StableHLO as TTIR.

Guarantees: no StableHLO is left. TTIR's broadcast keeps the rank and the order of axes, so one
`broadcast_in_dim` can take three ops:

    %1 = stablehlo.broadcast_in_dim %0, dims = [2, 0] : 3x4 -> 4x5x3

    %a = ttir.permute %0, [1, 0]      : 4x3       only where dims are out of order
    %b = ttir.reshape %a              : 4x1x3     only where the rank changes
    %1 = ttir.broadcast %b, [1, 5, 1] : 4x5x3
"""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tcomp.dialects import stablehlo, ttir
from tcomp.dialects.signatures.base import shape_of
from tcomp.dialects.signatures.elementwise import Binary
from tcomp.dialects.stablehlo import Direction
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule, rewrite
from tcomp.transforms.reshaping import permuted, reshaped


@dataclass(frozen=True)
class ConvertStableHLOToTTIR(ModulePass):
    """Rewrite StableHLO as TTIR."""

    name = "convert-stablehlo-to-ttir"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, _RULES)


def _broadcast_in_dim(op: stablehlo.BroadcastInDimOp, emit: Emitter) -> SSAValue:
    dims, shape = plain(op.broadcast_dimensions), op.spec.shape
    sizes = dict(zip(dims, shape_of(op.operand), strict=True))
    ordered = permuted(emit, op.operand, sorted(range(len(dims)), key=dims.__getitem__))
    aligned = reshaped(emit, ordered, [sizes.get(axis, 1) for axis in range(len(shape))])
    repeats = [size if sizes.get(axis, 1) == 1 else 1 for axis, size in enumerate(shape)]
    return emit(ttir.BroadcastOp(aligned, repeats))


_COMPARISONS: dict[Direction, type[Binary]] = {
    Direction.EQ: ttir.EqualOp,
    Direction.NE: ttir.NotEqualOp,
    Direction.LT: ttir.LessThanOp,
    Direction.LE: ttir.LessEqualOp,
    Direction.GT: ttir.GreaterThanOp,
    Direction.GE: ttir.GreaterEqualOp,
}


def _same(twin: Callable[..., Operation]) -> Rule:
    return lambda op, emit: emit(twin(*op.operands))


_RULES: dict[type[Operation], Rule] = {
    stablehlo.AddOp: _same(ttir.AddOp),
    stablehlo.SubtractOp: _same(ttir.SubtractOp),
    stablehlo.MultiplyOp: _same(ttir.MultiplyOp),
    stablehlo.DivideOp: _same(ttir.DivOp),
    stablehlo.MaximumOp: _same(ttir.MaximumOp),
    stablehlo.MinimumOp: _same(ttir.MinimumOp),
    stablehlo.CompareOp: lambda op, emit: emit(
        _COMPARISONS[op.comparison_direction.data](*op.operands)
    ),
    stablehlo.ConvertOp: lambda op, emit: emit(ttir.TypecastOp(op.input, op.spec.dtype)),
    stablehlo.ReshapeOp: lambda op, emit: emit(ttir.ReshapeOp(op.operand, op.spec.shape)),
    stablehlo.ConstantOp: lambda op, emit: emit(ttir.ConstantOp(op.value.plain())),
    stablehlo.BroadcastInDimOp: _broadcast_in_dim,
}
