"""Rules that prepare a convolution's weight and bias, and the way back for a convolution."""

import math

import numpy as np

from tcomp.checker.reference.rule import Rules
from tcomp.core.dtypes import Array, Shape
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ttnn import prepared
from tcomp.ir.attributes import plain

rules = Rules()


def _as_columns(op: TensorOp, filters: Array) -> Array:
    """From Outputs x Inputs x Window."""
    matrix = np.stack([np.moveaxis(each, 0, -1).ravel() for each in filters], 1)
    room = zip((1, *op.spec.shape)[-2:], matrix.shape, strict=True)
    return np.pad(matrix, [(0, size - used) for size, used in room]).reshape(op.spec.shape)


def filters_in(matrix: Array, shape: Shape) -> Array:
    """The weight of Outputs x Inputs x Window that `matrix` was prepared from."""
    outputs, inputs, *window = shape
    columns = matrix.reshape(matrix.shape[-2:]).T[:outputs, : math.prod(shape[1:])]
    return np.moveaxis(columns.reshape(outputs, *window, inputs), -1, 1)


def adjoint(weight: Array, groups: int) -> Array:
    """Inputs and outputs change places in each group, and the window is mirrored."""
    return np.concatenate(np.split(weight[..., ::-1, ::-1], groups), 1).swapaxes(0, 1)


@rules.of(prepared.PrepareConv2dWeightsOp)
def weights(op: TensorOp, weight: Array) -> Array:
    return _as_columns(op, weight)


@rules.of(prepared.PrepareConvTranspose2dWeightsOp)
def transposed_weights(op: prepared.PrepareConvTranspose2dWeightsOp, weight: Array) -> Array:
    filters = adjoint(weight, plain(op.groups))
    return _as_columns(op, filters if plain(op.mirror_kernel) else filters[..., ::-1, ::-1])


@rules.of(prepared.PrepareConv3dWeightsOp)
def volume_weights(op: prepared.PrepareConv3dWeightsOp, weight: Array) -> Array:
    (outputs, inputs, *window), groups = weight.shape, plain(op.groups)
    dense = np.zeros((outputs, op.aligned_inputs(), *window), weight.dtype)
    for output, each in enumerate(weight):
        first = output * groups // outputs * inputs
        dense[output, first : first + inputs] = each
    blocks = np.split(dense, dense.shape[1] // (plain(op.c_in_block) or dense.shape[1]), 1)
    return np.hstack([np.moveaxis(block, 1, -1).reshape(outputs, -1) for block in blocks]).T


@rules.of(prepared.PrepareConv2dBiasOp, prepared.PrepareConvTranspose2dBiasOp)
def bias(op: TensorOp, values: Array) -> Array:
    return _as_columns(op, values.reshape(-1, 1))
