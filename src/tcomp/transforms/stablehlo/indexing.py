"""Gathers, scatters and dynamic slices. Look-ups along one axis and constant starts become TTIR."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import Shape, convert
from tcomp.dialects import host, stablehlo, ttir
from tcomp.dialects.ops.base import shape_of
from tcomp.ir.attributes import i64_array
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of, tensor_type
from tcomp.transforms.common.reshaping import permuted, reshaped, splat, unpermuted
from tcomp.transforms.stablehlo.hosting import on_host
from tcomp.transforms.stablehlo.known import known, static_sizes
from tcomp.transforms.stablehlo.movement import joined, sliced


def _box(starts: Sequence[SSAValue], sizes: Shape, shape: Shape) -> dict[int, range] | None:
    """The positions that a slice covers along each axis, if they are known."""
    box = {}
    for axis, (start, size, whole) in enumerate(zip(starts, sizes, shape, strict=True)):
        if (written := 0 if size == whole else known(start)) is None:
            return None
        first = min(max(int(written), 0), whole - size)
        box[axis] = range(first, first + size)
    return box


def _dynamic_slice(op: stablehlo.DynamicSliceOp, emit: Emitter) -> Sequence[SSAValue]:
    if (box := _box(op.start_indices, op.spec.shape, op.source.shape)) is None:
        return on_host(host.DynamicSliceOp, op, emit)
    return [sliced(emit, op.operand, box)]


def _dynamic_update_slice(op: stablehlo.DynamicUpdateSliceOp, emit: Emitter) -> Sequence[SSAValue]:
    shape = op.source.shape
    if not spec_of(op.update).size:
        return [op.operand]
    if (box := _box(op.start_indices, shape_of(op.update), shape)) is None:
        return on_host(host.DynamicUpdateSliceOp, op, emit)
    grown = op.update
    for axis, size in enumerate(shape):
        covered = box.pop(axis)
        sides = (range(covered.start), range(covered.stop, size))
        before, after = (sliced(emit, op.operand, box | {axis: side}) for side in sides)
        grown = joined(emit, [before, grown, after], axis)
    return [grown]


def _real_dynamic_slice(op: stablehlo.RealDynamicSliceOp, emit: Emitter) -> SSAValue:
    strides, shape = static_sizes(op, "the strides", op.strides), op.source.shape
    spans = tuple(max((n - 1) * k + 1, 0) for n, k in zip(op.spec.shape, strides, strict=True))
    if min(strides, default=1) < 1 or any(np.greater(spans, shape)):
        raise op.error(f"{op.spec} in strides of {list(strides)} does not fit in {op.source}")
    starts = [
        reshaped(emit, sliced(emit, op.start_indices, {0: range(axis, axis + 1)}), ())
        for axis in range(len(shape))
    ]
    block = stablehlo.DynamicSliceOp.create(
        operands=[op.operand, *starts],
        result_types=[tensor_type(op.spec._replace(shape=spans))],
        properties={"slice_sizes": i64_array(spans)},
    )
    steps = enumerate(zip(spans, strides, strict=True))
    return sliced(emit, emit(block), {axis: range(0, *pair) for axis, pair in steps})


def _gather(
    op: stablehlo.Movement, emit: Emitter, dimensions: stablehlo.GatherDimensions
) -> Sequence[SSAValue]:
    indexing, shape = stablehlo.Indexing.of(dimensions), op.source.shape
    sizes = dict(zip(indexing.spanned(len(shape)), indexing.window_of(op.spec.shape), strict=True))
    taken = tuple(sizes.get(axis, 1) for axis in range(len(shape)))
    rows = tuple(1 if axis in indexing.indexed else size for axis, size in enumerate(shape))
    if len(indexing.indexed) == 1 and not indexing.batch and taken == rows:
        return [_embedding(op, emit, indexing)]
    return on_host(host.GatherOp, op, emit, op.operands[:2], dimension_numbers=dimensions)


def _embedding(op: stablehlo.Movement, emit: Emitter, indexing: stablehlo.Indexing) -> SSAValue:
    """Each index picks a position along one axis, and takes the other axes whole."""
    (axis,), shape, result = indexing.indexed, op.source.shape, op.spec.shape
    others = [other for other in range(len(shape)) if other != axis]
    table = permuted(emit, op.operands[0], [axis, *others])
    table = reshaped(emit, table, (shape[axis], math.prod(shape) // shape[axis]))
    leading = [i for i in range(len(result)) if i not in indexing.window]
    batch = [result[i] for i in leading]
    indices = reshaped(emit, op.operands[1], batch if len(batch) == 2 else [math.prod(batch)])
    dtype = spec_of(indices).dtype
    last = min(shape[axis] - 1, np.iinfo(dtype.numpy).max)
    for bound, limit in ((ttir.MaximumOp, 0), (ttir.MinimumOp, last)):
        indices = emit(bound(indices, splat(emit, convert(limit, dtype), shape_of(indices))))
    order = [*leading, *indexing.window]
    found = reshaped(emit, emit(ttir.EmbeddingOp(indices, table)), [result[i] for i in order])
    return unpermuted(emit, found, order)


RULES: dict[type[Operation], Rule] = {
    stablehlo.DynamicSliceOp: _dynamic_slice,
    stablehlo.DynamicUpdateSliceOp: _dynamic_update_slice,
    stablehlo.RealDynamicSliceOp: _real_dynamic_slice,
    stablehlo.Gather: lambda op, emit: _gather(op, emit, op.dimension_numbers),
    stablehlo.TorchIndexSelectOp: lambda op, emit: _gather(op, emit, op.as_gather()),
    stablehlo.ScatterOp: partial(on_host, host.ScatterOp),
}
