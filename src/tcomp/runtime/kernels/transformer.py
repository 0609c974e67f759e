"""The library's fused ops for transformers."""

from typing import Any

import numpy as np

from tcomp.core.dtypes import TILE, Array, TensorSpec
from tcomp.runtime.kernels.attention import attention
from tcomp.runtime.kernels.elementwise import activate
from tcomp.runtime.kernels.indexing import checked_indices, update_cache
from tcomp.runtime.kernels.kernel import Kernels
from tcomp.runtime.kernels.reduction import rms_norm

kernels = Kernels()


def _padded(x: Array, axis: int, size: int) -> Array:
    """With zeros at the end, in a new array."""
    return np.pad(x, [(0, (size - n) * (i == axis)) for i, n in enumerate(x.shape)])


@kernels.add("nlp_concat_heads_decode", exact=True)
def concat_heads_decode(x: Array, *, num_heads: int, result: TensorSpec) -> Array:
    return _padded(x[:, :, :num_heads].reshape(len(x), 1, x.shape[1], -1), 2, result.shape[2])


@kernels.add("nlp_create_qkv_heads_decode", exact=True)
def create_heads_decode(
    x: Array,
    offset: Array | None = None,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    slice_size: int = 0,
    overlap_qk_coregrid: bool = True,
) -> list[Array]:
    users, shared = x[0, 0], num_kv_heads or num_heads
    if offset is not None:
        starts = len(users) - slice_size + 1
        users = users[checked_indices(offset, starts, "starts of a slice").item() :][:slice_size]
    heads = users.reshape(1, len(users), num_heads + 2 * shared, -1)
    return [part.copy() for part in np.split(heads, [num_heads, num_heads + shared], 2)]


@kernels.add("paged_update_cache", exact=True)
def update_unpaged_cache(
    cache: Array, update: Array, index: Array, *, share_cache: bool, out: Array | None = None
) -> Array:
    by_head = update[:, :, : cache.shape[1]].swapaxes(1, 2)
    return update_cache(cache, by_head, index, batch_offset=0, out=out)


@kernels.add("rotary_embedding")
def rotary_embedding(
    x: Array, cos: Array, sin: Array, *, result: TensorSpec, token_index: int | None = None
) -> Array:
    rows = slice(x.shape[2]) if token_index is None else slice(token_index, token_index + 1)
    low, high = np.split(x, 2, 3)
    rotated = x * cos[:, :, rows] + np.concatenate([-high, low], 3) * sin[:, :, rows]
    return _padded(rotated, 2, result.shape[2])


@kernels.add("rotary_embedding_llama")
def rotary_embedding_llama(
    x: Array, cos: Array, sin: Array, matrix: Array, *, is_decode_mode: bool
) -> Any:
    rows = slice(1 if is_decode_mode else x.shape[2])
    rotated = (x.reshape(-1, TILE) @ matrix[0, 0]).reshape(x.shape)
    return x * cos[:, :, rows] + rotated * sin[:, :, rows]


@kernels.add("flash_mla_prefill")
def latent_attention(
    query: Array,
    key: Array,
    value: Array | None,
    mask: Array | None,
    *,
    head_dim_v: int,
    is_causal: bool,
    scale: float | None = None,
) -> Array:
    """Zeros bring all three to one width, and add nothing to a score."""
    scale = query.shape[3] ** -0.5 if scale is None else scale
    mask, width = None if mask is None else mask * scale, max(query.shape[3], head_dim_v)
    query, key, value = (
        _padded(x, 3, width) for x in (query, key, key if value is None else value)
    )
    attended = attention(query, key, value, mask, None, is_causal=is_causal, scale=scale)
    return attended[..., :head_dim_v]


@kernels.add("indexer_score_dsa")
def indexer_score(query: Array, key: Array, weights: Array, *, chunk_start_idx: int) -> Array:
    """A head at a time, since the scores of all would be large."""
    total = np.zeros((len(query), query.shape[2], key.shape[2]), query.dtype)
    for head in range(query.shape[1]):
        total += np.maximum(query[:, head] @ key[:, 0].swapaxes(1, 2), 0) * weights[:, head]
    seen = np.tri(*total.shape[1:], chunk_start_idx, bool)
    return np.where(seen, total, -np.inf)[:, None]


@kernels.add("dit_rms_norm_unary_fused")
def activated_rms_norm(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    residual: Array | None,
    *,
    epsilon: float,
    activation: str | None = None,
) -> Any:
    normalized = rms_norm(x if residual is None else x + residual, weight, bias, epsilon=epsilon)
    return activate(normalized, activation) if activation else normalized
