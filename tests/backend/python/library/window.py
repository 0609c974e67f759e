"""Convolution, pooling and resizing in numpy. They take the library's arguments."""

import math
from typing import Any

import numpy as np

from tcomp.backend.python.support.tensors import Array, Ints
from tests.backend.python.library.reduction import lowest


def taps(
    images: Array,
    fill: Any,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool = False,
    overhang: Any = None,
) -> list[Array]:
    """For each place in a window, what all windows hold there. Images are channel last.

    Padding is top, bottom, left, right, and holds `fill`. In ceil mode a last window may hang over
    it, into `overhang`.
    """
    sides = [(0, 0), tuple(padding[:2]), tuple(padding[2:]), (0, 0)]
    padded = np.pad(images, sides, constant_values=np.array(fill, images.dtype))
    if ceil_mode:
        beyond = np.array(fill if overhang is None else overhang, images.dtype)
        extra = [(0, 0), (0, stride[0]), (0, stride[1]), (0, 0)]
        padded = np.pad(padded, extra, constant_values=beyond)
    places = []
    for axis, size, step, gap in zip((1, 2), kernel_size, stride, dilation, strict=True):
        length, (before, after) = images.shape[axis], sides[axis]
        slack = before + length + after - gap * (size - 1) - 1
        count = (slack + (step - 1) * ceil_mode) // step + 1
        count -= ceil_mode and (count - 1) * step >= before + length
        places.append([slice(i * gap, i * gap + count * step, step) for i in range(size)])
    return [padded[:, rows, columns] for rows in places[0] for columns in places[1]]


def flat_images(images: Array) -> Array:
    return images.reshape(1, 1, math.prod(images.shape[:3]), images.shape[3])


def conv2d(
    input_tensor: Array,
    weight_tensor: Array,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    groups: int,
    bias_tensor: Array | None = None,
    **window: Any,
) -> Any:
    images = input_tensor.reshape(batch_size, input_height, input_width, in_channels)
    views, depth, width = taps(images, 0, **window), in_channels // groups, out_channels // groups
    filters = weight_tensor.reshape(groups, width, depth, len(views)).transpose(3, 0, 2, 1)
    pixels = math.prod(views[0].shape[:3])
    total: Any = sum(
        view.reshape(pixels, groups, depth).swapaxes(0, 1) @ np.ascontiguousarray(matrices)
        for view, matrices in zip(views, filters, strict=True)
    )
    result = total.swapaxes(0, 1).reshape(1, 1, pixels, out_channels)
    return result if bias_tensor is None else result + bias_tensor.reshape(-1)


def conv_transpose2d(
    input_tensor: Array,
    weight_tensor: Array,
    batch_size: int,
    input_height: int,
    input_width: int,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    dilation: Ints,
    **same: Any,
) -> Any:
    """As a convolution of the image, dilated by the stride, with the kernel mirrored."""
    channels, width, *kernel = weight_tensor.shape
    images = input_tensor.reshape(batch_size, input_height, input_width, channels)
    reach = [gap * (size - 1) for gap, size in zip(dilation, kernel, strict=True)]
    rows, columns = (
        (images.shape[1 + i] - 1) * stride[i] + 1 + 2 * reach[i] + output_padding[i] for i in (0, 1)
    )
    base = np.zeros((batch_size, rows, columns, channels), images.dtype)
    base[:, reach[0] :: stride[0], reach[1] :: stride[1]][:, :input_height, :input_width] = images
    base = base[:, padding[0] : rows - padding[1], padding[2] : columns - padding[3]]

    by_group = weight_tensor.reshape(same["groups"], channels // same["groups"], width, *kernel)
    mirrored = by_group.swapaxes(1, 2)[..., ::-1, ::-1]
    same.update(zip(("batch_size", "input_height", "input_width"), base.shape, strict=False))
    return conv2d(base, mirrored, stride=(1, 1), padding=(0,) * 4, dilation=dilation, **same)


def max_pool2d(
    x: Array, batch_size: int, input_h: int, input_w: int, channels: int, **window: Any
) -> Any:
    images = x.reshape(batch_size, input_h, input_w, channels)
    return flat_images(np.max(taps(images, lowest(x), **window), axis=0))


def max_pool2d_with_indices(
    x: Array, batch_size: int, input_h: int, input_w: int, channels: int, **window: Any
) -> tuple[Array, Array]:
    """An index is `row * width + column`, of the first of equals."""
    values = np.array(taps(x.reshape(batch_size, input_h, input_w, channels), lowest(x), **window))
    places = np.array(taps(np.arange(input_h * input_w).reshape(1, input_h, -1, 1), -1, **window))
    best = values.max(axis=0)
    first = (((values == best) | (values != values)) & (places >= 0)).argmax(axis=0)
    return flat_images(best), flat_images(np.take_along_axis(places, first[None], 0)[0])


def avg_pool2d(
    x: Array,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    count_include_pad: bool,
    dilation: Ints = (1, 1),
    divisor_override: int | None = None,
    **window: Any,
) -> Any:
    images = x.reshape(batch_size, input_h, input_w, channels)
    ones = np.ones((1, input_h, input_w, 1))
    counts = sum(taps(ones, count_include_pad, dilation=dilation, overhang=0, **window))
    counts = divisor_override or counts
    return flat_images(np.sum(taps(images, 0, dilation=dilation, **window), axis=0) / counts)


def upsample(x: Array, scale_factor: Ints, mode: str) -> Any:
    for axis, scale in enumerate(scale_factor, 1):
        if mode == "nearest":
            x = x.repeat(scale, axis)
            continue
        centres = (np.arange(x.shape[axis] * scale) + 0.5) / scale - 0.5
        below = np.floor(centres).astype(int)
        share = (centres - below).reshape(-1, *[1] * (3 - axis))
        first, second = (x.take(below + i, axis, mode="clip") for i in (0, 1))
        x = first * (1 - share) + second * share
    return x
