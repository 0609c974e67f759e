"""Kernels that create and rearrange tensors. Where they can, they return a view."""

from typing import Any

import numpy as np

from tcomp.core.dtypes import Array, Shape, TensorSpec
from tcomp.runtime.kernels.kernel import Kernels, stored_as

kernels = Kernels()


@kernels.add("constant", exact=True)
def constant(*, value: Array, result: TensorSpec) -> Array:
    stored = value[(0,) * value.ndim] if value.size and not any(value.strides) else value
    # A weight mapped from a safetensors file can be misaligned, and BLAS would copy it in each run.
    aligned = np.require(stored_as(stored, result.dtype), requirements="A")
    return np.broadcast_to(aligned, result.shape)


@kernels.add("full", exact=True)
def full(*, shape: Shape, fill_value: float, result: TensorSpec) -> Array:
    return np.broadcast_to(stored_as(fill_value, result.dtype), shape)


@kernels.add("arange", exact=True)
def arange(*, start: int, end: int, step: int, result: TensorSpec) -> Array:
    line = stored_as(start + step * np.arange(result.shape[-1]), result.dtype)
    return np.broadcast_to(line, result.shape)


@kernels.add("rand", exact=True)
def rand(*, size: Shape, low: float, high: float, seed: int, result: TensorSpec) -> Array:
    values = stored_as(np.random.default_rng(seed).uniform(low, high, size), result.dtype)
    return np.where(values < high, values, stored_as(low, result.dtype))


@kernels.add("to_device", "from_device", "to_layout", "to_memory_config", exact=True, view=True)
def transfer(x: Array) -> Array:
    """The audit has followed the tensor; its logical values stay as they are."""
    return x


@kernels.add("assign", exact=True)
def assign(x: Array) -> Array:
    return x.copy()


@kernels.add("reshape", exact=True, view=True)
def reshape(x: Array, *, shape: Shape, result: TensorSpec) -> Array:
    return x.reshape(result.shape)


@kernels.add("permute", exact=True, view=True)
def permute(x: Array, *, permutation: Shape, pad_value: float = 0.0) -> Array:
    return x.transpose(permutation)


@kernels.add("concatenate_heads", "nlp_concat_heads", exact=True, view=True)
def concatenate_heads(x: Array, *, result: TensorSpec) -> Array:
    return x.transpose(0, 2, 1, 3).reshape(result.shape)


@kernels.add("split_query_key_value_and_split_heads", exact=True)
def split_heads(
    x: Array,
    keys_and_values: Array | None = None,
    *,
    num_heads: int,
    transpose_key: bool,
    num_kv_heads: int | None = None,
) -> list[Array]:
    shared = num_kv_heads or num_heads
    if keys_and_values is None:
        x, keys_and_values = np.split(x, [x.shape[2] // (num_heads + 2 * shared) * num_heads], 2)
    parts = zip((x, *np.split(keys_and_values, 2, 2)), (num_heads, shared, shared), strict=True)
    query, key, value = (y.reshape(*y.shape[:2], n, -1).swapaxes(1, 2) for y, n in parts)
    return [y.copy() for y in (query, key.swapaxes(2, 3) if transpose_key else key, value)]


@kernels.add("repeat", exact=True, view=True)
def repeat(x: Array, *, repeat_dims: Shape, result: TensorSpec) -> Array:
    if all(1 in pair for pair in zip(x.shape, repeat_dims, strict=True)):
        return np.broadcast_to(x, result.shape)
    return np.tile(x, repeat_dims)


@kernels.add("repeat_interleave", exact=True)
def repeat_interleave(x: Array, *, repeats: int, dim: int) -> Array:
    return np.repeat(x, repeats, dim)


@kernels.add("concat", exact=True)
def concat(*parts: Array, dim: int) -> Array:
    return np.concatenate(parts, dim)


@kernels.add("slice_static", exact=True, view=True)
def slice_static(x: Array, *, begins: Shape, ends: Shape, step: Shape) -> Any:
    return x[tuple(map(slice, begins, ends, step))]


@kernels.add("pad", exact=True)
def pad(
    x: Array, *, padding: Shape, value: float, use_multicore: bool, result: TensorSpec
) -> Array:
    # Laid out like `x`: a permuted image stays as cheap to permute back.
    padded = np.full_like(x, stored_as(value, result.dtype), shape=result.shape)
    padded[tuple(slice(at, at + size) for at, size in zip(padding[::2], x.shape, strict=True))] = x
    return padded
