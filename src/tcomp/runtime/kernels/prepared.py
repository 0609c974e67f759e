"""A convolution's weight and bias as matrices, padded at the end to the shape that is declared."""

import math

import numpy as np

from tcomp.core.dtypes import Array, TensorSpec
from tcomp.runtime.kernels.kernel import Kernels

kernels = Kernels()


def _padded(matrix: Array, result: TensorSpec) -> Array:
    padded = np.zeros((1, *result.shape)[-2:], matrix.dtype)
    padded[: len(matrix), : matrix.shape[1]] = matrix
    return padded.reshape(result.shape)


@kernels.add("prepare_conv2d_weights", exact=True)
def prepare_weights(weight: Array, *, result: TensorSpec) -> Array:
    return _padded(weight.transpose(2, 3, 1, 0).reshape(-1, len(weight)), result)


@kernels.add("prepare_conv_transpose2d_weights", exact=True)
def prepare_transposed_weights(
    weight: Array, *, groups: int, mirror_kernel: bool, result: TensorSpec
) -> Array:
    by_group = weight.reshape(groups, -1, *weight.shape[1:]).transpose(3, 4, 1, 0, 2)
    mirrored = by_group[::-1, ::-1] if mirror_kernel else by_group
    return _padded(mirrored.reshape(-1, groups * weight.shape[1]), result)


@kernels.add("prepare_conv3d_weights", exact=True)
def prepare_volume_weights(
    weight: Array, *, groups: int, c_in_block: int, alignment: int, result: TensorSpec
) -> Array:
    (outputs, inputs), places = weight.shape[:2], math.prod(weight.shape[2:])
    dense = np.zeros((result.shape[0] // places, places, outputs), weight.dtype)
    for g, part in enumerate(np.split(weight.reshape(outputs, inputs, places), groups)):
        rows, columns = (slice(g * n, (g + 1) * n) for n in (inputs, len(part)))
        dense[rows, :, columns] = part.transpose(1, 2, 0)
    blocks = dense.reshape(-1, c_in_block or len(dense), places, outputs)
    return blocks.swapaxes(1, 2).reshape(result.shape)


@kernels.add("prepare_conv2d_bias", "prepare_conv_transpose2d_bias", exact=True)
def prepare_bias(bias: Array, *, result: TensorSpec) -> Array:
    return _padded(bias.reshape(1, -1), result)
