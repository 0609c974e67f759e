"""One chip's share of an op, given its shares of the operands."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from tcomp.core.dtypes import DType, Shape
from tcomp.dialects import bfp, host, ttir
from tcomp.dialects.ops.base import Signature, TensorOp, resized, shape_of, unsigned
from tcomp.ir.attributes import i32, i32_list, i64, i64_array, plain
from tcomp.ir.rewrite import Emitter, retype
from tcomp.ir.types import is_tensor, spec_of, tensor_type
from tcomp.transforms.common.reshaping import cast, reshaped, scalar
from tcomp.transforms.sharding.collectives import per_chip
from tcomp.transforms.sharding.cuts import Cut, Cuts, flat, is_whole, local_shape
from tcomp.transforms.sharding.factors import Split
from tcomp.transforms.sharding.partial import as_partial_sum, identity
from tcomp.transforms.sharding.shards import Shard


def shrink(value: SSAValue, cuts: Cuts) -> None:
    """Give it one chip's type."""
    if is_tensor(value) and (shape := local_shape(cuts)) != shape_of(value):
        retype(value, tensor_type(spec_of(value)._replace(shape=shape)))


def localize(
    op: Operation, shards: Sequence[Shard], is_partial: Sequence[bool], split: Split
) -> Sequence[SSAValue]:
    """Change `op` in place, and give a chip's results. Some operands may be partial sums."""
    emit = Emitter.before(op)
    operands = [_prepared(emit, op, i, shard, split) for i, shard in enumerate(shards)]
    if split.partial:
        for i in _addends(op):
            if not is_partial[i]:
                operands[i] = as_partial_sum(emit, operands[i], split.partial.groups)
    if isinstance(op, ttir.Embedding | ttir.Gather) and split.partial:
        assert op.SELECTOR is not None
        (dim,), table = split.summed[1 - op.SELECTOR], shards[1 - op.SELECTOR]
        (rows,) = table.cuts[dim].digits
        operands[op.SELECTOR], is_own = _local_indices(emit, operands[op.SELECTOR], rows)
        _shrink_op(op, operands, split)
        return [_own_rows(Emitter(InsertPoint.after(op), op.location), op, is_own)]
    if isinstance(op, host.ScatterOp):
        at = len(op.results)
        operands[at] = _from_own_corner(emit, op, operands[at], split.results[0])
    _shrink_op(op, operands, split)
    return op.results


def _prepared(emit: Emitter, op: Operation, position: int, shard: Shard, split: Split) -> SSAValue:
    """With nothing in its padding that could reach a result, or be an index out of range."""
    dims = range(len(shard.cuts))
    if isinstance(op, Signature) and not (op.is_data(position) or isinstance(op, ttir.Elementwise)):
        return shard.masked(emit, dims)
    if isinstance(op, bfp.RoundOp):
        return shard.masked(emit, dims[-1:])
    if split.partial and split.summed and not isinstance(op, ttir.Embedding | ttir.Gather):
        fill = identity(split.partial.combiner, spec_of(shard.value).dtype)
        return shard.masked(emit, split.summed[position], fill)
    return shard.value


def _addends(op: Operation) -> range:
    """The positions of the operands that are added to the result as they are."""
    return range(
        2 if isinstance(op, ttir.AddOp | ttir.SubtractOp) else isinstance(op, host.ScatterOp)
    )


def _shrink_op(op: Operation, operands: Sequence[SSAValue], split: Split) -> None:
    op.operands = operands
    if all(map(is_whole, (*split.operands, *split.results))):
        return
    op.properties = {**op.properties, **_sizes(op, split)}
    for result, cuts in zip(op.results, split.results, strict=True):
        shrink(result, cuts)
    if isinstance(op, ttir.SliceDynamic):
        emit, dtype = Emitter.before(op), spec_of(op.ends).dtype
        sizes = cast(emit, emit(ttir.ConstantOp(np.array(shape_of(op.input), np.int32))), dtype)
        op.operands[2] = emit(ttir.MinimumOp(op.ends, sizes))


