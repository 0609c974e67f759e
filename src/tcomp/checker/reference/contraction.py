"""Rules for matmuls, and for attention."""

from typing import Any

import numpy as np

from tcomp.checker.reference import scalar
from tcomp.checker.reference.indexing import checked_run
from tcomp.checker.reference.rule import Rules
from tcomp.core.dtypes import Array
from tcomp.dialects import ttir
from tcomp.dialects.ops.attention import Attending, Attention, DecodeAttention, PrefillAttention
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ops.contraction import Activating, Contraction
from tcomp.ir.attributes import plain

rules = Rules()


def activated(op: TensorOp, total: Array) -> Array:
    if isinstance(op, Activating) and op.activation is not None:
        return scalar.evaluate(op.activation.data, total)
    return total


def unactivated(op: Contraction, a: Array, b: Array, bias: Array | None = None) -> Any:
    a, b = (
        np.swapaxes(x, -1, -2) if flip else x
        for x, flip in zip((a, b), op.transposes(), strict=True)
    )
    return np.reshape(np.matmul(a, b) if bias is None else np.matmul(a, b) + bias, op.spec.shape)


@rules.of(ttir.MatmulOp, ttir.LinearOp)
def matmul(op: Contraction, *operands: Any) -> Any:
    return activated(op, unactivated(op, *operands))


@rules.of(ttir.DotGeneralOp)
def dot_general(op: ttir.DotGeneralOp, lhs: Array, rhs: Array) -> Array:
    a, b = op.factors()
    lhs = np.transpose(lhs, a.batch + a.contracted + a.free)
    rhs = np.transpose(rhs, b.batch + b.contracted + b.free)
    summed = range(len(a.contracted))
    result = np.empty(op.spec.shape, lhs.dtype)
    for batch in np.ndindex(a.sizes(a.batch)):
        result[batch] = np.tensordot(lhs[batch], rhs[batch], (summed, summed))
    return result


def attend(
    op: Attending,
    query: Array,
    key: Array,
    value: Array,
    bias: Array,
    sink: Array | None,
    as_terms: bool,
) -> Array:
    """Head by head, with everything as Batch x Heads x Length x Width.

    With `as_terms`, the magnitude of what goes into each element: an error in a score is a relative
    one in its weight.
    """
    result, share = np.empty((*query.shape[:3], value.shape[3])), query.shape[1] // key.shape[1]
    bias = np.broadcast_to(bias, (*query.shape[:3], key.shape[2]))
    blind = np.nan if plain(op.properties.get("blind_is_nan")) else 0
    for b, h in np.ndindex(query.shape[:2]):
        scores = query[b, h] @ key[b, h // share].T * op.factor() + bias[b, h]
        scores = np.pad(
            scores, [(0, 0), (0, 1)], constant_values=-np.inf if sink is None else sink[h]
        )
        top = scores.max(1, keepdims=True)
        powers = np.exp(scores - top)
        weights = np.where(top == -np.inf, blind, powers / powers.sum(1, keepdims=True))
        values = value[b, h // share]
        result[b, h] = weights[:, :-1] @ (np.abs(values) if as_terms else values)
        if as_terms:
            products = np.sqrt(query[b, h] ** 2 @ key[b, h // share].T ** 2) * abs(op.factor())
            widest = np.nan_to_num(products, posinf=0).max(1, keepdims=True, initial=0)
            # A mask as low as f32's lowest absorbs the scores in float64 as well.
            result[b, h] *= 1 + widest + np.where(abs(top) < 2.0**70, abs(top) / 8, 0)
    return result


@rules.of(ttir.ScaledDotProductAttentionOp)
def attention(
    op: Attention,
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    sink: Array | None,
    as_terms: bool = False,
) -> Array:
    behind = np.subtract.outer(np.arange(query.shape[2]), np.arange(key.shape[2]))
    window = plain(op.sliding_window_size) or np.inf
    seen = (behind >= 0) & (behind < window) if plain(op.is_causal) else 2 * abs(behind) <= window
    bias = np.where(seen, 0 if mask is None else mask, -np.inf)
    sinks = None if sink is None else sink.ravel() * op.term_factor()
    return attend(op, query, key, value, bias, sinks, as_terms)


@rules.of(ttir.ScaledDotProductAttentionDecodeOp)
def decode_attention(
    op: DecodeAttention,
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    positions: Array,
    sink: Array | None,
    as_terms: bool = False,
) -> Array:
    queries = query.transpose(1, 2, 0, 3)
    sinks = None if sink is None else sink[:, 0] * op.term_factor()
    if plain(op.is_causal):
        result = np.empty(queries.shape)
        for user, position in enumerate(positions.tolist()):
            own = (x[user, None] for x in (queries, key, value))
            result[user] = _from_position(op, position, *own, sinks=sinks, as_terms=as_terms)[0]
    else:
        bias = np.zeros(()) if mask is None else mask.swapaxes(1, 2) * op.term_factor()
        behind = np.arange(key.shape[2])[::-1]
        bias = np.where(behind < (op.window() or np.inf), bias, -np.inf)
        result = attend(op, queries, key, value, bias, sinks, as_terms)
    return result.transpose(2, 0, 1, 3)


@rules.of(ttir.PrefillAttentionOp)
def prefill_attention(
    op: PrefillAttention,
    query: Array,
    key: Array,
    value: Array,
    start: Array,
    as_terms: bool = False,
) -> Array:
    return _from_position(op, start.item(), query, key, value, sinks=None, as_terms=as_terms)


def _from_position(
    op: Attending,
    start: int,
    query: Array,
    key: Array,
    value: Array,
    *,
    sinks: Array | None,
    as_terms: bool,
) -> Array:
    """Causal attention of queries that stand at `start`, on only the keys that one of them sees."""
    own = checked_run(op, start, query.shape[2], key)
    behind = np.subtract.outer(np.arange(own.start, own.stop), np.arange(own.stop))
    seen = (behind >= 0) & (behind < (op.window() or np.inf))
    (read,) = np.nonzero(seen.any(0))
    bias = np.where(seen[:, read], 0, -np.inf)
    return attend(op, query, key[:, :, read], value[:, :, read], bias, sinks, as_terms)
