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
