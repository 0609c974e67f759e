"""Our own forms of the cache ops, as ops that tt-mlir has, for a back end or a text with no others.

What they become reads the whole cache, so its time follows the context and not the position. Masked
attention does not check that a position is in the cache, and a NaN shows even where it is hidden.

    prefill_attention(%q, %k, %v, %start)   ->   attention(%q, %k, %v, key <= %start + query)
    fill_cache(%cache, %x, %start)          ->   scatter(%cache, %start + arange, %x)
"""

import math

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import ttir
from tcomp.dialects.ops.attention import Attending
from tcomp.dialects.ops.attributes import Combiner
from tcomp.dialects.ops.base import resized, shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.transforms.common.reshaping import cast, expanded, reshaped, scalar, sliced


def masked_prefill(op: ttir.PrefillAttentionOp, emit: Emitter) -> SSAValue:
    mask = _causal_mask(op, emit, _run(emit, op.start, op.spec.shape[2]))
    attention = ttir.ScaledDotProductAttentionOp
    return emit(attention(op.query, op.key, op.value, mask, scale=plain(op.scale)))


def masked_decode(op: ttir.ScaledDotProductAttentionDecodeOp, emit: Emitter) -> SSAValue | None:
    """For a causal one with a sliding window, which tt-mlir has in TTNN but not in TTIR."""
    if not (op.window() and plain(op.is_causal) and (positions := op.cur_pos_tensor)):
        return None
    mask = _causal_mask(op, emit, reshaped(emit, cast(emit, positions, DType.I32), (-1, 1, 1, 1)))
    mask = expanded(emit, mask, resized(shape_of(mask), 2, op.spec.shape[2]))
    operands = (op.query, op.key, op.value, mask, positions, op.attention_sink)
    return emit(ttir.ScaledDotProductAttentionDecodeOp(*operands, plain(op.scale)))


def scattered_fill(op: ttir.FillCacheOp, emit: Emitter) -> SSAValue | None:
    if op.start is None:
        return None
    shape, first = shape_of(op.input), plain(op.batch_offset)
    index = expanded(emit, _run(emit, op.start, shape[2]), shape)
    rest = sliced(emit, op.cache, 0, range(first, op.spec.shape[0]))
    rest = emit(ttir.ScatterOp(rest, index, op.input, 2, Combiner.REPLACE))
    if not first:
        return rest
    return emit(ttir.ConcatOp([sliced(emit, op.cache, 0, range(first)), rest], 0))


def _counting(emit: Emitter, count: int, axis: int) -> SSAValue:
    numbers = np.arange(count, dtype=np.int32)
    return emit(ttir.ConstantOp(numbers.reshape(resized((1, 1, 1, 1), axis, count))))


def _run(emit: Emitter, start: SSAValue, count: int) -> SSAValue:
    """`count` positions from `start`, as 1 x 1 x Count x 1."""
    first = reshaped(emit, cast(emit, start, DType.I32), (1, 1, 1, 1))
    return emit(ttir.AddOp(first, _counting(emit, count, 2)))


def _causal_mask(op: Attending, emit: Emitter, positions: SSAValue) -> SSAValue:
    """To add to the scores of queries that stand at `positions`."""
    query, key = op.operands[:2]
    keys = _counting(emit, shape_of(key)[2], 3)
    seen = emit(ttir.GreaterEqualOp(positions, keys))
    if (window := op.window()) and window < shape_of(key)[2]:
        too_old = emit(ttir.SubtractOp(positions, scalar(emit, window, positions)))
        seen = emit(ttir.LogicalAndOp(seen, emit(ttir.GreaterThanOp(keys, too_old))))
    return emit(ttir.WhereOp(seen, scalar(emit, 0, query), scalar(emit, -math.inf, query)))


RULES: dict[type[Operation], Rule] = {
    ttir.PrefillAttentionOp: masked_prefill,
    ttir.ScaledDotProductAttentionDecodeOp: masked_decode,
    ttir.FillCacheOp: scattered_fill,
}
