"""Rules for the library's fused ops for transformers."""

from typing import Any

import numpy as np

from tcomp.checker.reference.contraction import activated, attend
from tcomp.checker.reference.rule import Rules
from tcomp.core.dtypes import TILE, Array
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ttnn import transformer
from tcomp.ir.attributes import plain

rules = Rules()


def _as_declared(op: TensorOp, x: Array) -> Array:
    result = np.zeros(op.spec.shape, x.dtype)
    result[:, :, : x.shape[2]] = x
    return result


@rules.of(transformer.NLPConcatHeadsDecodeOp)
def concat_heads_decode(op: transformer.NLPConcatHeadsDecodeOp, x: Array) -> Array:
    heads = [x[:, None, :, head] for head in range(plain(op.num_heads))]
    return _as_declared(op, np.concatenate(heads, -1))


@rules.of(transformer.RotaryEmbeddingOp, transformer.RotaryEmbeddingLlamaOp)
def rotary_embedding(
    op: transformer.Rotary,
    x: Array,
    cos: Array,
    sin: Array,
    matrix: Array | None = None,
    as_terms: bool = False,
) -> Array:
    """With `as_terms`, the operands are squares, and nothing may cancel."""
    width, rows = x.shape[-1], np.array(op.cache_rows())
    if matrix is None:
        signs = np.where((np.arange(width) < width // 2) & (not as_terms), -1, 1)
        rotated = np.roll(x, width // 2, -1) * signs
    else:
        rotated = np.concatenate([run @ matrix for run in np.split(x, width // TILE, -1)], -1)
    return _as_declared(op, x * cos[:, :, rows] + rotated * sin[:, :, rows])


@rules.of(transformer.FlashMlaPrefillOp)
def latent_attention(
    op: transformer.FlashMlaPrefillOp,
    query: Array,
    key: Array,
    value: Array | None,
    mask: Array | None,
    as_terms: bool = False,
) -> Array:
    bias = np.zeros(()) if mask is None else mask * op.factor()
    if plain(op.is_causal):
        bias = np.where(np.tri(query.shape[2]), 0, -np.inf)
    values = key[..., : plain(op.head_dim_v)] if value is None else value
    return attend(op, query, key, values, bias, None, as_terms)


@rules.of(transformer.IndexerScoreOp)
def indexer_score(
    op: transformer.IndexerScoreOp, query: Array, key: Array, weights: Array, as_terms: bool = False
) -> Array:
    """With `as_terms`, the operands are squares."""
    scores = np.sum(np.clip(query @ key.mT, 0, None) * weights, 1, keepdims=True)
    places, keys = np.indices(scores.shape[2:], sparse=True)
    return np.where(keys > places + plain(op.chunk_start_idx), 0 if as_terms else -np.inf, scores)


@rules.of(transformer.DitRMSNormUnaryFusedOp)
def activated_rms_norm(
    op: transformer.DitRMSNormUnaryFusedOp,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    residual: Array | None,
    as_terms: bool = False,
) -> Any:
    x = x + (0 if residual is None else residual)
    y = x / np.sqrt(np.mean(x**2, -1, keepdims=True) + plain(op.epsilon))
    scaled, shift = y * (1 if weight is None else weight), 0 if bias is None else bias
    return np.abs(scaled) + np.abs(shift) if as_terms else activated(op, scaled + shift)
