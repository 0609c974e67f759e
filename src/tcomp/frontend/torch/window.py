"""ATen's convolutions and pools. TTIR's are 2-D, so a 1-D signal is an image of one row."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tcomp.core.dtypes import Array, DType, ceil_div
from tcomp.dialects.ops.base import resized
from tcomp.dialects.ops.window import Sizes, Slide
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.torch.rule import Call, Results, Rule, Rules, per_axis
from tcomp.frontend.torch.selection import along, padded, take
from tcomp.frontend.torch.values import reshape, widened

rules = Rules()


@rules.add("convolution")
def convolution(
    call: Call,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Tensor:
    x, weight = call.operand(x), call.operand(weight)
    bias = None if bias is None else call.operand(bias)
    count = weight.ndim - 2
    strides, paddings, dilations, extras = (
        per_axis(sizes, count) for sizes in (stride, padding, dilation, output_padding)
    )
    if count == 3:  # TTIR's has no dilation, and no transposed form.
        if transposed:
            x = _as_convolved(x, weight.shape[2:], strides, paddings, dilations, extras)
            weight, strides, paddings = _flipped(weight, groups), [1] * 3, [0] * 3
        conv3d = partial(Tensor.conv3d, weight=weight, bias=bias, groups=groups, layout="NCDHW")
        if max(dilations) == 1:
            return conv3d(x, stride=strides, padding=paddings)
        x = padded(x, [(0, 0), (0, 0), *((width, width) for width in paddings)])
        ends = zip(call.shape[2:], strides, strict=True)
        return _dilated(conv3d, x, dilations)[..., *(slice(0, (n - 1) * s + 1, s) for n, s in ends)]
    if count == 1:
        x, weight = x.unsqueeze(2), weight.unsqueeze(2)
        strides, dilations = [1, *strides], [1, *dilations]
        paddings, extras = [0, *paddings], [0, *extras]
    method = partial(x.conv_transpose2d, output_padding=extras) if transposed else x.conv2d
    image = method(
        weight,
        bias,
        stride=strides,
        padding=paddings,
        dilation=dilations,
        groups=groups,
        layout="NCHW",
    )
    return reshape(image, call.shape)


def _base_dilated(x: Tensor, steps: Sequence[int]) -> Tensor:
    """With zeros between the elements of its last axes, to set them `steps` apart."""
    for axis, step in enumerate(steps, x.ndim - len(steps)):
        if step > 1:
            widths = [(0, step - 1 if i == axis + 1 else 0) for i in range(x.ndim + 1)]
            x = x.unsqueeze(axis + 1).pad(widths).reshape(resized(x.shape, axis, -1))
            x = along(x, axis, slice(1 - step))
    return x


def _dilated(conv3d: Callable[[Tensor], Tensor], x: Tensor, dilations: Sequence[int]) -> Tensor:
    """Each grid of elements that lie a dilation apart is convolved as an image of its own.

    Zeros between the weights would do too, but would make a NaN of every infinity that they pass.
    """
    batch, channels, *sizes = x.shape
    pairs = list(zip(sizes, dilations, strict=True))
    x = padded(x, [(0, 0), (0, 0), *((0, -size % step) for size, step in pairs)])
    x = x.reshape(
        batch, channels, *(n for size, step in pairs for n in (ceil_div(size, step), step))
    )
    grids = conv3d(x.permute(0, 3, 5, 7, 1, 2, 4, 6).reshape(-1, channels, *x.shape[2::2]))
    woven = grids.reshape(batch, *dilations, *grids.shape[1:]).permute(0, 4, 5, 1, 6, 2, 7, 3)
    return woven.reshape(batch, grids.shape[1], *np.multiply(grids.shape[2:], dilations))


def _as_convolved(
    x: Tensor,
    kernel: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
    extras: Sequence[int],
) -> Tensor:
    """The input whose plain convolution by the `_flipped` weight is the transposed one."""
    sides = zip(kernel, dilations, paddings, extras, strict=True)
    widths = [((k - 1) * d - cut, (k - 1) * d - cut + extra) for k, d, cut, extra in sides]
    return padded(_base_dilated(x, strides), [(0, 0), (0, 0), *widths])


def _flipped(weight: Tensor, groups: int) -> Tensor:
    _, outputs, *kernel = weight.shape
    swapped = weight.reshape(groups, -1, outputs, *kernel).transpose(1, 2)
    return swapped.reshape(groups * outputs, -1, *kernel).reverse(2, 3, 4)


def _slides(
    count: int, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> list[Slide]:
    sizes = (per_axis(v, count) for v in (kernel, stride or kernel, dilation, padding, padding))
    return [Slide(k, s, d, b, a, ceil_mode) for k, s, d, b, a in zip(*sizes, strict=True)]


def _pool(x: Tensor, slides: Sequence[Slide], method: Callable[..., Tensor]) -> Tensor:
    """Over the last axes. A window of three is pooled in its planes, and then across them."""
    if len(slides) == 3:
        planes = _pool(x, slides[1:], method)
        *batch, depth, height, width = planes.shape
        columns = planes.reshape(*batch, depth, height * width)
        pooled = _pool(columns, [slides[0], Slide(1, 1, 1, 0, 0)], method)
        return pooled.reshape(*batch, -1, height, width)
    slides = list(map(_within, slides, x.shape[-2:]))
    images = x if x.ndim == 4 else x.reshape(1, -1, *x.shape[-2:])
    settings = {
        "stride": [slide.stride for slide in slides],
        "padding": [slide.before for slide in slides],
        "ceil_mode": slides[0].ceil_mode,
    }
    if any(slide.dilation > 1 for slide in slides):
        settings["dilation"] = [slide.dilation for slide in slides]
    pooled = method(images, [slide.kernel for slide in slides], layout="NCHW", **settings)
    return reshape(pooled, (*x.shape[:-2], *pooled.shape[-2:]))


def _within(slide: Slide, size: int) -> Slide:
    """In ceil mode PyTorch lets a lone window be larger than the image. Cut it to size."""
    if slide.reach <= (room := slide.before + size + slide.after):
        return slide
    return replace(slide, kernel=(room - 1) // slide.dilation + 1, stride=room)


def _max_pool(count: int) -> Rule:
    def rule(
        call: Call,
        x: Tensor,
        kernel: Sizes,
        stride: Sizes = (),
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
    ) -> Results:
        slides = _slides(count, kernel, stride, padding, dilation, ceil_mode)
        if not call.is_used(1):
            return [_pool(x, slides, Tensor.max_pool2d)]
        return largest_in(x, list(map(_taps, slides, x.shape[-count:], call.shape[-count:])))

    return rule


def _taps(slide: Slide, size: int, count: int) -> Array:
    """The positions in each of `count` windows. The nearest of them stands in for padding."""
    starts = np.arange(count)[:, None] * slide.stride - slide.before
    first, last = -(starts // slide.dilation), (size - 1 - starts) // slide.dilation
    return np.asarray(starts + np.arange(slide.kernel).clip(first, last) * slide.dilation)


def largest_in(x: Tensor, windows: Sequence[Array]) -> Results:
    """Each window's first largest element or last NaN, and where that is in its channel.

    `windows` has, for each of the last axes, a row of positions for each window.
    """
    count, sizes = len(windows), x.shape[-len(windows) :]
    places = np.zeros((1,) * 2 * count, int)
    for axis, (size, positions) in enumerate(zip(sizes, windows, strict=True)):
        others = [i for i in range(2 * count) if i % count != axis]
        places = places * size + np.expand_dims(positions, others)
    places = places.reshape(*places.shape[:count], -1)
    values = take(x.reshape(*x.shape[:-count], -1), -1, places)
    largest, indices = values.max(-1, keepdims=True), x._graph.constant(places, DType.I32)
    first = (values == largest).where(indices, math.prod(sizes)).min(-1)
    last_nan = (values != values).where(indices, -1).max(-1)
    return [largest.squeeze(-1), (last_nan < 0).where(first, last_nan)]


def _avg_pool(count: int) -> Rule:
    def rule(
        call: Call,
        x: Tensor,
        kernel: Sizes,
        stride: Sizes = (),
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor: int | None = None,
    ) -> Tensor:
        def average(image: Tensor, *arguments: Any, **settings: Any) -> Tensor:
            counted = count_include_pad or divisor is not None
            return image.avg_pool2d(*arguments, count_include_pad=counted, **settings)

        slides = _slides(count, kernel, stride, padding, 1, ceil_mode)
        is_composed = call.dtype.is_float and (count == 3 or divisor is not None)
        mean = _pool(widened(x) if is_composed else x, slides, average)
        if divisor is None:
            return mean
        counted = np.array(1)
        for size, slide in zip(x.shape[-count:], slides, strict=True):
            starts = np.arange(slide.positions(size)) * slide.stride
            room = slide.before + size + slide.after - starts
            counted = np.multiply.outer(counted, np.minimum(room, slide.kernel))
        return mean * call.graph.constant(counted / divisor, mean.dtype)

    return rule


for _count in (2, 3):
    rules.add(f"max_pool{_count}d_with_indices")(_max_pool(_count))
    rules.add(f"avg_pool{_count}d")(_avg_pool(_count))
