"""Attention, a block of queries at a time.

The scores stay in cache, and most that a causal mask or a sliding window hides are never computed.
"""

import math

import numpy as np

from tcomp.core.dtypes import Array
from tcomp.runtime.kernels.contraction import for_blas
from tcomp.runtime.kernels.indexing import checked_indices, checked_run
from tcomp.runtime.kernels.kernel import Kernels, blocks
from tcomp.runtime.kernels.reduction import row_sums

kernels = Kernels()

_ROWS = 128
_SCORE_BYTES = 1 << 20


def _attend(
    query: Array, key: Array, value: Array, biases: list[Array], sink: Array | None, blind: float
) -> Array:
    """For scaled queries of Batch x KeyHeads x Group x Rows x Width; biases are as the scores."""
    batch, heads, group, rows, width = query.shape
    stacked = query.reshape(batch, heads, group * rows, width)
    products = for_blas(stacked) @ for_blas(key).swapaxes(2, 3)
    scores = products.reshape(batch, heads, group, rows, -1)
    for bias in biases:
        scores += bias
    top = scores.max(-1, keepdims=True, initial=np.finfo(scores.dtype).min)
    if sink is not None:
        top = np.maximum(top, sink)
    scores -= top
    np.exp(scores, out=scores)
    total = row_sums(scores)
    if sink is not None:
        total += np.exp(sink - top)
    weighted: Array = (products @ for_blas(value)).reshape(query.shape)
    weighted /= np.where(total == 0, 1 + blind, total)
    return weighted


def _scaled(x: Array, width: int, scale: float | None) -> Array:
    return x * (max(width, 1) ** -0.5 if scale is None else scale)


def _in_blocks(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    sink: Array | None,
    scale: float | None,
    back: float = math.inf,
    ahead: float = math.inf,
    blind: float = 0.0,
) -> Array:
    """Query i sees the keys from `i - back` to `i + ahead`. One that sees none gives `blind`."""
    (batch, heads, length, width), (_, key_heads, keys, _) = query.shape, key.shape
    grouped = (batch, key_heads, heads // key_heads, length)
    # Heads lie side by side, as the next layer will want them.
    merged = np.full((batch, length, heads, width), blind if sink is None else 0, query.dtype)
    result = merged.swapaxes(1, 2).reshape(*grouped, width)
    if not result.size:
        return result.reshape(query.shape)
    query = _scaled(query, width, scale).reshape(result.shape)
    if mask is not None:
        mask = np.broadcast_to(mask, (batch, heads, length, keys)).reshape(*grouped, keys)
    sinks = None if sink is None else sink.reshape(key_heads, -1, 1, 1)
    # An infinity or a NaN shows even where it is hidden, as it does in the spelt-out formula.
    skips = min(back, ahead) < math.inf and all(np.isfinite(x).all() for x in (query, key, value))
    for first in range(0, length, _ROWS):
        rows = slice(first, last := min(first + _ROWS, length))
        seen = slice(0, keys)
        if skips:
            seen = slice(int(max(first - back, 0)), int(min(last + ahead, keys)))
        if seen.start >= seen.stop:
            continue
        band = []
        if last - 1 - seen.start > back or seen.stop - 1 - first > ahead:
            behind = np.subtract.outer(np.arange(first, last), np.arange(seen.start, seen.stop))
            band = [np.where((behind > back) | (behind < -ahead), -np.inf, 0).astype(query.dtype)]
        scores = grouped[2] * (last - first) * (seen.stop - seen.start)
        for users, some in blocks(batch, key_heads, _SCORE_BYTES // (scores * query.itemsize)):
            result[users, some, :, rows] = _attend(
                query[users, some, :, rows],
                key[users, some, seen],
                value[users, some, seen],
                band if mask is None else [*band, mask[users, some, :, rows, seen]],
                None if sinks is None else sinks[some],
                blind,
            )
    return merged.swapaxes(1, 2)


def reach(is_causal: bool, window: int | None) -> tuple[float, float]:
    """How far back and how far ahead a query sees."""
    if is_causal:
        return (window or math.inf) - 1, 0
    return (math.inf, math.inf) if window is None else (window // 2, window // 2)


@kernels.add("scaled_dot_product_attention")
def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    sink: Array | None,
    *,
    is_causal: bool,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    blind_is_nan: bool = False,
    scales_terms: bool = False,
) -> Array:
    if scales_terms and sink is not None:
        sink = _scaled(sink, query.shape[3], scale)
    back, ahead = reach(is_causal, sliding_window_size)
    return _in_blocks(
        query, key, value, mask, sink, scale, back, ahead, np.nan if blind_is_nan else 0.0
    )


@kernels.add("scaled_dot_product_attention_decode")
def decode(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    positions: Array,
    sink: Array | None,
    *,
    is_causal: bool,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    scales_terms: bool = False,
) -> Array:
    if scales_terms:
        mask, sink = (x if x is None else _scaled(x, query.shape[3], scale) for x in (mask, sink))
    rows, length = query[0, :, :, None], key.shape[2]
    mask = None if mask is None else mask.swapaxes(1, 2)
    sink = None if sink is None else sink[: query.shape[2], 0]
    if not is_causal:
        seen = _seen(slice(length - 1, length), sliding_window_size)
        mask = None if mask is None else mask[..., seen]
        key, value = key[:, :, seen], value[:, :, seen]
        return _in_blocks(rows, key, value, mask, sink, scale).reshape(query.shape)
    result = np.empty(rows.shape, rows.dtype)
    for last in np.unique(checked_indices(positions, length, "positions of the cache")).tolist():
        seen = _seen(slice(last, last + 1), sliding_window_size)
        alike = np.flatnonzero(positions == last)
        users = slice(alike[0], alike[-1] + 1) if np.ptp(alike) < len(alike) else alike
        keys, values = key[users, :, seen], value[users, :, seen]
        result[users] = _in_blocks(rows[users], keys, values, None, sink, scale)
    return result.reshape(query.shape)


@kernels.add("prefill_attention")
def prefill(
    query: Array,
    key: Array,
    value: Array,
    start: Array,
    *,
    scale: float | None = None,
    sliding_window_size: int | None = None,
) -> Array:
    own = checked_run(start, query.shape[2], key.shape[2])
    seen, (back, _) = _seen(own, sliding_window_size), reach(True, sliding_window_size)
    earlier = own.start - seen.start
    key, value = key[:, :, seen], value[:, :, seen]
    return _in_blocks(query, key, value, None, None, scale, back - earlier, earlier)


def _seen(queries: slice, window: int | None) -> slice:
    """The keys that some of the causal queries at these positions see.

    >>> _seen(slice(10, 12), None), _seen(slice(10, 12), 4)
    (slice(0, 12, None), slice(7, 12, None))
    """
    return slice(max(queries.start + 1 - window, 0) if window else 0, queries.stop)
