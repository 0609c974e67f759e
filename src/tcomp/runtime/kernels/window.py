"""Convolution and pooling, on channel-last images."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tcomp.dtypes import Array, Shape, TensorSpec
from tcomp.runtime.kernels.contraction import for_blas
from tcomp.runtime.kernels.kernel import Kernels, lowest

kernels = Kernels()

_PATCH_BYTES = 16 << 20
"""A convolution copies out its input patches this much at a time."""


@dataclass(frozen=True)
class _Window:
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
        reach = [d * (k - 1) + 1 for k, d in zip(self.size, self.dilation, strict=True)]
        padded = _padded(images, self.padding, fill)
        if self.ceil_mode:
            extra = [
                (0, (r - n) % s)
                for n, r, s in zip(padded.shape[1:3], reach, self.stride, strict=True)
            ]
            padded = _padded(padded, (extra[0], extra[1]), fill if overhang is None else overhang)
        # In ceil mode, no window starts past the image.
        rows, columns = (
            slice(0, before + size if self.ceil_mode else None, stride)
            for (before, _), size, stride in zip(
                self.padding, images.shape[1:3], self.stride, strict=True
            )
        )
        views = sliding_window_view(padded, tuple(reach), axis=(1, 2))
        return np.moveaxis(
            views[:, rows, columns, :, :: self.dilation[0], :: self.dilation[1]], 3, 5
        )


def _padded(images: Array, padding: tuple[Shape, Shape], fill: Any) -> Array:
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
) -> Array:
    sides = (padding[:2], padding[2:]) if len(padding) == 4 else (padding[:1] * 2, padding[1:] * 2)
    images = x.reshape(batch_size, input_height, input_width, in_channels)
    patches = _Window(kernel_size, stride, dilation, sides).patches(images, 0)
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
        matrices = for_blas(filters.reshape(groups, out_channels // groups, -1)).mT
        for part in _parts(patches):
            _multiply(patches[part], matrices, output[part])
    if bias is not None:
        output += bias.reshape(-1)
    return output.reshape(result.shape)


def _parts(patches: Array) -> list[tuple[slice, ...]]:
    """Runs of whole images, or of the rows of one, within the memory for patches."""
    batch, rows = patches.shape[:2]
    step = max(_PATCH_BYTES // patches[0, 0].nbytes, 1)
    if images := step // rows:
        return [(slice(n, n + images),) for n in range(0, batch, images)]
    return [
        (slice(n, n + 1), slice(r, r + step)) for n in range(batch) for r in range(0, rows, step)
    ]


def _multiply(patches: Array, matrices: Array, output: Array) -> None:
    groups, depth, width = matrices.shape
    by_group = np.moveaxis(patches.reshape(*patches.shape[:5], groups, -1), 5, 0)
    rows = for_blas(by_group.reshape(groups, -1, depth))
    np.matmul(rows, matrices, out=output.reshape(-1, groups, width).swapaxes(0, 1))


def _pooling(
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
) -> tuple[Array, _Window]:
    top, left, bottom, right = padding * (4 // len(padding))
    window = _Window(kernel_size, stride, dilation, ((top, bottom), (left, right)), ceil_mode)
    return x.reshape(batch_size, input_height, input_width, channels), window


@kernels.add("max_pool2d", exact=True)
def max_pool2d(x: Array, *, result: TensorSpec, **attributes: Any) -> Array:
    images, window = _pooling(x, **attributes)
    return _fold(window.patches(images, lowest(x.dtype)), np.maximum).reshape(result.shape)


@kernels.add("avg_pool2d")
def avg_pool2d(
    x: Array, *, count_include_pad: bool, result: TensorSpec, **attributes: Any
) -> Array:
    images, window = _pooling(x, **attributes)
    ones = np.ones((1, *images.shape[1:3], 1), x.dtype)
    counts = _fold(window.patches(ones, count_include_pad, overhang=0), np.add)
    return (_fold(window.patches(images, 0), np.add) / counts).reshape(result.shape)
