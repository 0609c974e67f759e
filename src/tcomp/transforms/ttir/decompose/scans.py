"""Scans and reductions that no target has, in as many elementwise steps as the axis has bits."""

import math
from collections.abc import Callable

from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import convert
from tcomp.dialects import ttir
from tcomp.dialects.ops.attributes import Combiner
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.elementwise import Binary
from tcomp.dialects.ops.reduction import BitwiseReduction
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.transforms.common.reshaping import (
    cast,
    permuted,
    reshaped,
    scalar,
    sliced,
    splat,
    widened,
)

Combine = Callable[[Emitter, SSAValue, SSAValue], SSAValue]


def _by(kind: type[Binary]) -> Combine:
    return lambda emit, a, b: emit(kind(a, b))


def _log_add_exp(emit: Emitter, a: SSAValue, b: SSAValue) -> SSAValue:
    """Equal infinities have no difference, so equal operands are given one of 0."""
    top = emit(ttir.MaximumOp(a, b))
    gap = emit(ttir.SubtractOp(emit(ttir.MinimumOp(a, b)), top))
    gap = emit(ttir.WhereOp(emit(ttir.EqualOp(a, b)), scalar(emit, 0, gap), gap))
    return emit(ttir.AddOp(top, emit(ttir.Log1pOp(emit(ttir.ExpOp(gap))))))


_COMBINERS = {
    Combiner.MAX: _by(ttir.MaximumOp),
    Combiner.MIN: _by(ttir.MinimumOp),
    Combiner.LOGSUMEXP: _log_add_exp,
}


def _cumulative(op: ttir.CumulativeOp, emit: Emitter) -> SSAValue:
    """After each step, an element stands for twice as many."""
    axis, combiner = op.axis(plain(op.dim), op.spec.rank), op.reduction.data
    x, size = widened(emit, op.input), op.spec.shape[axis]
    for step in (2**n for n in range(max(size - 1, 0).bit_length())):
        early, late = (sliced(emit, x, axis, range(at, at + size - step)) for at in (0, step))
        combined = _COMBINERS[combiner](emit, early, late)
        if plain(op.reverse):
            parts = [combined, sliced(emit, x, axis, range(size - step, size))]
        else:
            parts = [sliced(emit, x, axis, range(step)), combined]
        x = emit(ttir.ConcatOp(parts, axis))
    return cast(emit, x, op.spec.dtype)


def _by_halves(kind: type[Binary], identity: int) -> Rule:
    def rule(op: BitwiseReduction, emit: Emitter) -> SSAValue:
        if not (count := op.count()):
            return splat(emit, convert(identity, op.spec.dtype), op.spec.shape)
        kept = [axis for axis in range(len(shape_of(op.input))) if axis not in op.axes()]
        moved = permuted(emit, op.input, [*op.axes(), *kept])
        x = reshaped(emit, moved, (count, math.prod(op.spec.shape)))
        while count > 1:
            half, odd = divmod(count, 2)
            folded = emit(kind(*(sliced(emit, x, 0, range(at, at + half)) for at in (0, half))))
            rest = [sliced(emit, x, 0, range(count - 1, count))] if odd else []
            x, count = emit(ttir.ConcatOp([folded, *rest], 0)) if odd else folded, half + odd
        return reshaped(emit, x, op.spec.shape)

    return rule


RULES: dict[type[Operation], Rule] = {
    ttir.CumulativeOp: _cumulative,
    ttir.ReduceBitwiseAndOp: _by_halves(ttir.BitwiseAndOp, -1),
    ttir.ReduceBitwiseOrOp: _by_halves(ttir.BitwiseOrOp, 0),
    ttir.ReduceBitwiseXorOp: _by_halves(ttir.BitwiseXorOp, 0),
}
