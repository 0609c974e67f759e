"""TTNN's ops in numpy, for those that the device refuses. They take the library's arguments."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tcomp.backend.python.support.tensors import Array, cast

Ints = Sequence[int]


def relu(x: Array) -> Any:
    return np.maximum(x, np.zeros((), x.dtype))


def rsqrt(x: Array) -> Any:
    return 1 / np.sqrt(x)


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def silu(x: Array) -> Any:
    return x * sigmoid(x)


def erf(x: Array) -> Any:
    return np.vectorize(math.erf, [np.float64])(x)


def gelu(x: Array) -> Any:
    return x * np.vectorize(math.erfc, [np.float64])(-x.astype(np.float64) / math.sqrt(2)) / 2


def divide(a: Array, b: Array) -> Any:
    """Integers round toward zero, and give all ones for a zero divisor."""
    if a.dtype.kind == "f":
        return a / b
    return np.where(b == 0, np.array(-1).astype(a.dtype), (a - np.fmod(a, b)) // b)


def power(a: Array, b: Array) -> Any:
    if a.dtype.kind == "f":
        return np.power(a, b)
    magnitude = np.power(a, np.where(b < 0, b & 1, b))
    return np.where((b < 0) & (np.abs(a) != 1), 0, magnitude)


def take_slice(x: Array, begins: Ints, ends: Sequence[int | None], steps: Ints) -> Any:
    return x[tuple(map(slice, begins, ends, steps))]


def pad(x: Array, padding: Sequence[Ints], value: float) -> Any:
    return np.pad(x, padding, constant_values=cast(value, x.dtype)) if padding else x


def checked(indices: Array, count: int) -> Array:
    outside = ~((indices > -1) & (indices < count))
    if outside.any():
        raise ValueError(f"index {indices[outside][0]} is outside 0 to {count - 1}")
    return indices.astype(np.intp)


def embedding(indices: Array, weight: Array) -> Any:
    table = weight.reshape(weight.shape[-2:])
    return table[checked(indices, len(table))]


def update_cache(cache: Array, update: Array, position: Any, batch_offset: int) -> Any:
    updated, batch = cache.copy(), slice(batch_offset, batch_offset + update.shape[2])
    at = checked(np.asarray(position), cache.shape[2]).item()
    updated[batch, :, at] = update[0].swapaxes(0, 1)
    return updated


def lowest(x: Array) -> Any:
    return (
        {"f": -np.inf, "b": False}[x.dtype.kind] if x.dtype.kind in "fb" else np.iinfo(x.dtype).min
    )


def highest(x: Array) -> Any:
    return np.inf if x.dtype.kind == "f" else ~np.array(lowest(x), x.dtype)


def axes(dim: Ints | None) -> tuple[int, ...] | None:
    return None if dim is None else tuple(dim)


def reduce_sum(x: Array, dim: Ints | None = None, keepdim: bool = False) -> Any:
    return x.sum(axes(dim), np.float64 if x.dtype.kind == "f" else x.dtype, keepdims=keepdim)


def reduce_mean(x: Array, dim: Ints | None = None, keepdim: bool = False) -> Any:
    count = x.size if dim is None else math.prod(x.shape[axis] for axis in dim)
    return reduce_sum(x, dim, keepdim) / count


def reduce_max(x: Array, dim: Ints | None = None, keepdim: bool = False) -> Any:
    return x.max(axes(dim), keepdims=keepdim, initial=lowest(x))


def reduce_min(x: Array, dim: Ints | None = None, keepdim: bool = False) -> Any:
    return x.min(axes(dim), keepdims=keepdim, initial=highest(x))


def argmax(x: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    return np.argmax(x, dim, keepdims=keepdim)


def softmax(x: Array, dim: int) -> Any:
    powers = np.exp(x - reduce_max(x, [dim], True))
    return powers / reduce_sum(powers, [dim], True)


def rms_norm(x: Array, epsilon: float, weight: Any = 1, bias: Any = 0) -> Any:
    return x / np.sqrt(reduce_mean(np.square(x), [-1], True) + epsilon) * weight + bias


def layer_norm(x: Array, epsilon: float, weight: Any = 1, bias: Any = 0) -> Any:
    return rms_norm(x - reduce_mean(x, [-1], True), epsilon, weight, bias)


def batch_norm(
    x: Array, running_mean: Array, running_var: Array, weight: Array, bias: Array, eps: float
) -> Any:
    mean, variance, weight, bias = (
        values.reshape(-1, 1, 1) for values in (running_mean, running_var, weight, bias)
    )
    return (x - mean) / np.sqrt(variance + eps) * weight + bias


def matmul(a: Array, b: Array, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    return (a.swapaxes(-1, -2) if transpose_a else a) @ (b.swapaxes(-1, -2) if transpose_b else b)


def linear(a: Array, b: Array, bias: Array | None = None, **transposes: bool) -> Any:
    product = matmul(a, b, **transposes)
    return product if bias is None else product + bias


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


def max_pool2d(
    x: Array, batch_size: int, input_h: int, input_w: int, channels: int, **window: Any
) -> Any:
    images = x.reshape(batch_size, input_h, input_w, channels)
    return flat_images(np.max(taps(images, lowest(x), **window), axis=0))


def avg_pool2d(
    x: Array,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    count_include_pad: bool,
    dilation: Ints = (1, 1),
    **window: Any,
) -> Any:
    images = x.reshape(batch_size, input_h, input_w, channels)
    ones = np.ones((1, input_h, input_w, 1))
    counts = sum(taps(ones, count_include_pad, dilation=dilation, overhang=0, **window))
    return flat_images(np.sum(taps(images, 0, dilation=dilation, **window), axis=0) / counts)
