"""ATen's convolutions and pools. TTIR's are 2-D, so a 1-D signal is an image of one row."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tcomp.dialects.signatures.base import resized
from tcomp.dialects.signatures.window import Slide
from tcomp.errors import Error
from tcomp.frontend.tensor import Tensor
from tcomp.frontend.torch.rule import Call, Results, Rule, Rules, per_axis
from tcomp.frontend.torch.selection import along, padded
from tcomp.frontend.torch.values import reshape

rules = Rules()

Sizes = int | Sequence[int]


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
        weight = _spread(weight, dilations)
        if transposed:
            x, weight = _as_convolution(x, weight, strides, paddings, extras, groups)
            strides, paddings = [1] * 3, [0] * 3
        return x.conv3d(
            weight, bias, stride=strides, padding=paddings, groups=groups, layout="NCDHW"
        )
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


def _spread(x: Tensor, steps: Sequence[int]) -> Tensor:
    """With zeros between the elements of its last axes, to set them `steps` apart."""
    for axis, step in enumerate(steps, x.ndim - len(steps)):
        if step > 1:
            widths = [(0, step - 1 if i == axis + 1 else 0) for i in range(x.ndim + 1)]
            x = x.unsqueeze(axis + 1).pad(widths).reshape(resized(x.shape, axis, -1))
            x = along(x, axis, slice(1 - step))
    return x


def _as_convolution(
    x: Tensor,
    weight: Tensor,
    strides: Sequence[int],
    paddings: Sequence[int],
    extras: Sequence[int],
    groups: int,
) -> tuple[Tensor, Tensor]:
    """The input and the weight whose plain convolution is the transposed one of these."""
    _, outputs, *kernel = weight.shape
    sides = zip(kernel, paddings, extras, strict=True)
    widths = [(size - 1 - cut, size - 1 - cut + extra) for size, cut, extra in sides]
    swapped = weight.reshape(groups, -1, outputs, *kernel).transpose(1, 2)
    flipped = swapped.reshape(groups * outputs, -1, *kernel).reverse(2, 3, 4)
    return padded(_spread(x, strides), [(0, 0), (0, 0), *widths]), flipped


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
    ) -> list[Tensor]:
        slides = _slides(count, kernel, stride, padding, dilation, ceil_mode)
        largest = _pool(x, slides, Tensor.max_pool2d)
        return [largest, _where_largest(x, slides, largest)] if call.is_used(1) else [largest]

    return rule


def _where_largest(x: Tensor, slides: Sequence[Slide], largest: Tensor) -> Tensor:
    """The position, in its own channel, of each window's first largest element or last NaN."""
    sizes, counts = x.shape[-len(slides) :], largest.shape[-len(slides) :]
    widths = [(0, 0)] * (x.ndim - len(slides)) + [(s.before, s.reach + s.stride) for s in slides]
    x = x.pad(widths)
    positions = np.arange(math.prod(sizes)).reshape(sizes)
    positions = np.pad(positions, widths[-len(slides) :], constant_values=-1)
    found = x._graph.constant(-1)
    for tap in np.ndindex(*(slide.kernel for slide in slides)):
        starts = (i * slide.dilation for i, slide in zip(tap, slides, strict=True))
        key = tuple(
            slice(start, start + count * slide.stride, slide.stride)
            for start, count, slide in zip(starts, counts, slides, strict=True)
        )
        value = x[(..., *key)]
        wins = ((value == largest) & (found < 0) & (positions[key] >= 0)) | (value != value)
        found = wins.where(positions[key], found)
    return found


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
        def average(*arguments: Any, **settings: Any) -> Tensor:
            counted = count_include_pad or divisor is not None
            return Tensor.avg_pool2d(*arguments, count_include_pad=counted, **settings)

        slides = _slides(count, kernel, stride, padding, 1, ceil_mode)
        mean = _pool(x, slides, average)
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


@rules.add("adaptive_max_pool2d adaptive_max_pool3d")
def adaptive_max_pool(call: Call, x: Tensor, sizes: Sequence[int]) -> Results:
    pairs = list(zip(x.shape[-len(sizes) :], sizes, strict=True))
    if not any(size % count for size, count in pairs):
        kernel = [size // count for size, count in pairs]
        return _max_pool(len(sizes))(call, x, kernel)
    if call.is_used(1):
        raise Error("its indices need output sizes that divide the input's")
    for axis, (size, count) in enumerate(pairs, -len(sizes)):
        windows = (slice(i * size // count, -(-(i + 1) * size // count)) for i in range(count))
        x = call.graph.concat([along(x, axis, w).max(axis, keepdims=True) for w in windows], axis)
    return [x]
