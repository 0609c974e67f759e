"""Rules for convolution and pooling: a sum, or a maximum, over the places in the window."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from tcomp.checker.reference.contraction import activated
from tcomp.checker.reference.prepared import adjoint, filters_in
from tcomp.checker.reference.rule import Rule, Rules, extremes
from tcomp.core.dtypes import Array, Shape
from tcomp.dialects import ttir
from tcomp.dialects.ops.convolution import (
    Convolution,
    Convolving,
    LibraryConvolution,
    TransposedConvolution,
)
from tcomp.dialects.ops.pooling import Averaging, Upsample
from tcomp.dialects.ops.window import Slide, Sliding, Windowed
from tcomp.dialects.ttnn.convolution import Conv3dOp
from tcomp.ir.attributes import plain

rules = Rules()


def _images(op: Sliding, x: Array) -> Array:
    return np.transpose(x, op.image_axes()).reshape(op.image())


def _result(op: Sliding, images: Array) -> Array:
    return np.transpose(images, np.argsort(op.image_axes())).reshape(op.infer_shape())


def _under(canvas: Array, slides: Sequence[Slide], tap: Shape, counts: Sequence[int]) -> Array:
    """What lies under one place in the window, at each of the window's positions.

    >>> _under(np.arange(9)[None], [Slide(2, 3, 2, 0, 0)], (1,), [2])  # Stride 3, dilation 2.
    array([[2, 5]])
    """
    starts = (slice(i * s.dilation, None, s.stride) for i, s in zip(tap, slides, strict=True))
    return canvas[:, *starts][:, *map(slice, counts)]


def _taps(op: Sliding, images: Array, padding: Any, beyond: Any) -> Iterator[Array]:
    """What lies under each place in a pooling window."""
    down, across = op.slides()
    _, rows, columns, _ = op.output_image()
    canvas = np.pad(images, _sides((down, across)), constant_values=padding)
    if down.ceil_mode:
        canvas = np.pad(
            canvas, [(0, 0), (0, down.stride), (0, across.stride), (0, 0)], constant_values=beyond
        )
    for tap in np.ndindex(down.kernel, across.kernel):
        yield _under(canvas, (down, across), tap, (rows, columns))


def _correlate(
    canvas: Array, weight: Array, bias: Array | None, slides: Sequence[Slide], groups: int
) -> Any:
    """On Batch x Space x Channels, padded already, with any number of axes of space."""
    counts = [
        (size - s.reach) // s.stride + 1 for size, s in zip(canvas.shape[1:-1], slides, strict=True)
    ]
    pixels, inputs, outputs = (
        np.prod([len(canvas), *counts]),
        weight.shape[1],
        len(weight) // groups,
    )
    total = np.zeros((groups, pixels, outputs), canvas.dtype)
    for tap in np.ndindex(weight.shape[2:]):
        under = _under(canvas, slides, tap, counts)
        by_group = under.reshape(pixels, groups, inputs).transpose(1, 0, 2)
        total += by_group @ weight[:, :, *tap].reshape(groups, outputs, inputs).mT.copy()
    images = total.transpose(1, 0, 2).reshape(len(canvas), *counts, len(weight))
    return images if bias is None else images + bias.ravel()[: len(weight)]


def _filters(op: Convolving, weight: Array) -> Array:
    """The weight of the plain convolution that does the op's work."""
    if isinstance(op, Conv3dOp) and op.is_prepared():
        blocks = np.split(weight, plain(op.in_channels) // op.block())
        return np.hstack(
            [filters_in(x, (weight.shape[1], op.block(), *op.window())) for x in blocks]
        )
    if isinstance(op, LibraryConvolution) and op.is_prepared():
        return filters_in(weight, op.filters_shape())
    return adjoint(weight, plain(op.groups)) if isinstance(op, TransposedConvolution) else weight


def _sides(slides: Sequence[Slide]) -> list[tuple[int, int]]:
    return [(0, 0), *((slide.before, slide.after) for slide in slides), (0, 0)]


@rules.of(ttir.Conv2dOp, ttir.ConvTranspose2dOp, ttir.Conv1dOp, ttir.Conv3dOp)
def convolution(op: Convolving, *operands: Any) -> Array:
    return activated(op, convolved(op, *operands))


def convolved(op: Any, x: Array, weight: Array, bias: Array | None) -> Array:
    """Before any activation."""
    rule: Rule = _spatial
    if isinstance(op, Convolution):
        rule = _transposed if isinstance(op, TransposedConvolution) else _planar
    return np.asarray(rule(op, x, _filters(op, weight), bias))


def _planar(op: Convolution, x: Array, weight: Array, bias: Array | None) -> Array:
    canvas = np.pad(_images(op, x), _sides(op.slides()))
    return _result(op, _correlate(canvas, weight, bias, op.slides(), plain(op.groups)))


def _spatial(op: ttir.AlongAxes, x: Array, weight: Array, bias: Array | None) -> Array:
    images, sides = np.transpose(x, op.image_axes()), _sides(op.slides())
    replicates = plain(op.properties.get("padding_mode")) == "replicate"
    canvas = np.pad(images, sides, "edge") if replicates else np.pad(images, sides)
    groups = images.shape[-1] // weight.shape[1] if weight.shape[1] else plain(op.groups)
    result = _correlate(canvas, weight, bias, op.slides(), groups)
    return np.transpose(result, np.argsort(op.image_axes())).reshape(op.spec.shape)


def _transposed(op: TransposedConvolution, x: Array, mirrored: Array, bias: Array | None) -> Array:
    """A plain convolution by the mirrored kernel, after a base dilation by the stride.

    The zeros between pixels are never made: each tap adds only to the results that meet a pixel.
    """
    (down, across), groups = op.slides(), plain(op.properties["groups"])
    images, (batch, rows, columns, outputs) = _images(op, x), op.output_image()
    uncropped = down.before + rows + down.after, across.before + columns + across.after
    full = np.zeros((batch, *uncropped, outputs), x.dtype)
    kernel, unit = mirrored[:, :, ::-1, ::-1], [Slide(1, 1, 1, 0, 0)] * 2
    for tap in np.ndindex(down.kernel, across.kernel):
        reached = _under(full, (down, across), tap, images.shape[1:3])
        reached += _correlate(images, kernel[:, :, *tap, None, None], None, unit, groups)
    if bias is not None:
        full += bias.ravel()[:outputs]
    return _result(op, full[:, down.before :, across.before :][:, :rows, :columns])


@rules.of(ttir.MaxPool2dOp)
def max_pool2d(op: Windowed, x: Array) -> Array:
    least = extremes(x)[0]
    return _result(op, reduce(np.maximum, _taps(op, _images(op, x), least, least)))


@rules.of(ttir.AvgPool2dOp)
def avg_pool2d(op: Averaging, x: Array) -> Array:
    images, counted = _images(op, x), plain(op.count_include_pad)
    total = sum(_taps(op, images, 0, 0))
    count = plain(op.divisor_override) or sum(_taps(op, np.ones_like(images), counted, 0))
    return _result(op, np.divide(total, count))


def max_pool2d_with_indices(op: Sliding, x: Array) -> tuple[Array, Array]:
    images, least = _images(op, x), extremes(x)[0]
    places = np.arange(np.prod(images.shape[1:3])).reshape(1, *images.shape[1:3], 1)
    values = np.stack([*_taps(op, images, least, least)])
    where = np.stack([*_taps(op, places, -1, -1)])
    best = values.max(0)
    first = np.argmax(((values == best) | (values != values)) & (where >= 0), 0, keepdims=True)
    return _result(op, best), _result(op, np.take_along_axis(where, first, 0)[0].clip(0))


@rules.of(ttir.GlobalAvgPool2dOp)
def global_avg_pool2d(op: ttir.GlobalAvgPool2dOp, x: Array) -> Any:
    return np.sum(x, (-3, -2), keepdims=True) / np.prod(x.shape[-3:-1])


@rules.of(ttir.Upsample2dOp)
def upsample(op: Upsample, x: Array) -> Any:
    for axis, scale in enumerate(op.scales(), 1):
        size, x = x.shape[axis], np.moveaxis(x, axis, -1)
        if op.mode.data == "nearest":
            x = x[..., np.arange(size * scale) // scale]
        else:
            centres = np.clip((np.arange(size * scale) + 0.5) / scale - 0.5, 0, size - 1)
            below, share = np.floor(centres).astype(int), centres % 1
            x = (1 - share) * x[..., below] + share * x[..., np.minimum(below + 1, size - 1)]
        x = np.moveaxis(x, -1, axis)
    return x
