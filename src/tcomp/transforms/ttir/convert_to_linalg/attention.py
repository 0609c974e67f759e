"""Attention, as two matmuls and a softmax.

The scores and the sums are f32. So are the weights, unless the matrix unit takes no f32: then they
are rounded to the operands' type, as flash attention rounds them.
"""

import math
from collections.abc import Callable, Collection
from functools import partial

from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import ttir
from tcomp.dialects.ops.attention import Attending, Attention, DecodeAttention, PrefillAttention
from tcomp.dialects.ops.base import shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.scalar import primitives as m
from tcomp.scalar.formulas import Scalar
from tcomp.transforms.common.reshaping import cast, permuted, reshaped, sliced, widened
from tcomp.transforms.ttir.convert_to_linalg.cache import positions_from
from tcomp.transforms.ttir.convert_to_linalg.elementwise import computed
from tcomp.transforms.ttir.convert_to_linalg.reduction import reduced

_QUERIES, _KEYS = 3, 4
"""Among the loops of the scores: batch, key heads, the query heads of each, queries, keys."""
_LARGEST_F16_WEIGHT = 2**15
"""The weights are scaled to the top of f16's range, so that the small ones keep their digits."""

Masking = Callable[[SSAValue], SSAValue]
"""From the scores, the same with minus infinity added where a query may not see a key."""


