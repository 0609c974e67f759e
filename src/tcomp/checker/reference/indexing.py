"""Rules that read and write by index."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tcomp.checker.reference.rule import Rules
from tcomp.core.dtypes import Array
from tcomp.dialects import ttir
from tcomp.dialects.ops import indexing, rows
from tcomp.dialects.ops.attributes import Combiner
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ops.cache import FillCache, UpdateCache
from tcomp.dialects.ttnn.transformer import PagedUpdateCacheOp
from tcomp.ir.attributes import plain

rules = Rules()

_COMBINERS: dict[Combiner, Any] = {
    Combiner.SUM: np.add,
    Combiner.PROD: np.multiply,
    Combiner.MIN: np.minimum,
    Combiner.MAX: np.maximum,
    Combiner.REPLACE: lambda old, new: new,
}


def _index(op: TensorOp, values: Array, count: int, what: str) -> Array:
    whole = np.trunc(values.astype(np.float64))
    for index in values[~((whole >= 0) & (whole < count))]:
        raise op.error(f"index {index} is outside the {count} {what}")
    return whole.astype(np.int64)


def checked_run(op: TensorOp, start: int, count: int, cache: Array) -> slice:
    """So many positions from `start`, which must all be in the cache."""
    positions = np.array(range(start, start + count), object)
    _index(op, positions, cache.shape[2], "positions of the cache")
    return slice(start, start + count)


@rules.of(ttir.EmbeddingOp)
def embedding(op: indexing.Embedding, indices: Array, weight: Array) -> Any:
    table = weight.reshape(weight.shape[-2:])
    return table[_index(op, indices, len(table), "rows of the table")]


@rules.of(ttir.UpdateCacheOp)
def update_cache(op: UpdateCache, cache: Array, update: Array, index: Array) -> Array:
    positions = _index(op, index.ravel(), cache.shape[2], "positions of the cache")
    updated = cache.astype(np.result_type(cache, update))
    for user, position in enumerate(np.broadcast_to(positions, update.shape[2])):
        updated[plain(op.batch_offset) + user, :, position, :] = update[0, :, user, :]
    return updated


@rules.of(PagedUpdateCacheOp)
def update_unpaged_cache(op: TensorOp, cache: Array, update: Array, index: Array) -> Array:
    updated = cache.astype(np.result_type(cache, update))
    for user, position in enumerate(_index(op, index, cache.shape[2], "positions of the cache")):
        updated[user, :, position] = update[0, user, : cache.shape[1]]
    return updated


@rules.of(ttir.FillCacheOp)
def fill_cache(op: FillCache, cache: Array, fill: Array, start: Array | None) -> Array:
    positions = checked_run(op, 0 if start is None else start.item(), fill.shape[2], cache)
    filled = cache.astype(np.result_type(cache, fill))
    for user, entries in enumerate(fill, plain(op.batch_offset)):
        filled[user, :, positions] = entries
    return filled


@rules.of(ttir.IndexOp)
def index(op: ttir.IndexOp, x: Array) -> Array:
    return np.take(x, np.array(op.taken(), int), plain(op.dim))


@rules.of(ttir.IndexSelectOp)
def index_select(op: ttir.IndexSelectOp, x: Array) -> Array:
    past = np.arange(size := x.shape[op.along()]) - plain(op.begin)
    chosen = (past >= 0) & (past % (plain(op.stride) or size) < plain(op.length))
    return np.compress(chosen, x, op.along())


@rules.of(ttir.SliceDynamicOp)
def slice_dynamic(op: indexing.SliceDynamic, x: Array, begins: Array, ends: Array) -> Array:
    for axis, (begin, count, step) in enumerate(
        zip(begins, op.spec.shape, op.steps(), strict=True)
    ):
        taken = np.trunc(float(begin)) + step * np.arange(count)
        x = np.take(x, _index(op, taken, x.shape[axis], f"elements of dimension {axis}"), axis)
    return x


def _coordinates(op: indexing.AlongAxis, x: Array, index: Array) -> tuple[Array, ...]:
    """For each element of `index`, its place in `x`."""
    places, axis = np.indices(index.shape), op.along()
    places[axis] = _index(op, index, x.shape[axis], f"elements of dimension {axis}")
    return tuple(places)


@rules.of(ttir.GatherOp)
def gather(op: indexing.Gather, x: Array, index: Array) -> Any:
    return x[_coordinates(op, x, index)]


@rules.of(ttir.ScatterOp)
def scatter(op: indexing.Scatter, x: Array, index: Array, source: Array) -> Array:
    """Plane by plane along the axis: within one, no two elements go to one place."""
    result, combine = x.copy(), _COMBINERS[op.scatter_reduce_type.data]
    planes = (np.moveaxis(array, op.along(), 0) for array in (source, *_coordinates(op, x, index)))
    for values, *places in zip(*planes, strict=True):
        result[*places] = combine(result[*places], values)
    return result


def _windows(op: rows.IndexedRows, batch: int, indices: Array) -> Iterator[tuple[Any, Any, bool]]:
    """For each batch and position: where it is in the windows, in the grid, and whether it fits."""
    sizes, windows = plain(op.sizes), plain(op.windows)
    for b, position in np.ndindex(batch, indices.shape[2]):
        corner = indices[b % len(indices), :, position].tolist()
        starts = [min(max(at, 0), n - w) for at, n, w in zip(corner, sizes, windows, strict=True)]
        box = (slice(start, start + w) for start, w in zip(starts, windows, strict=True))
        yield (b, position), (b, *box), starts == corner


def _as_grid(op: rows.IndexedRows, table: Array) -> Array:
    width = 1 if plain(op.column) else math.prod(table.shape[2:])
    return table.reshape(len(table), *plain(op.sizes), width)


@rules.of(ttir.RowsGatherOp)
def rows_gather(op: rows.RowsGather, table: Array, indices: Array) -> Array:
    grid = _as_grid(op, table)
    taken = np.zeros((len(grid), indices.shape[2], *plain(op.windows), grid.shape[-1]), grid.dtype)
    for position, box, fits in _windows(op, len(grid), indices):
        if fits or not plain(op.fill_out_of_bounds):
            taken[position] = grid[box]
    return taken.reshape(op.spec.shape)


@rules.of(ttir.RowsScatterOp)
def rows_scatter(op: rows.RowsScatter, table: Array, indices: Array, source: Array) -> Array:
    grid, combine = _as_grid(op, table).copy(), _COMBINERS[op.reduce.data]
    updates = source.reshape(len(grid), indices.shape[2], *plain(op.windows), grid.shape[-1])
    for position, box, fits in _windows(op, len(grid), indices):
        if fits:
            grid[box] = combine(grid[box], updates[position])
    return grid.reshape(table.shape)
