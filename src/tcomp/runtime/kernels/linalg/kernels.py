"""The kernels for linalg on tensors, and for the ops around it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, Shape, TensorSpec
from tcomp.layout.swizzle import Packing
from tcomp.runtime.kernels import movement
from tcomp.runtime.kernels.kernel import Kernel, Kernels, working_type
from tcomp.runtime.kernels.linalg import scalars
from tcomp.runtime.kernels.linalg.generic import Generic

_linalg, _tensor = Kernels("linalg"), Kernels("tensor")


@_linalg.add(
    "generic", binds=True, exact=True, takes_narrow=lambda op: scalars.tables(op.attributes)
)
@_linalg.add("fill", "matmul", "batch_matmul", "contract", binds=True, exact=True)
def generic(op: Op, program: Program) -> Generic:
    return Generic(op.attributes)


@_linalg.add("transpose", exact=True, view=True)
def transpose(x: Array, *, permutation: Shape) -> Array:
    return x.transpose(permutation)


def packed(x: Array, packing: Packing, padding: Any = 0) -> Array:
    """`x` in its stored shape: a view of it, or of a padded copy."""
    whole, stored = packing.padded_shape(x.shape), packing.stored_shape(x.shape)
    if whole != x.shape:
        x, corner = np.full(whole, padding, x.dtype), x
        x[tuple(map(slice, corner.shape))] = corner
    order = packing.logical_order()
    return x.reshape([stored[axis] for axis in order]).transpose(np.argsort(order))


def untiled(x: Array, packing: Packing, shape: Shape) -> Array:
    """Still padded."""
    return x.transpose(packing.logical_order()).reshape(packing.padded_shape(shape))


def unpacked(x: Array, packing: Packing, shape: Shape) -> Array:
    return np.asarray(untiled(x, packing, shape)[tuple(map(slice, shape))])


@_linalg.add("pack", exact=True, view=True)
def pack(x: Array, dest: Array, padding: Any = 0, *, packing: Mapping[str, Any]) -> Array:
    return packed(x, Packing(**packing), padding)


@_linalg.add("unpack", exact=True, view=True)
def unpack(x: Array, dest: Array, *, packing: Mapping[str, Any]) -> Array:
    return unpacked(x, Packing(**packing), dest.shape)


@_tensor.add("empty", exact=True)
def empty(*, result: TensorSpec) -> Array:
    return np.broadcast_to(np.zeros((), working_type(result.dtype)), result.shape)


@_tensor.add("expand_shape", "collapse_shape", exact=True, view=True)
def reshape(x: Array, *, result: TensorSpec) -> Array:
    return x.reshape(result.shape)


def cuts(offsets: Shape, sizes: Shape, strides: Shape) -> tuple[slice, ...]:
    bounds = zip(offsets, sizes, strides, strict=True)
    return tuple(slice(start, start + count * step, step) for start, count, step in bounds)


@_tensor.add("extract_slice", exact=True, view=True)
def extract_slice(x: Array, *, offsets: Shape, sizes: Shape, strides: Shape) -> Array:
    return np.asarray(x[cuts(offsets, sizes, strides)])


@_tensor.add("pad", exact=True)
def pad(x: Array, value: Array, *, low: Shape, high: Shape, result: TensorSpec) -> Array:
    padded = np.full_like(x, value, shape=result.shape)
    padded[cuts(low, x.shape, (1,) * x.ndim)] = x
    return padded


@_tensor.add("scatter", exact=True)
def scatter(
    dest: Array, source: Array, indices: Array, *, axes: Shape, out: Array | None = None
) -> Array:
    """`dest` is stored as the first operand, which is the one that a kernel may overwrite."""
    place = tuple(
        scalars.checked({}, axis, indices[..., i], dest.shape[axis]) for i, axis in enumerate(axes)
    )
    written = dest.copy() if out is None else out
    slices = np.moveaxis(written, axes, range(len(axes)))
    slices[place] = source.reshape(indices.shape[:-1] + slices.shape[len(axes) :])
    return written


def _scalar(op: Op, program: Program) -> Callable[..., Array]:
    """An arith or math op outside any generic, on scalars or on tensors."""
    body = scalars.Body(op.attributes)
    evaluate = body.evaluator(body.yielded)
    return lambda *operands: np.array(evaluate(operands)[0])


KERNELS: dict[str, Kernel] = {
    **dict.fromkeys(scalars.NAMES, Kernel(_scalar, binds=True, exact=True)),
    "arith.constant": movement.kernels["ttnn.constant"],
    "tensor.concat": movement.kernels["ttnn.concat"],
    **_linalg,
    **_tensor,
}
