"""The halves of a norm that stand before and after an all-gather of its sums."""

import numpy as np

from tcomp.core.dtypes import TILE, Array, TensorSpec
from tcomp.runtime.kernels.kernel import Kernels

kernels = Kernels()


@kernels.add("rms_norm_pre_all_gather", "layer_norm_pre_all_gather")
def sums(
    x: Array, residual: Array | None = None, _recip: Array | None = None, *, result: TensorSpec
) -> Array:
    terms = x if residual is None else np.add(x, residual, dtype=np.float64)
    stats = np.zeros(result.shape, x.dtype)
    stats[..., 0] = np.square(terms).sum(-1)
    if result.shape[-1] > TILE:
        stats[..., TILE] = terms.sum(-1)
    return stats


@kernels.add("layer_norm_post_all_gather")
def normalize(
    x: Array,
    stats: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float,
) -> Array:
    """In f64, since the variance is a difference of the two sums."""
    by_chip = stats.reshape(*stats.shape[:-1], -1, 2, TILE)[..., 0].astype(np.float64)
    square, mean = np.split(by_chip.mean(-2) / x.shape[-1], 2, -1)
    y = (x - mean) / np.sqrt(square - mean * mean + epsilon)
    if weight is not None:
        y *= weight.ravel()
    if bias is not None:
        y += bias.ravel()
    normalized: Array = y.astype(x.dtype)
    return normalized
