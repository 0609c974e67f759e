"""Simpler ops that say the same, for an op that cannot itself be split as its operands are cut.

    softmax(%x)     ->      %e = exp(%x - max(%x));  %e / sum(%e)

Each reduction then takes one small all-reduce. A formula is worked out in f32, and rounds once.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import host, ttir
from tcomp.dialects.ops.base import TensorOp, resized, shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule, rebuilt
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import (
    cast,
    expanded,
    permuted,
    reshaped,
    scalar,
    unpermuted,
    widened,
)
from tcomp.transforms.ttir.decompose import movement, reduction, rows


def _wide(emit: Emitter, op: TensorOp, x: SSAValue) -> SSAValue:
    return widened(emit, cast(emit, x, op.compute_dtype()))


def _average(emit: Emitter, x: SSAValue, axes: Sequence[int], keep_dim: bool = True) -> SSAValue:
    total = ttir.SumOp(x, axes, keep_dim)
    return emit(ttir.DivOp(emit(total), scalar(emit, total.count(), total.result)))


def _mean(op: ttir.MeanOp, emit: Emitter) -> SSAValue:
    mean = _average(emit, _wide(emit, op, op.input), op.axes(), plain(op.keep_dim))
    return cast(emit, mean, op.spec.dtype)


def _softmax(op: ttir.SoftmaxOp, emit: Emitter) -> SSAValue:
    x, axes = _wide(emit, op, op.input), [plain(op.dimension) % op.spec.rank]
    powers = emit(ttir.ExpOp(emit(ttir.SubtractOp(x, emit(ttir.MaxOp(x, axes, True))))))
    return cast(emit, emit(ttir.DivOp(powers, emit(ttir.SumOp(powers, axes, True)))), op.spec.dtype)


def _norm(op: ttir.ShapedNorm, emit: Emitter) -> SSAValue:
    x, axes = _wide(emit, op, op.input), range(op.spec.rank)[-len(op.normalized()) :]
    if isinstance(op, ttir.LayerNormOp):
        x = emit(ttir.SubtractOp(x, _average(emit, x, axes)))
    variance = _average(emit, emit(ttir.MultiplyOp(x, x)), axes)
    scale = emit(ttir.RsqrtOp(emit(ttir.AddOp(variance, scalar(emit, plain(op.epsilon), x)))))
    x = emit(ttir.MultiplyOp(x, scale))
    for kind, vector in ((ttir.MultiplyOp, op.weight), (ttir.AddOp, op.bias)):
        if vector is not None:
            x = emit(kind(x, _wide(emit, op, vector)))
    return cast(emit, x, op.spec.dtype)


def _argmax(op: ttir.ArgMaxOp, emit: Emitter) -> SSAValue:
    """The least of the places that hold the maximum. If that is NaN, nothing equals it."""
    x, (axis,), count = op.input, op.axes(), op.count()
    is_top = emit(ttir.EqualOp(x, emit(ttir.MaxOp(x, [axis], True))))
    if spec_of(x).dtype.is_float:
        is_top = emit(ttir.LogicalOrOp(is_top, emit(ttir.NotEqualOp(x, x))))
    # The device reduces floats, and an f32 counts that far.
    dtype = DType.F32 if count <= 2**24 else DType.I64
    line = np.arange(count, dtype=dtype.numpy).reshape(resized((1,) * spec_of(x).rank, axis, count))
    places = emit(ttir.ConstantOp(line))
    places = emit(ttir.WhereOp(is_top, places, scalar(emit, count, places)))
    return cast(emit, emit(ttir.MinOp(places, [axis], plain(op.keep_dim))), op.spec.dtype)


def _linear(op: ttir.LinearOp, emit: Emitter) -> SSAValue:
    a, b, bias = (cast(emit, x, op.spec.dtype) for x in op.operands)
    return emit(ttir.AddOp(emit(ttir.MatmulOp(a, b, *op.transposes())), bias))


def _convolution(op: ttir.InAnyLayout, emit: Emitter) -> SSAValue:
    axis, bias = op.image_axes()[-1], cast(emit, op.operands[2], op.spec.dtype)
    bias = reshaped(emit, bias, resized((1,) * op.spec.rank, axis, shape_of(op.result)[axis]))
    return emit(ttir.AddOp(emit(rebuilt(op, op.operands[:2], op.result.type)), bias))


def _along_axis(op: host.GatherOp, emit: Emitter) -> SSAValue:
    """Single elements, from the one axis that is not of the batch."""
    indexing, shape = op.indexing, shape_of(op.results[0])
    batch = [i - (i > indexing.vector) for i in indexing.index_batch]
    order = [*batch, *(i for i in range(len(shape)) if i not in batch)]
    table = permuted(emit, op.operand, [*indexing.batch, *indexing.indexed])
    *sizes, count = shape_of(table)
    places = permuted(emit, reshaped(emit, op.start_indices, shape), order)
    places = emit(ttir.ClampScalarOp(places, 0, count - 1))
    taken = emit(ttir.GatherOp(table, emit(ttir.ReshapeOp(places, [*sizes, -1])), len(sizes)))
    return unpermuted(emit, reshaped(emit, taken, shape_of(places)), order)


def _update_slice(op: host.DynamicUpdateSliceOp, emit: Emitter) -> SSAValue:
    """Each element asks whether the update covers it, and with which of its own."""
    update, masks, ones = op.update, [], (1,) * op.spec.rank
    for axis, (size, start) in enumerate(zip(op.spec.shape, op.start_indices, strict=True)):
        if (count := shape_of(update)[axis]) == size:
            continue
        if DType.I32.holds(spec_of(start).dtype):
            start = cast(emit, start, DType.I32)
        start = cast(emit, emit(ttir.ClampScalarOp(start, 0, size - count)), DType.I32)
        line = np.arange(size, dtype=np.int32).reshape(resized(ones, axis, size))
        places = emit(ttir.SubtractOp(emit(ttir.ConstantOp(line)), reshaped(emit, start, ones)))
        nearest = emit(ttir.ClampScalarOp(places, 0, count - 1))
        masks.append(emit(ttir.EqualOp(places, nearest)))
        if count > 1:
            index = expanded(emit, nearest, resized(shape_of(update), axis, size))
            update = emit(ttir.GatherOp(update, index, axis))
    is_covered = reduce(lambda a, b: emit(ttir.LogicalAndOp(a, b)), masks)
    return emit(ttir.WhereOp(is_covered, update, op.operand))


_CONVOLUTIONS = (ttir.Conv1dOp, ttir.Conv2dOp, ttir.Conv3dOp, ttir.ConvTranspose2dOp)

COUPLED: dict[type[Operation], Rule] = {
    ttir.MeanOp: _mean,
    ttir.SoftmaxOp: _softmax,
    ttir.LayerNormOp: _norm,
    ttir.RMSNormOp: _norm,
    ttir.ArgMaxOp: _argmax,
    ttir.LinearOp: _linear,
    host.GatherOp: _along_axis,
    host.DynamicUpdateSliceOp: _update_slice,
    **dict.fromkeys(_CONVOLUTIONS, _convolution),
}
"""For the ops whose rules have coupled factors."""

RULELESS: dict[type[Operation], Rule] = {
    kind: (movement.RULES | reduction.RULES | rows.RULES)[kind]
    for kind in (
        ttir.IndexOp,
        ttir.IndexSelectOp,
        ttir.ReverseOp,
        ttir.RearrangeOp,
        ttir.GetDimensionSizeOp,
        ttir.SplitQueryKeyValueAndSplitHeadsOp,
        ttir.GlobalAvgPool2dOp,
        ttir.RowsGatherOp,
        ttir.RowsScatterOp,
    )
}
"""For ops with no rule, in TTIR that was not decomposed."""
