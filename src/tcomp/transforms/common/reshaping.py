"""Bringing a value into the form that a rewrite needs. Each emits a TTIR op only if it must."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from tcomp.core.dtypes import Array, DType, Shape, convert, promote
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import resized, shape_of
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of


def reshaped(emit: Emitter, value: SSAValue, shape: Sequence[int]) -> SSAValue:
    return value if shape_of(value) == tuple(shape) else emit(ttir.ReshapeOp(value, shape))


def permuted(emit: Emitter, value: SSAValue, order: Sequence[int]) -> SSAValue:
    return value if list(order) == sorted(order) else emit(ttir.PermuteOp(value, order))


def unpermuted(emit: Emitter, value: SSAValue, order: Sequence[int]) -> SSAValue:
    """Undoes `permuted` by the same order."""
    return permuted(emit, value, [order.index(axis) for axis in range(len(order))])


def expanded(emit: Emitter, value: SSAValue, shape: Shape) -> SSAValue:
    """Broadcast as numpy does."""
    aligned = (1,) * (len(shape) - len(shape_of(value))) + shape_of(value)
    value = reshaped(emit, value, aligned)
    repeats = [wanted if size == 1 else 1 for size, wanted in zip(aligned, shape, strict=True)]
    return value if aligned == shape else emit(ttir.BroadcastOp(value, repeats))


def cast(emit: Emitter, value: SSAValue, dtype: DType) -> SSAValue:
    return value if spec_of(value).dtype is dtype else emit(ttir.TypecastOp(value, dtype))


def splat(emit: Emitter, element: Array, shape: Shape) -> SSAValue:
    return emit(ttir.ConstantOp(np.broadcast_to(element, shape)))


def scalar(emit: Emitter, number: float, like: SSAValue) -> SSAValue:
    """One element, with the type and the rank of `like`."""
    spec = spec_of(like)
    return splat(emit, convert(number, spec.dtype), (1,) * spec.rank)


def widened(emit: Emitter, value: SSAValue) -> SSAValue:
    """In f32 at least, so that a formula of several steps rounds to a narrower float only once."""
    dtype = spec_of(value).dtype
    return cast(emit, value, promote(dtype, DType.F32)) if dtype.is_float else value


def sliced(emit: Emitter, value: SSAValue, axis: int, taken: range) -> SSAValue:
    ranges = [taken if i == axis else range(size) for i, size in enumerate(shape_of(value))]
    if taken == range(shape_of(value)[axis]):
        return value
    begins, ends, steps = zip(*((r.start, r.stop, r.step) for r in ranges), strict=True)
    return emit(ttir.SliceStaticOp(value, begins, ends, steps))


def taken_at(emit: Emitter, value: SSAValue, axis: int, indices: Array) -> SSAValue:
    """As `numpy.take`, for a vector of indices that is known now."""
    shape = shape_of(value)
    line = indices.astype(np.uint32).reshape(resized((1,) * len(shape), axis, len(indices)))
    index = expanded(emit, emit(ttir.ConstantOp(line)), resized(shape, axis, len(indices)))
    return emit(ttir.GatherOp(value, index, axis))
