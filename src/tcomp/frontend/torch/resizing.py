"""Interpolation and adaptive averages.

Each of these treats the axes one at a time, and is linear. So PyTorch's own kernel, run at import
on a probe, tells exactly which elements go into each result, whatever the op's settings.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tcomp.dtypes import Array
from tcomp.frontend.tensor import Tensor
from tcomp.frontend.torch.arrays import to_numpy, torch_dtype
from tcomp.frontend.torch.rule import Call, Results, Rule, Rules
from tcomp.frontend.torch.selection import take
from tcomp.frontend.torch.values import type_of, widened

rules = Rules()


def _response(call: Call, count: int, axis: int, probe: torch.Tensor) -> Array:
    """What the op makes of each row of `probe`, laid along one of its `count` axes."""
    _, sizes, *settings = call.node.args
    # The other axes get two elements, as the antialiasing kernels mistake the layout with one.
    axes = range(-count, 0)
    probe = probe.reshape(1, len(probe), *(-1 if i == axis else 1 for i in axes))
    probe = probe.expand(1, -1, *(-1 if i == axis else 2 for i in axes)).contiguous()
    if sizes is None:
        settings[-1] = [settings[-1][i] if i == axis else 1.0 for i in axes]
    else:
        sizes = [call.shape[i] if i == axis else 2 for i in axes]
    result = call.node.target(probe, sizes, *settings)
    return to_numpy(result[(0, slice(None), *(slice(None) if i == axis else 0 for i in axes))])


def _nearest(count: int) -> Rule:
    def rule(call: Call, x: Tensor, *settings: Any) -> Tensor:
        for axis in range(-count, 0):
            positions = torch.arange(x.shape[axis], dtype=torch.float32)[None]
            x = take(x, axis, _response(call, count, axis, positions)[0].astype(int))
        return x

    return rule


def _weighted(count: int) -> Rule:
    def rule(call: Call, x: Tensor, *settings: Any) -> Tensor:
        x = widened(x)
        for axis in range(-count, 0):
            identity = torch.eye(x.shape[axis], dtype=torch_dtype(type_of(x)))
            weights = _response(call, count, axis, identity)
            if not np.array_equal(weights, identity.numpy()):
                x = (x.transpose(axis, -1) @ weights).transpose(axis, -1)
        return x

    return rule


def _adaptive_average(count: int) -> Rule:
    def rule(call: Call, x: Tensor, sizes: Sequence[int]) -> Results:
        pairs = list(zip(x.shape[-count:], call.shape[-count:], strict=True))
        if any(size % parts for size, parts in pairs):
            return _weighted(count)(call, x)
        split = [n for size, parts in pairs for n in (parts, size // parts)]
        return x.reshape(-1, *split).mean(range(2, 2 * count + 1, 2)).reshape(call.shape)

    return rule


for _names, _rule in {
    "upsample_nearest1d _upsample_nearest_exact1d": _nearest(1),
    "upsample_nearest2d _upsample_nearest_exact2d": _nearest(2),
    "upsample_nearest3d _upsample_nearest_exact3d": _nearest(3),
    "upsample_linear1d": _weighted(1),
    "upsample_bilinear2d _upsample_bilinear2d_aa": _weighted(2),
    "upsample_bicubic2d _upsample_bicubic2d_aa": _weighted(2),
    "upsample_trilinear3d": _weighted(3),
}.items():
    for _name in _names.split():
        rules.add(f"{_name} {_name}.vec")(_rule)
rules.add("_adaptive_avg_pool2d")(_adaptive_average(2))
rules.add("_adaptive_avg_pool3d")(_adaptive_average(3))
