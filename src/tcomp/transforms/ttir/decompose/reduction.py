"""Matmuls, reductions and norms, on the axes where the targets have them."""

import math

from xdsl.ir import Operation, SSAValue

from tcomp.dialects import ttir
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.reduction import Reduction
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.transforms.common.reshaping import permuted, reshaped


def _as_reduction(reduction: type[Reduction]) -> Rule:
    return lambda op, emit: emit(reduction(op.input, op.axes(), plain(op.keep_dim)))


def _dot_general(op: ttir.DotGeneralOp, emit: Emitter) -> SSAValue:
    a, b = op.factors()
    batch = a.sizes(a.batch)
    rows, depth, columns = map(math.prod, (a.sizes(a.free), a.sizes(a.contracted), b.sizes(b.free)))
    left = permuted(emit, op.lhs, a.batch + a.free + a.contracted)
    right = permuted(emit, op.rhs, b.batch + b.contracted + b.free)
    product = ttir.MatmulOp(
        reshaped(emit, left, (*batch, rows, depth)), reshaped(emit, right, (*batch, depth, columns))
    )
    return reshaped(emit, emit(product), op.spec.shape)


def _on_one_axis(op: Reduction, emit: Emitter) -> SSAValue | None:
    axes, shape = op.axes(), shape_of(op.input)
    if len(axes) == 1:
        return None
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    moved = permuted(emit, op.input, [*kept, *axes])
    rows = reshaped(emit, moved, [*(shape[axis] for axis in kept), op.count()])
    return reshaped(emit, emit(type(op)(rows, [-1], False)), op.spec.shape)


def _norm(op: ttir.ShapedNorm, emit: Emitter) -> SSAValue | None:
    if len(normalized := op.normalized()) == 1:
        return None
    row = [math.prod(normalized)]
    rows = reshaped(emit, op.input, [*op.spec.shape[: -len(normalized)], *row])
    weight, bias = (None if v is None else reshaped(emit, v, row) for v in (op.weight, op.bias))
    return reshaped(emit, emit(type(op)(rows, weight, bias, row, plain(op.epsilon))), op.spec.shape)


def _global_average(op: ttir.GlobalAvgPool2dOp, emit: Emitter) -> SSAValue:
    return emit(ttir.MeanOp(op.input, [op.spec.rank - 3, op.spec.rank - 2], True))


RULES: dict[type[Operation], Rule] = {
    ttir.ReduceOrOp: _as_reduction(ttir.MaxOp),
    ttir.ReduceAndOp: _as_reduction(ttir.MinOp),
    ttir.DotGeneralOp: _dot_general,
    ttir.ArgMaxOp: _on_one_axis,
    ttir.ProdOp: _on_one_axis,
    ttir.LayerNormOp: _norm,
    ttir.RMSNormOp: _norm,
    ttir.GlobalAvgPool2dOp: _global_average,
}
