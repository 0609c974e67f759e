"""Convolution and pooling, on channel-last images."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tcomp.core.dtypes import Array, Shape, TensorSpec
from tcomp.runtime.kernels.contraction import for_blas
from tcomp.runtime.kernels.elementwise import activate
from tcomp.runtime.kernels.kernel import Kernels, blocks, lowest
from tcomp.targets.ttnn.window import conv_sides, pool_sides

kernels = Kernels()

_PATCH_BYTES = 4 << 20
"""A convolution copies out its input patches this much at a time."""


class Window(NamedTuple):
    size: Shape
    stride: Shape
    dilation: Shape
    padding: tuple[Shape, Shape]
    """Before and after, for the rows and for the columns."""
    ceil_mode: bool = False

    def patches(self, images: Array, fill: Any, overhang: Any = None) -> Array:
        """A view of Batch x Rows x Columns x WindowRows x WindowColumns x Channels.

        Padding holds `fill`. In ceil mode, what hangs over beyond it holds `overhang`, or `fill`.
        """
        padded = _framed(images, self.padding, fill)
        (rows, columns), after = self.extent(*images.shape[1:3])
        extra = [(0, more - side[1]) for more, side in zip(after, self.padding, strict=True)]
        padded = _framed(padded, (extra[0], extra[1]), fill if overhang is None else overhang)
        views = sliding_window_view(padded, self._reach, axis=(1, 2))
        starts = views[:, :: self.stride[0], :: self.stride[1]][:, :rows, :columns]
        return np.moveaxis(starts[..., :: self.dilation[0], :: self.dilation[1]], 3, 5)

    @property
    def _reach(self) -> Shape:
        return tuple(d * (k - 1) + 1 for k, d in zip(self.size, self.dilation, strict=True))

    def extent(self, *image: int) -> tuple[list[int], list[int]]:
        """How many windows there are along each axis, and the padding that they need after it.

        Ceil mode lets the last hang over, unless it would start past the image:

        >>> Window((2, 2), (2, 2), (1, 1), ((0, 0), (1, 1)), ceil_mode=True).extent(5, 5)
        ([3, 3], [1, 2])
        """
        counts, afters = [], []
        for size, reach, step, (before, after) in zip(
            image, self._reach, self.stride, self.padding, strict=True
        ):
            after += (reach - before - size - after) % step * self.ceil_mode
            last = before + size + after - reach
            counts.append(last // step + 1 - (self.ceil_mode and last >= before + size))
            afters.append(after)
        return counts, afters

    def counts(self, height: int, width: int, include_pad: bool) -> Array:
        """1 x Rows x Columns x 1: how many pixels each window of such an image averages."""
        ones = np.ones((1, height, width, 1), np.float32)
        return _fold(self.patches(ones, include_pad, overhang=0), np.add)


def _framed(images: Array, padding: tuple[Shape, Shape], fill: Any) -> Array:
    (top, bottom), (left, right) = padding
    if not (top or bottom or left or right):
        return images
    batch, height, width, channels = images.shape
    padded = np.empty((batch, top + height + bottom, left + width + right, channels), images.dtype)
    padded[:, :top] = padded[:, top + height :] = fill
    padded[:, :, :left] = padded[:, :, left + width :] = fill
    padded[:, top : top + height, left : left + width] = images
    return padded


def _fold(patches: Array, combine: np.ufunc) -> Array:
    """Reduces over the window, a whole image at a time: numpy is slow on short inner axes."""
    first, *others = (patches[:, :, :, i, j] for i, j in np.ndindex(patches.shape[3:5]))
    total: Array = first.copy()
    for other in others:
        combine(total, other, out=total)
    return total


def taps_of(prepared: Array, window: Shape, inputs: int, outputs: int) -> Any:
    """A prepared weight as Window x Inputs x Outputs, with the inputs of one group."""
    matrix = prepared.reshape(-1, prepared.shape[-1])[: math.prod(window) * inputs, :outputs]
    return matrix.reshape(*window, inputs, outputs)


@kernels.add("conv2d", memory_order={1: (0, 2, 3, 1)})
def conv2d(
    x: Array,
    weight: Array,
    bias: Array | None,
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
    result: TensorSpec,
    activation: str | None = None,
) -> Any:
    if weight.shape != (out_channels, in_channels // groups, *kernel_size):
        taps = taps_of(weight, kernel_size, in_channels // groups, out_channels)
        weight = taps.transpose(3, 2, 0, 1)
    images = x.reshape(batch_size, input_height, input_width, in_channels)
    patches = Window(kernel_size, stride, dilation, conv_sides(padding)).patches(images, 0)
    output = np.empty((*patches.shape[:3], out_channels), x.dtype)
    filters = weight.transpose(0, 2, 3, 1)
    if not (output.size and patches.size):
        output[...] = 0
    elif 1 < groups == in_channels == out_channels:
        # One channel to a group leaves BLAS nothing to multiply.
        np.einsum(
            "nhwijc,ijc->nhwc", patches, np.moveaxis(filters[..., 0], 0, 2).copy(), out=output
        )
    else:
        matrices = for_blas(filters.reshape(groups, out_channels // groups, -1)).swapaxes(1, 2)
        for part in blocks(len(patches), patches.shape[1], _PATCH_BYTES // patches[0, 0].nbytes):
            _multiply(patches[part], matrices, output[part])
    if bias is not None:
        output += bias.reshape(-1)[:out_channels]
    return (activate(output, activation) if activation else output).reshape(result.shape)


def _multiply(patches: Array, matrices: Array, output: Array) -> None:
    groups, depth, width = matrices.shape
    by_group = np.moveaxis(patches.reshape(*patches.shape[:5], groups, -1), 5, 0)
    rows = for_blas(by_group.reshape(groups, -1, depth))
    np.matmul(rows, matrices, out=output.reshape(-1, groups, width).swapaxes(0, 1))


@kernels.add("conv_transpose2d", memory_order={1: (2, 3, 0, 1)})
def conv_transpose2d(
    x: Array,
    weight: Array,
    bias: Array | None,
    *,
    batch_size: int,
    input_height: int,
    input_width: int,
    in_channels: int,
    out_channels: int,
    kernel_size: Shape,
    stride: Shape,
    padding: Shape,
    output_padding: Shape,
    dilation: Shape,
    groups: int,
    result: TensorSpec,
    activation: str | None = None,
) -> Any:
    if weight.shape != (unprepared := (in_channels, out_channels // groups, *kernel_size)):
        taps = taps_of(weight, kernel_size, in_channels // groups, out_channels)[::-1, ::-1]
        by_group = taps.reshape(*taps.shape[:3], groups, -1)
        weight = by_group.transpose(3, 2, 4, 0, 1).reshape(unprepared)
    sizes, ((top, bottom), (left, right)) = (input_height, input_width), conv_sides(padding)
    extras = output_padding * (2 // len(output_padding))
    rows, columns = (
        (size - 1) * step + (kernel - 1) * gap + 1 + extra
        for size, step, kernel, gap, extra in zip(
            sizes, stride, kernel_size, dilation, extras, strict=True
        )
    )
    canvas = np.zeros((batch_size, rows, columns, out_channels), x.dtype)
    pixels = x.reshape(batch_size * input_height * input_width, groups, in_channels // groups)
    pixels = for_blas(pixels.swapaxes(0, 1))
    for i, j in np.ndindex(*kernel_size):
        tap = weight[:, :, i, j].reshape(groups, in_channels // groups, out_channels // groups)
        reached = canvas[:, i * dilation[0] :: stride[0], j * dilation[1] :: stride[1]]
        added = (pixels @ for_blas(tap)).swapaxes(0, 1).reshape(batch_size, *sizes, out_channels)
        reached[:, :input_height, :input_width] += added
    output = canvas[:, top : rows - bottom, left : columns - right]
    output = output if bias is None else output + bias.reshape(-1)[:out_channels]
    return (activate(output, activation) if activation else output).reshape(result.shape)


def pooling(
    x: Array,
    *,
    batch_size: int,
    input_height: int,
    input_width: int,
    channels: int,
    kernel_size: Shape,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    ceil_mode: bool,
    reallocate_halo_output: bool = True,
    config_tensors_in_dram: bool = False,
) -> tuple[Array, Window]:
    window = Window(kernel_size, stride, dilation, pool_sides(padding), ceil_mode)
    return x.reshape(batch_size, input_height, input_width, channels), window


@kernels.add("max_pool2d", exact=True)
def max_pool2d(x: Array, *, result: TensorSpec, **attributes: Any) -> Array:
    images, window = pooling(x, **attributes)
    return _fold(window.patches(images, lowest(x.dtype)), np.maximum).reshape(result.shape)


@kernels.add("avg_pool2d")
def avg_pool2d(
    x: Array,
    *,
    count_include_pad: bool,
    result: TensorSpec,
    divisor_override: int = 0,
    **attributes: Any,
) -> Array:
    images, window = pooling(x, **attributes)
    counts = divisor_override or window.counts(images.shape[1], images.shape[2], count_include_pad)
    return (_fold(window.patches(images, 0), np.add) / counts).reshape(result.shape)


@kernels.add("max_pool2d_with_indices", exact=True)
def max_pool2d_with_indices(
    x: Array, *, result: TensorSpec, **attributes: Any
) -> tuple[Array, Array]:
    images, window = pooling(x, **attributes)
    _, height, width, _ = images.shape
    places = window.patches(np.arange(height * width).reshape(1, height, width, 1), -1)
    patches = window.patches(images, lowest(x.dtype))
    best = _fold(patches, np.maximum)
    indices = np.zeros(best.shape, np.int64)
    for i, j in reversed(list(np.ndindex(patches.shape[3:5]))):  # So that the first one stays.
        values, place = patches[:, :, :, i, j], places[:, :, :, i, j]
        np.copyto(indices, place, where=((values == best) | np.isnan(values)) & (place >= 0))
    return best.reshape(result.shape), indices.reshape(result.shape)


@kernels.add("upsample")
def upsample(x: Array, *, scale_factor: int | Shape, mode: str) -> Array:
    for axis, scale in enumerate(np.broadcast_to(scale_factor, 2).tolist(), 1):
        x = x.repeat(scale, axis) if mode == "nearest" else _interpolated(x, axis, scale)
    return x


def _interpolated(x: Array, axis: int, scale: int) -> Array:
    """Each new pixel is its own old one, drawn toward the neighbour on its side of the centre."""
    own, phase = np.divmod(np.arange(x.shape[axis] * scale), scale)
    offset = (2 * phase + 1 - scale) / (2 * scale)
    neighbours = x.take(own + np.sign(offset).astype(int), axis, mode="clip")
    pull = np.abs(offset).astype(x.dtype).reshape(-1, *[1] * (3 - axis))
    blended: Array = x.take(own, axis) * (1 - pull) + neighbours * pull
    return blended
