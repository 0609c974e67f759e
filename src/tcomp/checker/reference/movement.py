"""Rules that create and rearrange tensors."""

from typing import Any

import numpy as np

from tcomp.checker.reference.rule import Rules
from tcomp.core.dtypes import Array, convert
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops import creation, movement
from tcomp.dialects.ops.base import TensorOp
from tcomp.ir.attributes import plain

rules = Rules()


@rules.of(ttir.ConstantOp)
def constant(op: creation.Constant) -> Array:
    return op.value.plain()


@rules.of(ttir.FullOp)
def full(op: creation.Full) -> Array:
    return np.broadcast_to(op.element(), op.spec.shape)


@rules.of(ttir.ZerosOp, ttir.EmptyOp, ttir.OnesOp)
def uniform(op: TensorOp) -> Array:
    return np.broadcast_to(convert(isinstance(op, ttir.OnesOp), op.spec.dtype), op.spec.shape)


@rules.of(ttir.ArangeOp)
def arange(op: creation.Arange) -> Any:
    position = np.indices(op.spec.shape, sparse=True)[op.along()]
    return np.broadcast_to(plain(op.start) + position * plain(op.step), op.spec.shape)


@rules.of(ttir.RandOp)
def rand(op: creation.Rand) -> Array:
    low, high = plain(op.low), plain(op.high)
    unit = np.random.default_rng(plain(op.seed)).random(op.spec.shape)
    values = convert(low + (high - low) * unit, op.spec.dtype)
    return np.where(values >= high, convert(low, op.spec.dtype), values)  # Rounding can reach it.


@rules.of(ttir.GetDimensionSizeOp)
def dimension_size(op: ttir.GetDimensionSizeOp, x: Array) -> Array:
    return np.full(op.spec.shape, x.shape[plain(op.dimension)])


@rules.of(ttir.ReshapeOp, ttir.SqueezeOp, ttir.UnsqueezeOp)
@rules.of(ttnn.ToDeviceOp, ttnn.FromDeviceOp, ttnn.ToLayoutOp, ttnn.ToMemoryConfigOp, ttnn.AssignOp)
def reshape(op: TensorOp, x: Array) -> Array:
    return x.reshape(op.spec.shape)


@rules.of(ttir.PermuteOp)
def permute(op: movement.Permute, x: Array) -> Array:
    return np.transpose(x, plain(op.permutation))


@rules.of(ttir.TransposeOp)
def transpose(op: ttir.TransposeOp, x: Array) -> Array:
    return np.swapaxes(x, plain(op.dim0), plain(op.dim1))


@rules.of(ttir.RepeatOp, ttir.BroadcastOp)
def repeat(op: movement.Repeat, x: Array) -> Array:
    copies = [size for pair in zip(op.repeats, x.shape, strict=True) for size in pair]
    spaced = np.expand_dims(x, tuple(range(0, 2 * x.ndim, 2)))
    return np.broadcast_to(spaced, copies).reshape(op.spec.shape)


@rules.of(ttir.RepeatInterleaveOp)
def repeat_interleave(op: movement.RepeatInterleave, x: Array) -> Any:
    axis = plain(op.dim)
    return np.take(x, np.arange(op.spec.shape[axis]) // plain(op.repeats), axis)


@rules.of(ttir.ReverseOp)
def reverse(op: ttir.ReverseOp, x: Array) -> Array:
    return np.flip(x, plain(op.dimensions))


@rules.of(ttir.RearrangeOp)
def rearrange(op: ttir.RearrangeOp, x: Array) -> Array:
    return x.transpose([axis for group in op.groups() for axis in group]).reshape(op.spec.shape)


@rules.of(ttir.ConcatenateHeadsOp)
def concatenate_heads(op: TensorOp, x: Array) -> Array:
    return x.swapaxes(1, 2).reshape(op.spec.shape)


@rules.of(ttir.ConcatOp)
def concat(op: movement.Concat, *parts: Array) -> Array:
    return np.concatenate(parts, plain(op.dim))


@rules.of(ttir.SliceStaticOp)
def slice_static(op: movement.Slice, x: Array) -> Array:
    for axis, indices in enumerate(op.ranges()):
        if indices != range(x.shape[axis]):
            x = np.take(x, np.array(indices, int), axis)
    return x


@rules.of(ttir.PadOp)
def pad(op: movement.Pad, x: Array) -> Any:
    value = convert(plain(op.value), op.spec.dtype)
    return np.pad(x, op.pairs(), constant_values=value) if x.ndim else x