def _grouped(emit: Emitter, x: SSAValue, groups: int) -> SSAValue:
    """With the heads split into those that share a key."""
    batch, heads, *rest = shape_of(x)
    split = (1, 1) if heads == 1 else (groups, heads // groups)
    return widened(emit, reshaped(emit, x, (batch, *split, *rest)))


def _hidden(score: Scalar, is_seen: Scalar) -> Scalar:
    return m.select(is_seen, score, score - math.inf)


def _averaged(
    op: Attending,
    emit: Emitter,
    scores: SSAValue,
    value: SSAValue,
    sink: SSAValue | None,
    dtype: DType,
) -> SSAValue:
    """The values, by the softmax of the scores. The weights have type `dtype`.

    They are divided by their sum only afterwards, so the largest is exact, and the sum is of the
    weights as they were rounded.
    """
    if_blind = math.nan if plain(op.properties.get("blind_is_nan")) else 0
    largest = _LARGEST_F16_WEIGHT if dtype is DType.F16 else 1

    def weight(score: Scalar, top: Scalar) -> Scalar:
        power = m.exponential(score - top)
        return m.select(top == -math.inf, 0, power if largest == 1 else power * largest)

    def average(weighted: Scalar, total: Scalar) -> Scalar:
        """The total is 0 only for a query that sees no key."""
        return m.select(total == 0, weighted + if_blind, weighted / total)

    top = reduced(emit, scores, [_KEYS], True, -math.inf, m.maximum)
    if sink is not None:
        top = computed(emit, m.maximum, top, sink)
    weights = cast(emit, computed(emit, weight, scores, top), dtype)
    # The matmul comes first: it has the weights stored, and the sum then reads those.
    weighted = emit(ttir.MatmulOp(widened(emit, weights), value))
    total = reduced(emit, weights, [_KEYS], True, 0, m.add)
    if sink is not None:
        total = computed(emit, lambda x, sink, top: x + weight(sink, top), total, sink, top)
    return cast(emit, computed(emit, average, weighted, total), op.spec.dtype)


def _attend(
    op: Attending,
    emit: Emitter,
    query: SSAValue,
    value: SSAValue,
    mask: SSAValue | None,
    sink: SSAValue | None,
    masking: Masking | None,
    narrow_weights: Collection[DType],
) -> SSAValue:
    """With everything as Batch x Heads x Length x Width."""
    shape, groups = shape_of(query), shape_of(op.operands[1])[1]
    query, key, value = (_grouped(emit, x, groups) for x in (query, op.operands[1], value))
    scores = emit(ttir.MatmulOp(query, key, transpose_b=True))
    scores = computed(emit, lambda x: x * op.factor(), scores)
    if mask is not None:
        scores = computed(emit, m.add, scores, _grouped(emit, mask, groups))
    if masking is not None:
        scores = masking(scores)
    sink = None if sink is None else _grouped(emit, sink, groups)
    dtype = op.spec.dtype if op.spec.dtype in narrow_weights else spec_of(scores).dtype
    return reshaped(emit, _averaged(op, emit, scores, value, sink, dtype), shape)


def _attention(narrow_weights: Collection[DType], op: Attention, emit: Emitter) -> SSAValue:
    is_causal, window = plain(op.is_causal), plain(op.sliding_window_size)
    reach = window or shape_of(op.key)[2]
    nearest, farthest = (0, reach - 1) if is_causal else (-(reach // 2), reach // 2)

    def within_reach(score: Scalar, query: Scalar, key: Scalar) -> Scalar:
        behind = query - key
        return _hidden(score, (behind >= nearest) & (behind <= farthest))

    def near(scores: SSAValue) -> SSAValue:
        return computed(emit, within_reach, scores, loops=(_QUERIES, _KEYS))

    masking = near if is_causal or window else None
    return _attend(
        op, emit, op.query, op.value, op.attention_mask, op.attention_sink, masking, narrow_weights
    )


def _in_cache(
    op: Attending, emit: Emitter, start: SSAValue, count: int
) -> tuple[SSAValue, Masking]:
    """The values and the masking, for `count` causal queries that stand at each user's `start`.

    What no query sees may hold anything. A weight of zero would not hide a NaN, so it is replaced.
    """
    key, value = op.operands[1:3]
    reach = min(op.window() or math.inf, shape_of(key)[2])
    starts = sliced(emit, positions_from(emit, start, count, key), 1, range(1))

    def is_read(start: Scalar, key: Scalar) -> Scalar:
        return (key < start + count) & (key > start - reach)

    def read(x: Scalar, start: Scalar, key: Scalar) -> Scalar:
        return m.select(is_read(start, key), x, 0)

    def seen(score: Scalar, start: Scalar, query: Scalar, key: Scalar) -> Scalar:
        behind = start + query - key
        score = _hidden(score, (behind >= 0) & (behind < reach)) if count > 1 else score
        return m.select(is_read(start, key), score, -math.inf)

    def causal(scores: SSAValue) -> SSAValue:
        by_user = reshaped(emit, starts, (shape_of(starts)[0], 1, 1, 1, 1))
        return computed(emit, seen, scores, by_user, loops=(_QUERIES, _KEYS))

    by_user = reshaped(emit, starts, (shape_of(starts)[0], 1, 1, 1))
    return computed(emit, read, value, by_user, result=value, loops=(2,)), causal


def _prefill(narrow_weights: Collection[DType], op: PrefillAttention, emit: Emitter) -> SSAValue:
    value, masking = _in_cache(op, emit, op.start, op.spec.shape[2])
    return _attend(op, emit, op.query, value, None, None, masking, narrow_weights)


def _decode(narrow_weights: Collection[DType], op: DecodeAttention, emit: Emitter) -> SSAValue:
    heads, length, window = op.spec.shape[2], shape_of(op.key)[2], op.window()

    def in_window(score: Scalar, key: Scalar) -> Scalar:
        return _hidden(score, key >= length - (window or length))

    def latest(scores: SSAValue) -> SSAValue:
        return computed(emit, in_window, scores, loops=(_KEYS,))

    value: SSAValue = op.value
    masking: Masking | None = latest if window else None
    if plain(op.is_causal):
        assert op.cur_pos_tensor is not None
        value, masking = _in_cache(op, emit, op.cur_pos_tensor, 1)
    mask, sink = op.attention_mask, op.attention_sink
    if mask is not None:
        mask = permuted(emit, mask, (0, 2, 1, 3))
    if sink is not None:
        column = sliced(emit, sliced(emit, sink, 0, range(heads)), 1, range(1))
        sink = reshaped(emit, column, (1, heads, 1, 1))
    query = permuted(emit, op.query, (1, 2, 0, 3))
    result = _attend(op, emit, query, value, mask, sink, masking, narrow_weights)
    return permuted(emit, result, (2, 0, 1, 3))


def rules(narrow_weights: Collection[DType] = ()) -> dict[type[Operation], Rule]:
    """Attention in a type of `narrow_weights` rounds its weights to that type."""
    return {
        ttir.ScaledDotProductAttentionOp: partial(_attention, narrow_weights),
        ttir.ScaledDotProductAttentionDecodeOp: partial(_decode, narrow_weights),
        ttir.PrefillAttentionOp: partial(_prefill, narrow_weights),
    }


RULES = rules()
