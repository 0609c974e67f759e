"""Reductions and normalizations."""

import math
from functools import partial
from typing import Any

import numpy as np

from tcomp.core.dtypes import Array, Shape
from tcomp.runtime.kernels.kernel import Kernel, Kernels, highest, lowest

kernels = Kernels()

SHORT_SUM = 64
"""Up to this many terms, even adding them one by one loses next to nothing in f32."""
SHORT_DOT = 32 * SHORT_SUM
"""The same for BLAS's dot product, which keeps 32 totals or more."""


def row_sums(x: Array, *, squared: bool = False) -> Any:
    """Along the last axis, which is kept. On short rows, BLAS is twice as fast as `sum`."""
    if x.shape[-1] > SHORT_DOT or x.strides[-1] != x.itemsize:
        return _total(np.square(x) if squared else x, (-1,), True)
    other = x if squared else np.ones(x.shape[-1], x.dtype)
    return (x[..., None, :] @ other[..., None])[..., 0]


def _count(x: Array, axes: Shape | None) -> int:
    return x.size if axes is None else math.prod(x.shape[axis] for axis in axes)


def _total(x: Array, axes: Shape | None, keep: bool) -> Any:
    """numpy sums pairwise only along contiguous memory; elsewhere its error grows with n."""
    pairwise = axes is not None and len(axes) == 1 and x.strides[axes[0]] == x.itemsize
    wide = x.dtype.kind == "f" and not pairwise and _count(x, axes) > SHORT_SUM
    return x.sum(axes, np.float64 if wide else x.dtype, keepdims=keep).astype(x.dtype, copy=False)


@kernels.add("sum")
def sum_(x: Array, *, keep_dim: bool, dim_arg: Shape | None = None) -> Any:
    return _total(x, dim_arg, keep_dim)


def _running(x: Array) -> Any:
    """The type for a total that is built one term at a time, and so rounds at each."""
    return np.float64 if x.dtype.kind == "f" else x.dtype


@kernels.add("prod")
def prod(x: Array, *, keep_dim: bool, dim_arg: int | None = None) -> Any:
    return x.prod(dim_arg, _running(x), keepdims=keep_dim)


@kernels.add("cumsum")
def cumsum(x: Array, *, dim: int) -> Array:
    return np.cumsum(x, dim, _running(x))


@kernels.add("cumprod")
def cumprod(x: Array, *, dim: int) -> Array:
    return np.cumprod(x, dim, _running(x))


@kernels.add("cumulative")
def cumulative(x: Array, *, dim: int, reduction: str, reverse: bool) -> Any:
    ordered = np.flip(x, dim) if reverse else x
    if reduction == "logsumexp":
        running = np.logaddexp.accumulate(ordered, dim, np.float64)
    else:
        running = (np.maximum if reduction == "max" else np.minimum).accumulate(ordered, dim)
    return np.flip(running, dim) if reverse else running


def _bitwise(combine: Any, x: Array, *, keep_dim: bool, dim_arg: Shape | None = None) -> Any:
    return combine.reduce(x, dim_arg, keepdims=keep_dim)


kernels.update(
    (f"ttnn.reduce_{combine.__name__}", Kernel(partial(_bitwise, combine), exact=True))
    for combine in (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
)


@kernels.add("mean")
def mean(x: Array, *, keep_dim: bool, dim_arg: Shape | None = None) -> Any:
    return _total(x, dim_arg, keep_dim) / _count(x, dim_arg)


@kernels.add("max", exact=True)
def max_(x: Array, *, keep_dim: bool, dim_arg: Shape | None = None) -> Any:
    return x.max(dim_arg, keepdims=keep_dim, initial=lowest(x.dtype))


@kernels.add("min", exact=True)
def min_(x: Array, *, keep_dim: bool, dim_arg: Shape | None = None) -> Any:
    return x.min(dim_arg, keepdims=keep_dim, initial=highest(x.dtype))


@kernels.add("argmax")
def argmax(x: Array, *, keep_dim: bool, dim: int | None = None) -> Any:
    return np.argmax(x, dim, keepdims=keep_dim)


@kernels.add("softmax")
def softmax(
    x: Array, *, dimension: int, numericStable: bool = False, out: Array | None = None
) -> Any:
    powers = np.subtract(x, x.max(dimension, keepdims=True, initial=-np.inf), out=out)
    np.exp(powers, out=powers)
    powers /= _total(powers, (dimension,), True)
    return powers


@kernels.add("rms_norm")
def rms_norm(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float, out: Array | None = None
) -> Any:
    mean_square = row_sums(x, squared=True) / x.shape[-1]
    return scaled_and_shifted(np.divide(x, np.sqrt(mean_square + epsilon), out=out), weight, bias)


def scaled_and_shifted(y: Array, weight: Array | None, bias: Array | None) -> Array:
    if weight is not None:
        y *= weight
    if bias is not None:
        y += bias
    return y


@kernels.add("layer_norm")
def layer_norm(
    x: Array, weight: Array | None, bias: Array | None, *, epsilon: float, out: Array | None = None
) -> Any:
    centred = np.subtract(x, row_sums(x) / x.shape[-1], out=out)
    return rms_norm(centred, weight, bias, epsilon=epsilon, out=centred)


@kernels.add("group_norm")
def group_norm(
    x: Array,
    mask: Array | None,
    weight: Array | None,
    bias: Array | None,
    *,
    num_groups: int,
    epsilon: float,
) -> Any:
    groups = x.reshape(len(x), _count(x, (1, 2)), num_groups, x.shape[3] // num_groups)
    centred = groups - mean(groups, keep_dim=True, dim_arg=(1, 3))
    centred /= np.sqrt(mean(np.square(centred), keep_dim=True, dim_arg=(1, 3)) + epsilon)
    weight, bias = (v if v is None else v.reshape(-1) for v in (weight, bias))
    return scaled_and_shifted(centred.reshape(x.shape), weight, bias)


@kernels.add("batch_norm_inference")
def batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    weight: Array,
    bias: Array,
    *,
    epsilon: float,
    out: Array | None = None,
) -> Any:
    scale = weight.reshape(-1, 1, 1) / np.sqrt(variance.reshape(-1, 1, 1) + epsilon)
    centred = np.subtract(x, mean.reshape(-1, 1, 1), out=out)
    return scaled_and_shifted(centred, scale, bias.reshape(-1, 1, 1))
