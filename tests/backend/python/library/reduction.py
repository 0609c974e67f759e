"""Reductions, normalizations and matmuls in numpy. They take the library's arguments."""

import math
from typing import Any

import numpy as np

from tcomp.backend.python.support.tensors import Array, Ints


def lowest(x: Array) -> Any:
    return (
        {"f": -np.inf, "b": False}[x.dtype.kind] if x.dtype.kind in "fb" else np.iinfo(x.dtype).min
    )


def highest(x: Array) -> Any:
    return np.inf if x.dtype.kind == "f" else ~np.array(lowest(x), x.dtype)


def axes(dim: Ints | None) -> tuple[int, ...] | None:
    return None if dim is None else tuple(dim)


def accumulator(x: Array) -> Any:
    return np.float64 if x.dtype.kind == "f" else x.dtype


def reduce_sum(x: Array, dim: Ints | None = None, keepdim: bool = False) -> Any:
    return x.sum(axes(dim), accumulator(x), keepdims=keepdim)


def reduce_prod(x: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    return x.prod(dim, accumulator(x), keepdims=keepdim)


def reduce_mean(x: Array, dim: Ints | None = None, keepdim: bool = False) -> Any:
    count = x.size if dim is None else math.prod(x.shape[axis] for axis in dim)
    return reduce_sum(x, dim, keepdim) / count


def reduce_max(x: Array, dim: Ints | None = None, keepdim: bool = False) -> Any:
    return x.max(axes(dim), keepdims=keepdim, initial=lowest(x))


def reduce_min(x: Array, dim: Ints | None = None, keepdim: bool = False) -> Any:
    return x.min(axes(dim), keepdims=keepdim, initial=highest(x))


def argmax(x: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    return np.argmax(x, dim, keepdims=keepdim)


def cumsum(x: Array, dim: int) -> Any:
    return x.cumsum(dim, accumulator(x))


def cumprod(x: Array, dim: int) -> Any:
    return x.cumprod(dim, accumulator(x))


def softmax(x: Array, dim: int) -> Any:
    powers = np.exp(x - reduce_max(x, [dim], True))
    return powers / reduce_sum(powers, [dim], True)


def rms_norm(x: Array, epsilon: float, weight: Any = 1, bias: Any = 0) -> Any:
    return x / np.sqrt(reduce_mean(np.square(x), [-1], True) + epsilon) * weight + bias


def layer_norm(x: Array, epsilon: float, weight: Any = 1, bias: Any = 0) -> Any:
    return rms_norm(x - reduce_mean(x, [-1], True), epsilon, weight, bias)


def group_norm(x: Array, num_groups: int, epsilon: float, weight: Any = 1, bias: Any = 0) -> Any:
    groups = x.reshape(len(x), x.shape[1] * x.shape[2], num_groups, x.shape[3] // num_groups)
    centred = groups - reduce_mean(groups, [1, 3], True)
    deviation = np.sqrt(reduce_mean(np.square(centred), [1, 3], True) + epsilon)
    return (centred / deviation).reshape(x.shape) * weight + bias


def batch_norm(
    x: Array, running_mean: Array, running_var: Array, weight: Array, bias: Array, eps: float
) -> Any:
    mean, variance, weight, bias = (
        values.reshape(-1, 1, 1) for values in (running_mean, running_var, weight, bias)
    )
    return (x - mean) / np.sqrt(variance + eps) * weight + bias


def matmul(a: Array, b: Array, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    return (a.swapaxes(-1, -2) if transpose_a else a) @ (b.swapaxes(-1, -2) if transpose_b else b)


def linear(a: Array, b: Array, bias: Array | None = None, **transposes: bool) -> Any:
    product = matmul(a, b, **transposes)
    return product if bias is None else product + bias


def attention(
    query: Array,
    key: Array,
    value: Array,
    is_causal: bool,
    scale: float,
    attn_mask: Any = 0,
    attention_sink: Any = -np.inf,
    sliding_window_size: int | None = None,
    blind_is_nan: bool = False,
) -> Any:
    """A sink is one more score, with no value. A query that may see nothing gives zeros or NaN."""
    key, value = (x.repeat(query.shape[1] // x.shape[1], 1) for x in (key, value))
    behind = np.subtract.outer(np.arange(query.shape[2]), np.arange(key.shape[2]))
    hidden = (behind < 0) & is_causal
    if sliding_window_size is not None:
        reach = sliding_window_size - 1 if is_causal else sliding_window_size // 2
        hidden |= np.abs(behind) > reach
    scores = query @ key.swapaxes(2, 3) * scale + attn_mask
    scores = np.where(hidden, scores - np.inf, scores)
    top = np.maximum(reduce_max(scores, [3], True), attention_sink)
    top = np.where(top == -np.inf, 0, top)
    powers = np.exp(scores - top)
    total = reduce_sum(powers, [3], True) + np.exp(attention_sink - top)
    return powers @ value / (total if blind_is_nan else np.maximum(total, 1))


def _causal(positions: Array, key: Array, window: int | None) -> Array:
    behind = positions - np.arange(key.shape[2])
    return np.where((behind >= 0) & (behind < (window or np.inf)), 0, -np.inf)


def prefill_attention(
    query: Array,
    key: Array,
    value: Array,
    pages: Array,
    start: int,
    scale: float,
    sliding_window_size: int | None = None,
) -> Any:
    """On paged caches. Every page table that a script makes gives each user one page."""
    assert not any(size % 32 for size in (start, *query.shape[2:], *key.shape[2:]))
    assert start + query.shape[2] <= key.shape[2]
    assert scale == float(np.float32(scale))
    (own,) = pages.T
    mask = _causal(start + np.arange(query.shape[2])[:, None], key, sliding_window_size)
    return attention(query, key[own], value[own], False, scale, mask)


def attention_decode(
    query: Array,
    key: Array,
    value: Array,
    cur_pos_tensor: Array,
    is_causal: bool,
    scale: float,
    attn_mask: Array | None = None,
    attention_sink: Array | None = None,
    sliding_window_size: int | None = None,
) -> Any:
    assert not any(size % 32 for size in key.shape[2:])
    mask = 0 if attn_mask is None else attn_mask.swapaxes(1, 2)
    if is_causal:
        mask = _causal(cur_pos_tensor.reshape(-1, 1, 1, 1), key, sliding_window_size)
    sink = -np.inf if attention_sink is None else attention_sink[: query.shape[2], :1, None]
    return attention(query[0, :, :, None], key, value, False, scale, mask, sink).reshape(
        query.shape
    )
