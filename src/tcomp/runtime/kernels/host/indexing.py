"""Reading and writing at positions that are known only when the program runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tcomp.core.dtypes import Array, Shape, TensorSpec
from tcomp.runtime.kernels.host.formula import Body, with_formulas
from tcomp.runtime.kernels.host.reduction import combine_into
from tcomp.runtime.kernels.kernel import Kernels, stored_as

kernels = Kernels("host")

_FAR = 2**62
"""Past the end of any tensor, yet safe to add an offset to."""


def _box(starts: Sequence[Array], sizes: Shape, shape: Shape) -> tuple[slice, ...]:
    firsts = (
        min(max(int(i), 0), n - size) for i, size, n in zip(starts, sizes, shape, strict=True)
    )
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes, strict=True))


@kernels.add("dynamic_slice", exact=True, view=True)
def dynamic_slice(x: Array, *starts: Array, slice_sizes: Shape) -> Array:
    return x[_box(starts, slice_sizes, x.shape)]


@kernels.add("dynamic_update_slice", exact=True)
def dynamic_update_slice(
    x: Array, update: Array, *starts: Array, out: Array | None = None
) -> Array:
    out = x.copy() if out is None else out
    out[_box(starts, update.shape, x.shape)] = update
    return out


def _starts(
    indices: Array, rank: int, batch: Shape, index_batch: Shape, indexed: Shape, vector: int
) -> list[Array]:
    """For each axis of the operand, where each slice starts. All have the shape of the batch."""
    if indices.dtype == np.uint64:
        indices = np.minimum(indices, _FAR)
    vectors = indices[None] if vector == indices.ndim else np.moveaxis(indices, vector, 0)
    grid = np.indices(vectors.shape[1:], sparse=True)
    starts = dict(zip(indexed, vectors.astype(np.int64).clip(-_FAR, _FAR), strict=True))
    starts |= {axis: grid[i - (i > vector)] for axis, i in zip(batch, index_batch, strict=True)}
    return [np.broadcast_to(starts.get(axis, 0), vectors.shape[1:]) for axis in range(rank)]


def _slice_sizes(rank: int, unit: Shape, window: Shape, shape: Shape) -> Shape:
    """One for each axis of the operand, from the `window` axes of the slices' `shape`."""
    spanned = iter(window)
    return tuple(1 if axis in unit else shape[next(spanned)] for axis in range(rank))


@kernels.add("gather", exact=True)
def gather_windows(
    x: Array,
    indices: Array,
    *,
    dimension_numbers: Mapping[str, Any],
    indices_are_sorted: bool = False,
    result: TensorSpec,
) -> Any:
    window, collapsed, batch, *others = (dimension_numbers[key] for key in _GATHER_FIELDS)
    if not x.ndim:
        return np.full(result.shape, x)
    sizes = _slice_sizes(x.ndim, collapsed + batch, window, result.shape)
    slices, starts = sliding_window_view(x, sizes), _starts(indices, x.ndim, batch, *others)
    found = slices[
        tuple(np.clip(i, 0, n - 1)[None] for i, n in zip(starts, slices.shape, strict=False))
    ]
    found = found.reshape((*starts[0].shape, *(result.shape[axis] for axis in window)))
    return np.moveaxis(found, range(-len(window), 0), window)


@kernels.add("scatter", exact=True)
@with_formulas
def scatter_windows(
    *operands: Array,
    bodies: Sequence[Body],
    scatter_dimension_numbers: Mapping[str, Any],
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    results: Sequence[TensorSpec],
    out: Array | None = None,
) -> list[Array]:
    window, collapsed, batch, *others = (scatter_dimension_numbers[key] for key in _SCATTER_FIELDS)
    count, shape = len(results), results[0].shape
    indices, updates = operands[count], operands[count + 1 : 2 * count + 1]
    grid, spanned = np.indices(updates[0].shape, sparse=True), iter(window)
    places, inside = np.zeros(updates[0].shape, np.int64), np.ones(updates[0].shape, np.bool_)
    for axis, start in enumerate(_starts(indices, len(shape), batch, *others)):
        at = np.expand_dims(start, window) + (
            0 if axis in collapsed + batch else grid[next(spanned)]
        )
        inside &= (at >= 0) & (at < shape[axis])
        places *= shape[axis]
        places += at
    targets = [
        x.ravel() if x is out else stored_as(x, dtype).flatten()
        for x, (_, dtype) in zip(operands, results, strict=False)
    ]
    combine_into(bodies[0], targets, places[inside], [x[inside] for x in updates])
    return [x.reshape(shape) for x in targets]


_GATHER_FIELDS = (
    "offset_dims",
    "collapsed_slice_dims",
    "operand_batching_dims",
    "start_indices_batching_dims",
    "start_index_map",
    "index_vector_dim",
)
_SCATTER_FIELDS = (
    "update_window_dims",
    "inserted_window_dims",
    "input_batching_dims",
    "scatter_indices_batching_dims",
    "scatter_dims_to_operand_dims",
    "index_vector_dim",
)
