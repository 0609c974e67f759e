"""Rules for convolution and pooling: a sum, or a maximum, over the places in the window."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from tcomp.dialects import ttir, ttnn
from tcomp.dialects.signatures.window import Convolution, Windowed
from tcomp.dtypes import Array
from tcomp.ir.attributes import plain
from tcomp.reference.rule import Rules, extremes

rules = Rules()


def _images(op: Windowed, x: Array) -> Array:
    return np.transpose(x, op.image_axes()).reshape(op.image())


def _result(op: Windowed, images: Array) -> Array:
    return np.transpose(images, np.argsort(op.image_axes())).reshape(op.spec.shape)


def _taps(
    op: Windowed, images: Array, padding: Any, beyond: Any
) -> Iterator[tuple[int, int, Array]]:
    """For each place (i, j) in the window, what lies under it at each of the window's positions."""
    down, across = op.slides()
    _, rows, columns, _ = op.output_image()
    sides = [(0, 0), (down.before, down.after), (across.before, across.after), (0, 0)]
    canvas = np.pad(images, sides, constant_values=padding)
    if down.ceil_mode:
        canvas = np.pad(
            canvas, [(0, 0), (0, down.stride), (0, across.stride), (0, 0)], constant_values=beyond
        )
    for i, j in np.ndindex(down.kernel, across.kernel):
        under = canvas[:, i * down.dilation :: down.stride, j * across.dilation :: across.stride]
        yield i, j, under[:, :rows, :columns]


@rules.of(ttir.Conv2dOp)
def conv2d(op: Convolution, x: Array, weight: Array, bias: Array | None) -> Array:
    groups, output = plain(op.properties["groups"]), op.output_image()
    pixels, inputs, outputs = np.prod(output[:3]), weight.shape[1], output.channels // groups
    total = np.zeros((groups, pixels, outputs), x.dtype)
    for i, j, under in _taps(op, _images(op, x), 0, 0):
        by_group = under.reshape(pixels, groups, inputs).transpose(1, 0, 2)
        total += (
            by_group @ weight[:, :, i, j].reshape(groups, outputs, inputs).transpose(0, 2, 1).copy()
        )
    images = total.transpose(1, 0, 2).reshape(output)
    return _result(op, images if bias is None else images + bias.ravel())


@rules.of(ttir.MaxPool2dOp)
def max_pool2d(op: Windowed, x: Array) -> Array:
    least = extremes(x)[0]
    return _result(
        op, reduce(np.maximum, (under for _, _, under in _taps(op, _images(op, x), least, least)))
    )


@rules.of(ttir.AvgPool2dOp)
def avg_pool2d(op: ttir.AvgPool2dOp | ttnn.AvgPool2dOp, x: Array) -> Array:
    images, counted = _images(op, x), plain(op.count_include_pad)
    total = sum(under for _, _, under in _taps(op, images, 0, 0))
    count = sum(under for _, _, under in _taps(op, np.ones_like(images), counted, 0))
    return _result(op, np.divide(total, count))
