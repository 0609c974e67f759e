"""Convolution and pooling. Windows are a view of the padded image, so no patch is ever copied."""

import math
from typing import Any

import numpy as np

from tcomp.core.dtypes import Shape
from tcomp.runtime.kernels.kernel import lowest
from tcomp.runtime.kernels.window import Window, pooling
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.lowering.contraction import by_rows, contract
from tcomp.runtime.native.lowering.elementwise import activated
from tcomp.runtime.native.lowering.movement import padded
from tcomp.runtime.native.lowering.reduction import reduced
from tcomp.runtime.native.lowering.rule import Rules, Site, require, require_f32
from tcomp.runtime.native.views import View
from tcomp.scalar import primitives as m
from tcomp.targets.ttnn.window import conv_sides

rules = Rules()


def _patches(site: Site, images: Expression, window: Window, fill: float) -> View:
    """Batch x Rows x Columns x Channels x WindowRows x WindowColumns."""
    require(min(*window.padding[0], *window.padding[1]) >= 0)
    counts, after = window.extent(*images.shape[1:3])
    before = [side[0] for side in window.padding]
    if any((*before, *after)):
        filling = Expression.full((), fill, images.dtype)
        view = padded(site, images, (0, *before, 0), (0, *after, 0), filling)
    else:
        view = by_rows(site, images)
    for axis, slide in enumerate(
        zip(counts, window.stride, window.size, window.dilation, strict=True), 1
    ):
        view = view.windows(axis, *slide)
    return view


@rules.add("ttnn.conv2d")
def conv2d(
    site: Site,
    x: Expression,
    weight: Expression,
    bias: Expression | None,
    *,
    batch_size: int,
    input_height: int,
    input_width: int,
    in_channels: int,
    out_channels: int,
    kernel_size: Shape,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
    activation: str | None = None,
) -> Expression:
    require_f32(x, weight, bias)
    activated(x, activation)  # It may refuse.
    if weight.shape != (out_channels, in_channels // groups, *kernel_size):
        weight = _unprepared(site, weight, (*kernel_size, in_channels // groups, out_channels))
    schedule, window = site.schedule, Window(kernel_size, stride, dilation, conv_sides(padding))
    images = schedule.reshaped(x, (batch_size, input_height, input_width, in_channels))
    patches = Expression.of(_patches(site, images, window, 0))
    pixels, inputs, outputs = patches.shape[:3], in_channels // groups, out_channels // groups
    patches = schedule.reshaped(patches, (*pixels, groups, inputs, *kernel_size))
    filters = schedule.reshaped(weight, (groups, outputs, inputs, *kernel_size))
    if inputs == 1 < groups:  # Depthwise: vectors lie along the channels.
        taps = schedule.arranged(filters, (2, 3, 4, 0, 1))
        taps = schedule.reshaped(taps, (groups, outputs, *kernel_size))
        shape = (*pixels, *taps.shape)
        total = reduced(site, patches.broadcast(shape).folded(m.add, taps.broadcast(shape)), (5, 6))
    else:
        left = schedule.stored(patches.permuted((0, 1, 2, 3, 5, 6, 4)))
        total = contract(site, left, filters.permuted((0, 3, 4, 2, 1)), depth_axes=3)
    total = schedule.reshaped(total, site.result.shape)
    if bias is not None:
        line = schedule.reshaped(bias, (math.prod(bias.shape),)).sliced([slice(out_channels)])
        total += schedule.broadcast(line, total.shape)
    return activated(total, activation)


def _unprepared(site: Site, prepared: Expression, taps: Shape) -> Expression:
    matrix = site.schedule.reshaped(prepared, prepared.shape[-2:])
    used = matrix.sliced([slice(math.prod(taps[:-1])), slice(taps[-1])])
    return site.schedule.reshaped(used, taps).permuted((3, 2, 0, 1))


def _pooled(site: Site, x: Expression, fill: float, attributes: Any) -> tuple[Expression, Window]:
    blank, window = pooling(np.broadcast_to(False, x.shape), **attributes)
    images = site.schedule.reshaped(x, blank.shape)
    return Expression.of(_patches(site, images, window, fill)), window


@rules.add("ttnn.max_pool2d")
def max_pool2d(site: Site, x: Expression, **attributes: Any) -> Expression:
    patches, _ = _pooled(site, x, lowest(x.dtype.numpy), attributes)
    largest = reduced(site, patches.folded(m.maximum), (4, 5))
    return site.schedule.reshaped(largest, site.result.shape)


@rules.add("ttnn.avg_pool2d")
def avg_pool2d(
    site: Site,
    x: Expression,
    *,
    count_include_pad: bool,
    divisor_override: int = 0,
    **attributes: Any,
) -> Expression:
    require_f32(x)
    patches, window = _pooled(site, x, 0, attributes)
    counts = window.counts(attributes["input_height"], attributes["input_width"], count_include_pad)
    total = reduced(site, patches.folded(m.add), (4, 5))
    means = total / (divisor_override or Expression.of(View.of(counts[..., None, None])))
    return site.schedule.reshaped(means, site.result.shape)
