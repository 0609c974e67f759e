"""Kernels that read and write windows of a table's rows."""

import math

import numpy as np

from tcomp.core.dtypes import Array, Shape, TensorSpec
from tcomp.runtime.kernels.indexing import scattered
from tcomp.runtime.kernels.kernel import Kernels

kernels = Kernels()


def _places(indices: Array, sizes: Shape, windows: Shape) -> tuple[Array, Array]:
    """Each cell of each window, counted through the grid, and whether its window had to move.

    >>> _places(np.array([[[1, 9], [0, 1]]]), (4, 3), (1, 2))
    (array([[ 3,  4, 10, 11]]), array([[False, False,  True,  True]]))
    """
    corners = indices.astype(np.int64).swapaxes(0, 1)
    inside = corners.clip(0, np.subtract(sizes, windows)[:, None, None])
    offsets = np.ravel_multi_index(tuple(np.indices(windows)), sizes).ravel()
    places = np.ravel_multi_index(tuple(inside), sizes)[..., None] + offsets
    return places.reshape(len(indices), -1), (inside != corners).any(0).repeat(offsets.size, 1)


@kernels.add("rows_gather", exact=True, takes_narrow=lambda op: [0])
def rows_gather(
    table: Array,
    indices: Array,
    *,
    sizes: Shape,
    windows: Shape,
    column: bool,
    fill_out_of_bounds: bool,
    result: TensorSpec,
) -> Array:
    places, outside = _places(indices, sizes, windows)
    cells = table.reshape(len(table), math.prod(sizes), -1)
    taken: Array = cells[np.arange(len(table))[:, None], places]
    if fill_out_of_bounds:
        taken[np.broadcast_to(outside, taken.shape[:2])] = 0
    return taken.reshape(result.shape)


@kernels.add("rows_scatter")
def rows_scatter(
    table: Array,
    indices: Array,
    source: Array,
    *,
    sizes: Shape,
    windows: Shape,
    column: bool,
    reduce: str,
) -> Array:
    """What sticks out goes to one more cell, which is then cut off."""
    places, outside = _places(indices, sizes, windows)
    cells = table.reshape(len(table), count := math.prod(sizes), -1)
    updates = source.reshape(len(table), places.shape[1], cells.shape[2])
    index = np.broadcast_to(np.where(outside, count, places)[..., None], updates.shape)
    roomy = np.concatenate([cells, cells[:, :1]], 1)
    written = scattered(roomy, index, updates, 1, reduce, in_place=True)
    return written[:, :count].reshape(table.shape)
