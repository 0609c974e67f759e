"""Ops that make or rearrange tensors, as constants, reshapes, permutes, slices and gathers."""

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import convert
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp, resized, shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of, tensor_type
from tcomp.transforms.common.reshaping import (
    cast,
    expanded,
    permuted,
    reshaped,
    sliced,
    splat,
    taken_at,
)


def _uniform(value: int) -> Rule:
    return lambda op, emit: splat(emit, convert(value, op.spec.dtype), op.spec.shape)


def _reshape(op: TensorOp, emit: Emitter) -> SSAValue:
    return reshaped(emit, op.operands[0], op.spec.shape)


def _arange(op: ttir.ArangeOp, emit: Emitter) -> SSAValue:
    (shape, dtype), axis = op.spec, op.along()
    values = convert(plain(op.start) + plain(op.step) * np.arange(shape[axis]), dtype)
    line = values.reshape(resized((1,) * len(shape), axis, len(values)))
    return expanded(emit, emit(ttir.ConstantOp(line)), shape)


def _rand(op: ttir.RandOp, emit: Emitter) -> SSAValue:
    low, high = plain(op.low), plain(op.high)
    drawn = np.random.default_rng(plain(op.seed)).uniform(low, high, op.spec.shape)
    values = convert(drawn, op.spec.dtype)
    return emit(ttir.ConstantOp(np.where(values < high, values, convert(low, op.spec.dtype))))


def _dimension_size(op: ttir.GetDimensionSizeOp, emit: Emitter) -> SSAValue:
    return splat(emit, convert(op.measured(), op.spec.dtype), op.spec.shape)


def _to_layout(op: ttir.ToLayoutOp, emit: Emitter) -> SSAValue | None:
    """Between types that say nothing of storage, only the element type can change."""
    is_plain = all(value.type == tensor_type(spec_of(value)) for value in op.operands)
    return cast(emit, op.input, op.spec.dtype) if is_plain else None


def _index_select(op: ttir.IndexSelectOp, emit: Emitter) -> SSAValue:
    if len(runs := op.runs()) == 1:
        return sliced(emit, op.input, op.along(), runs[0])
    return taken_at(emit, op.input, op.along(), np.concatenate(runs))


def _reverse(op: ttir.ReverseOp, emit: Emitter) -> SSAValue:
    """No slice can: it would have to end before the first element."""
    value: SSAValue = op.input
    for axis in plain(op.dimensions):
        if (size := op.spec.shape[axis]) > 1:
            value = taken_at(emit, value, axis, np.arange(size)[::-1])
    return value


def _rearrange(op: ttir.RearrangeOp, emit: Emitter) -> SSAValue:
    order = [axis for group in op.groups() for axis in group]
    return reshaped(emit, permuted(emit, op.input, order), op.spec.shape)


def _concatenate_heads(op: ttir.ConcatenateHeadsOp, emit: Emitter) -> SSAValue:
    return reshaped(emit, permuted(emit, op.input, (0, 2, 1, 3)), op.spec.shape)


def _split_heads(op: ttir.SplitQueryKeyValueAndSplitHeadsOp, emit: Emitter) -> list[SSAValue]:
    results = []
    for source, start, heads, width, transposed in op.parts():
        columns = sliced(emit, source, 2, range(start, start + heads * width))
        split = reshaped(emit, columns, (*shape_of(source)[:2], heads, width))
        results.append(permuted(emit, split, (0, 2, 3, 1) if transposed else (0, 2, 1, 3)))
    return results


RULES: dict[type[Operation], Rule] = {
    ttir.EmptyOp: _uniform(0),
    ttir.ZerosOp: _uniform(0),
    ttir.OnesOp: _uniform(1),
    ttir.FullOp: lambda op, emit: splat(emit, op.element(), op.spec.shape),
    ttir.ArangeOp: _arange,
    ttir.RandOp: _rand,
    ttir.GetDimensionSizeOp: _dimension_size,
    ttir.ToLayoutOp: _to_layout,
    ttir.SqueezeOp: _reshape,
    ttir.UnsqueezeOp: _reshape,
    ttir.TransposeOp: lambda op, emit: permuted(emit, op.input, op.permutation()),
    ttir.IndexOp: lambda op, emit: sliced(emit, op.input, plain(op.dim), op.taken()),
    ttir.IndexSelectOp: _index_select,
    ttir.ReverseOp: _reverse,
    ttir.RearrangeOp: _rearrange,
    ttir.ConcatenateHeadsOp: _concatenate_heads,
    ttir.SplitQueryKeyValueAndSplitHeadsOp: _split_heads,
}