def _sizes(op: Operation, split: Split) -> dict[str, Attribute]:
    """The properties that repeat a size."""
    cuts = split.results[0]
    before, after = local_shape(split.operands[0]), local_shape(cuts)
    match op:
        case ttir.Reshape():
            return {"shape": i32_list(after)}
        case ttir.Repeat():
            return {op.COUNTS: i64_array(n // m for m, n in zip(before, after, strict=True))}
        case ttir.RepeatInterleave():
            return {"repeats": unsigned(after[plain(op.dim)] // before[plain(op.dim)])}
        case ttir.Slice():
            begins, ends = (
                _where_cut(cuts, (0,) * len(cuts), op.begins),
                _where_cut(cuts, after, op.ends),
            )
            return {"begins": begins, "ends": ends}
        case host.DynamicSliceOp():
            return {"slice_sizes": i64_array(after)}
        case ttir.GroupNorm():
            channels = cuts[op.channel_axis()]
            return {"num_groups": i64(plain(op.num_groups) * channels.local // channels.size)}
        case ttir.InAnyLayout():
            image = after if isinstance(op, ttir.TransposedConvolution) else before
            return {"groups": i32(image[op.image_axes()[-1]] // shape_of(op.weight)[1])}
    return {}


def _where_cut(cuts: Cuts, local: Shape, written: Attribute) -> Attribute:
    sizes = zip(cuts, plain(written), local, strict=True)
    return i32_list(old if cut.is_whole else new for cut, old, new in sizes)


def _as_words(emit: Emitter, indices: SSAValue) -> SSAValue:
    """In the i32 that the device computes with. What is out of range, or NaN, stays out of it."""
    if (dtype := spec_of(indices).dtype).is_float:
        is_number = emit(ttir.EqualOp(indices, indices))
        indices = emit(ttir.WhereOp(is_number, indices, scalar(emit, -1, indices)))
    elif dtype.bits > 32:
        indices = emit(ttir.ClampScalarOp(indices, -(2**31) * dtype.is_signed, 2**31 - 1))
    return cast(emit, indices, DType.I32)


def _local_indices(emit: Emitter, indices: SSAValue, rows: Cut) -> tuple[SSAValue, SSAValue]:
    """For a table whose `rows` are cut: indices into a chip's own, and which of them it has.

    An index that is outside the whole table stays as it is, and so is still an error.
    """
    indices, ones = _as_words(emit, indices), (1,) * spec_of(indices).rank
    bounds = np.array([(part.start, part.stop) for part in rows.ranges], np.int32)
    start, stop = (per_chip(emit, each.reshape(-1, *ones)) for each in bounds.T)
    is_own = emit(
        ttir.LogicalAndOp(
            emit(ttir.GreaterEqualOp(indices, start)), emit(ttir.LessThanOp(indices, stop))
        )
    )
    is_inside = emit(ttir.EqualOp(emit(ttir.ClampScalarOp(indices, 0, rows.size - 1)), indices))
    other = emit(ttir.WhereOp(is_inside, scalar(emit, 0, indices), indices))
    return emit(ttir.WhereOp(is_own, emit(ttir.SubtractOp(indices, start)), other)), is_own


def _from_own_corner(emit: Emitter, op: host.ScatterOp, indices: SSAValue, cuts: Cuts) -> SSAValue:
    """What is for another chip then falls outside, or in the padding."""
    indexed = flat(cuts[axis] for axis in op.indexing.indexed)
    if is_whole(indexed):
        return indices
    rank, vector = spec_of(indices).rank, op.indexing.vector
    dtype = DType.I32 if DType.I32.holds(spec_of(indices).dtype) else DType.I64
    corners = np.array([[part.start for part in cut.ranges] for cut in indexed], dtype.numpy).T
    line = resized((1,) * rank, vector, len(indexed))[:rank]
    corner = per_chip(emit, corners.reshape(-1, *line))
    return emit(ttir.SubtractOp(cast(emit, indices, dtype), corner))


def _own_rows(emit: Emitter, lookup: TensorOp, is_own: SSAValue) -> SSAValue:
    """With -0.0 for what another chip has: to add that changes no bit, even of a zero."""
    rows, shape = lookup.result, shape_of(is_own)
    is_own = reshaped(emit, is_own, shape + (1,) * (lookup.spec.rank - len(shape)))
    return emit(ttir.WhereOp(is_own, rows, scalar(emit, -0.0, rows)))
