"""Attention, as two matmuls and a softmax. The scores and weights are f32, so it rounds once."""

import math
from collections.abc import Callable

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation, SSAValue

from tcomp.dialects import linalg, ttir
from tcomp.dialects.linalg import Scalars
from tcomp.dialects.ops.attention import Attending, Attention, DecodeAttention
from tcomp.dialects.ops.base import shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.transforms.common.reshaping import cast, permuted, reshaped, sliced, widened
from tcomp.transforms.linalg.building import Formula
from tcomp.transforms.ttir.convert_to_linalg.elementwise import add, extremum, multiply, pointwise
from tcomp.transforms.ttir.convert_to_linalg.reduction import reduced

_QUERIES, _KEYS = 3, 4
"""Among the loops of the scores: batch, key heads, the query heads of each, queries, keys."""

Masking = Callable[[SSAValue], SSAValue]
"""From the scores, the same with minus infinity added where a query may not see a key."""


def _grouped(emit: Emitter, x: SSAValue, groups: int) -> SSAValue:
    """With the heads split into those that share a key."""
    batch, heads, *rest = shape_of(x)
    split = (1, 1) if heads == 1 else (groups, heads // groups)
    return widened(emit, reshaped(emit, x, (batch, *split, *rest)))


def _each(emit: Emitter, formula: Formula, first: SSAValue, *others: SSAValue) -> SSAValue:
    return pointwise(emit, (first, *others), shape_of(first), linalg.element_of(first), formula)


def _hidden(s: Scalars, score: SSAValue, seen: SSAValue) -> SSAValue:
    zero, never = (s.constant(number, score.type) for number in (0, -math.inf))
    return add(s, score, s("arith.select", seen, zero, never))


def _weights(op: Attending, emit: Emitter, scores: SSAValue, sink: SSAValue | None) -> SSAValue:
    def power(s: Scalars, score: SSAValue, top: SSAValue) -> SSAValue:
        return s("math.exp", s("arith.subf", score, top))

    def share(s: Scalars, x: SSAValue, total: SSAValue, top: SSAValue) -> SSAValue:
        blind = s.trace(lambda top: top == -math.inf, top)
        instead = s.constant(math.nan if plain(op.properties.get("blind_is_nan")) else 0, x.type)
        return s("arith.select", blind, instead, s("arith.divf", x, total))

    top = reduced(emit, scores, [_KEYS], True, -math.inf, extremum("max"))
    if sink is not None:
        top = _each(emit, extremum("max"), top, sink)
    powers = _each(emit, power, scores, top)
    total = reduced(emit, powers, [_KEYS], True, 0, add)
    if sink is not None:
        total = _each(emit, lambda s, x, *sunk: add(s, x, power(s, *sunk)), total, sink, top)
    return _each(emit, share, powers, total, top)


def _attend(
    op: Attending,
    emit: Emitter,
    query: SSAValue,
    mask: SSAValue | None,
    sink: SSAValue | None,
    masking: Masking | None,
) -> SSAValue:
    """With everything as Batch x Heads x Length x Width."""
    shape, groups = shape_of(query), shape_of(op.operands[1])[1]
    query, key, value = (_grouped(emit, x, groups) for x in (query, *op.operands[1:3]))
    scores = emit(ttir.MatmulOp(query, key, transpose_b=True))
    scores = _each(emit, lambda s, x: multiply(s, x, s.constant(op.factor(), x.type)), scores)
    if mask is not None:
        scores = _each(emit, add, scores, _grouped(emit, mask, groups))
    if masking is not None:
        scores = masking(scores)
    weights = _weights(op, emit, scores, None if sink is None else _grouped(emit, sink, groups))
    return reshaped(emit, cast(emit, emit(ttir.MatmulOp(weights, value)), op.spec.dtype), shape)


def _attention(op: Attention, emit: Emitter) -> SSAValue:
    is_causal, window = plain(op.is_causal), plain(op.sliding_window_size)
    reach = window or shape_of(op.key)[2]
    nearest, farthest = (0, reach - 1) if is_causal else (-(reach // 2), reach // 2)

    def within_reach(s: Scalars, score: SSAValue) -> SSAValue:
        behind = s("arith.subi", *(s.add(linalg.IndexOp(loop)) for loop in (_QUERIES, _KEYS)))
        return _hidden(s, score, s.trace(lambda n: (n >= nearest) & (n <= farthest), behind))

    masking = (lambda scores: _each(emit, within_reach, scores)) if is_causal or window else None
    return _attend(op, emit, op.query, op.attention_mask, op.attention_sink, masking)


def _decode(op: DecodeAttention, emit: Emitter) -> SSAValue:
    _, users, heads, _ = op.spec.shape

    def up_to(s: Scalars, score: SSAValue, position: SSAValue) -> SSAValue:
        key, last = s.add(linalg.IndexOp(_KEYS)), s.cast(position, IndexType())
        return _hidden(s, score, s.trace(lambda key, last: key <= last, key, last))

    def causal(scores: SSAValue) -> SSAValue:
        return _each(emit, up_to, scores, reshaped(emit, op.cur_pos_tensor, (users, 1, 1, 1, 1)))

    mask, sink = op.attention_mask, op.attention_sink
    if mask is not None:
        mask = permuted(emit, mask, (0, 2, 1, 3))
    if sink is not None:
        column = sliced(emit, sliced(emit, sink, 0, range(heads)), 1, range(1))
        sink = reshaped(emit, column, (1, heads, 1, 1))
    query = permuted(emit, op.query, (1, 2, 0, 3))
    result = _attend(op, emit, query, mask, sink, causal if plain(op.is_causal) else None)
    return permuted(emit, result, (2, 0, 1, 3))


RULES: dict[type[Operation], Rule] = {
    ttir.ScaledDotProductAttentionOp: _attention,
    ttir.ScaledDotProductAttentionDecodeOp: _decode,
}
