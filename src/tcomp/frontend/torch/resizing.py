"""Interpolation and adaptive pools.

Each treats the axes one at a time, and makes an element from a few neighbours, its taps. Only those
are read, so the cost follows the size of the data, and a NaN reaches what it does in eager mode.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch

from tcomp.core.dtypes import Array, DType
from tcomp.core.errors import Error
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.torch import filters
from tcomp.frontend.torch.arrays import to_numpy
from tcomp.frontend.torch.filters import Filter, Resize, Taps
from tcomp.frontend.torch.rule import Call, Results, Rule, Rules
from tcomp.frontend.torch.selection import take
from tcomp.frontend.torch.values import cast, type_of, widened
from tcomp.frontend.torch.window import largest_in

rules = Rules()

_FEW_TAPS = 4
"""Up to this many are read one by one. An axis of their own would be mostly a tile's padding."""


def _nearest(count: int) -> Rule:
    def rule(call: Call, x: Tensor, *settings: Any) -> Tensor:
        for axis in range(-count, 0):
            x = take(x, axis, _nearest_positions(call, axis))
        return x

    return rule


def _nearest_positions(call: Call, axis: int) -> Array:
    """What PyTorch makes of the positions along an axis.

    Its kernels round in different ways, and it picks one by the sizes, the layout and the type.
    """
    like, *settings = call.examples
    real = torch.float64 if call.dtype is DType.F64 else torch.float32
    is_channels_last = like.ndim > 3 and like.movedim(1, -1).is_contiguous()
    shape = [1, like.shape[1] if is_channels_last else 1, *like.shape[2:]]
    probe = torch.arange(shape[axis], dtype=real).view(-1, *[1] * (-axis - 1)).expand(shape)
    probe = probe.movedim(1, -1).contiguous().movedim(-1, 1)
    resized = to_numpy(call.node.target(probe, *settings))
    return np.array(np.moveaxis(resized, axis, -1)[(0,) * (like.ndim - 1)], int)


def _interpolating(count: int, kernel: Filter, antialias: bool = False) -> Rule:
    def rule(call: Call, x: Tensor, sizes: Any, align_corners: bool, *scales: Any) -> Tensor:
        # The `vec` overloads have their factors in one list.
        factors = [
            *(scales[0] if scales and isinstance(scales[0], list) else scales),
            *[None] * count,
        ]
        real = np.float64 if call.dtype in (DType.F64, DType.U8) else np.float32
        resizes = {
            axis: Resize.of(x.shape[axis], call.shape[axis], factor, align_corners, real)
            for axis, factor in zip(range(-count, 0), factors, strict=False)
        }
        taps_of = filters.antialiased if antialias else filters.interpolated
        if antialias or call.dtype is DType.U8:
            resizes = {axis: resize for axis, resize in resizes.items() if resize.old != resize.new}
        taps = {axis: taps_of(kernel, resize) for axis, resize in resizes.items()}
        if call.dtype is DType.U8 and count == 2:
            return _resampled_bytes(x, taps)
        return _resampled(x, taps)

    return rule


def _resampled(x: Tensor, taps: dict[int, Taps]) -> Tensor:
    """The axis that shrinks most goes first, so that nothing between is larger than both ends."""
    if not type_of(x).is_float:
        raise Error(f"PyTorch has no kernel for {type_of(x)} here")
    x = widened(x)
    for axis in sorted(taps, key=lambda axis: len(taps[axis].weights) / x.shape[axis]):
        x = _weighted_sum(x, axis, taps[axis])
    return x


def _resampled_bytes(x: Tensor, taps: dict[int, Taps]) -> Tensor:
    """In fixed point, and rounded to a byte after the rows and again after the columns."""
    x = cast(x, DType.I32)
    for axis in reversed(taps):
        whole, bits = filters.in_fixed_point(taps[axis])
        total = _weighted_sum(x, axis, whole) + 2 ** (bits - 1)
        x = total.maximum(0).logical_right_shift(bits).minimum(255)
    return x


def _weighted_sum(x: Tensor, axis: int, taps: Taps) -> Tensor:
    """`axis` counts from the end."""
    positions = np.where(taps.is_tap, taps.positions, x.shape[axis])
    if not taps.is_tap.all():  # They read a zero, since a weight of 0 would not hide an infinity.
        x = x.pad([(0, int(i == axis)) for i in range(-x.ndim, 0)])

    def terms(key: Any) -> Tensor:
        weights = taps.weights[key][(..., *[None] * (-axis - 1))]
        return take(x, axis, positions[key]) * x._graph.constant(weights, x.dtype)

    if (width := positions.shape[1]) > _FEW_TAPS:
        return terms(...).sum(axis)
    return reduce(Tensor.add, (terms((..., i)) for i in range(width)))


def _axis_pairs(call: Call, x: Tensor, count: int) -> list[tuple[int, int, int]]:
    return [(axis, x.shape[axis], call.shape[axis]) for axis in range(-count, 0)]


@rules.add("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def adaptive_avg_pool(call: Call, x: Tensor, sizes: Sequence[int]) -> Tensor:
    axes = _axis_pairs(call, x, len(sizes))
    if call.dtype.is_float and not any(old % new for _, old, new in axes):
        split = [n for _, old, new in axes for n in (new, old // new)]
        return x.reshape(-1, *split).mean(range(2, len(split) + 1, 2)).reshape(call.shape)
    return _resampled(
        x, {axis: filters.adaptive(old, new) for axis, old, new in axes if old != new}
    )


@rules.add("adaptive_max_pool2d adaptive_max_pool3d")
def adaptive_max_pool(call: Call, x: Tensor, sizes: Sequence[int]) -> Results:
    windows = [
        filters.adaptive(old, new).positions for _, old, new in _axis_pairs(call, x, len(sizes))
    ]
    if call.is_used(1):
        return largest_in(x, windows)
    for axis, positions in enumerate(windows, -len(sizes)):
        x = take(x, axis, positions).max(axis)
    return [x]


for _count in (1, 2, 3):
    for _name in (f"upsample_nearest{_count}d", f"_upsample_nearest_exact{_count}d"):
        rules.add(f"{_name} {_name}.vec")(_nearest(_count))

for _name, _rule in {
    "upsample_linear1d": _interpolating(1, Filter.LINEAR),
    "upsample_bilinear2d": _interpolating(2, Filter.LINEAR),
    "upsample_trilinear3d": _interpolating(3, Filter.LINEAR),
    "upsample_bicubic2d": _interpolating(2, Filter.CUBIC),
    "_upsample_bilinear2d_aa": _interpolating(2, Filter.LINEAR, antialias=True),
    "_upsample_bicubic2d_aa": _interpolating(2, Filter.CUBIC, antialias=True),
}.items():
    rules.add(f"{_name} {_name}.vec")(_rule)
