"""Rules that create and rearrange tensors."""

from typing import Any

import numpy as np

from tcomp.dialects import ttir, ttnn
from tcomp.dialects.signatures import creation, movement
from tcomp.dialects.signatures.base import TensorOp
from tcomp.dtypes import Array, convert
from tcomp.ir.attributes import plain
from tcomp.reference.rule import Rules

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


def _index(op: TensorOp, values: Array, count: int, what: str) -> Array:
    whole = np.trunc(values.astype(np.float64))
    for index in values[~((whole >= 0) & (whole < count))]:
        raise op.error(f"index {index} is outside the {count} {what}")
    return whole.astype(np.int64)


@rules.of(ttir.EmbeddingOp)
def embedding(op: movement.Embedding, indices: Array, weight: Array) -> Any:
    table = weight.reshape(weight.shape[-2:])
    return table[_index(op, indices, len(table), "rows of the table")]


@rules.of(ttir.UpdateCacheOp)
def update_cache(op: movement.UpdateCache, cache: Array, update: Array, index: Array) -> Array:
    (position,) = _index(op, index.ravel(), cache.shape[2], "positions of the cache")
    updated = cache.astype(np.result_type(cache, update))
    for user in range(update.shape[2]):
        updated[plain(op.batch_offset) + user, :, position, :] = update[0, :, user, :]
    return updated
