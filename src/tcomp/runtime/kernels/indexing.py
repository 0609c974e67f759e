"""Kernels that read and write by index, and those that sort."""

from typing import Any

import numpy as np

from tcomp.core.dtypes import Array, Shape, TensorSpec
from tcomp.core.errors import Error
from tcomp.runtime.kernels.kernel import Kernels, stored_as

kernels = Kernels()

_FEW = 8
"""Up to one part in this many, it is faster to select elements than to sort them all."""
_TOP = 2**32 - 1
"""The largest of the unsigned indices that a Tenstorrent device takes."""
_COMBINERS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


def checked_indices(values: Array, count: int, what: str) -> Array:
    outside = ~((values > -1) & (values < count))
    if outside.any():
        index = values[outside][0]
        cause = "; on the device, a negative or NaN index becomes this" if index == _TOP else ""
        raise Error(f"index {index} is outside the {count} {what}{cause}")
    return values.astype(np.intp)


def checked_run(start: Array, count: int, length: int) -> slice:
    """`count` positions from `start`, in a cache of `length`."""
    first = int(start.item())
    if not 0 <= first <= length - count:
        outside = first if first < 0 else max(first, length)
        raise Error(f"index {outside} is outside the {length} positions of the cache")
    return slice(first, first + count)


def checked_starts(starts: Array, count: int, length: int) -> Array:
    """Of several runs, each of `count` positions, in a cache of `length`."""
    first = checked_indices(starts, length, what := "positions of the cache")
    checked_indices(np.minimum(first + max(count - 1, 0), length), length, what)
    return first


@kernels.add("embedding", exact=True, takes_narrow=lambda op: [1])
def embedding(indices: Array, weight: Array) -> Array:
    table = weight.reshape(weight.shape[-2:])
    return table.take(checked_indices(indices, len(table), "rows of the table"), axis=0)


@kernels.add("update_cache", exact=True)
def update_cache(
    cache: Array, update: Array, index: Array, *, batch_offset: int, out: Array | None = None
) -> Array:
    positions = checked_indices(index, cache.shape[2], "positions of the cache").ravel()
    updated = cache.copy() if out is None else out
    updated[batch_offset + np.arange(update.shape[2]), :, positions] = update[0].swapaxes(0, 1)
    return updated


@kernels.add("fill_cache", exact=True)
def fill_cache(
    cache: Array,
    fill: Array,
    start: Array | None = None,
    *,
    batch_offset: int,
    out: Array | None = None,
) -> Array:
    count = fill.shape[2]
    positions = slice(count) if start is None else checked_run(start, count, cache.shape[2])
    filled = cache.copy() if out is None else out
    filled[batch_offset : batch_offset + len(fill), :, positions] = fill
    return filled


@kernels.add("slice_dynamic", exact=True, view=True)
def slice_dynamic(
    x: Array, begins: Array, ends: Array, *, result: TensorSpec, step: Shape | None = None
) -> Array:
    if not np.isfinite(begins).all():
        raise Error(f"a slice cannot begin at {begins.tolist()}")
    bounds = zip(map(int, begins), result.shape, step or (1,) * x.ndim, strict=True)
    for axis, (begin, count, stride) in enumerate(bounds):
        ends = np.array([begin, begin + (count - 1) * stride][:count])
        checked_indices(ends, x.shape[axis], f"elements of dimension {axis}")
        x = x.swapaxes(0, axis)[begin::stride][:count].swapaxes(0, axis)
    return x


def _reached(x: Array, index: Array, axis: int) -> Array:
    """The corner of `x` that `index` covers on the other axes."""
    return x[tuple(slice(None if i == axis else size) for i, size in enumerate(index.shape))]


@kernels.add("gather", exact=True)
def gather(x: Array, index: Array, *, dim: int) -> Array:
    axis = dim % x.ndim
    x, what = _reached(x, index, axis), f"elements of dimension {axis}"
    across = [i for i in range(x.ndim) if i != axis]
    if index.size and all(index.strides[i] == 0 or index.shape[i] == 1 for i in across):
        # One list of indices, broadcast: whole planes can be copied.
        line = index[tuple(0 if i in across else slice(None) for i in range(x.ndim))]
        return x.take(checked_indices(line, x.shape[axis], what), axis)
    return np.take_along_axis(x, checked_indices(index, x.shape[axis], what), axis)


@kernels.add("scatter", exact=True)
def scatter(
    x: Array,
    index: Array,
    source: Array,
    *,
    dim: int,
    scatter_reduce_type: str,
    result: TensorSpec,
    out: Array | None = None,
) -> Array:
    """In place, one that only replaces takes no longer for a large `x`."""
    written = scattered(x, index, source, dim % x.ndim, scatter_reduce_type, in_place=out is x)
    return stored_as(written, result.dtype) if scatter_reduce_type in _COMBINERS else written


def scattered(
    x: Array, index: Array, source: Array, axis: int, combiner: str, in_place: bool = False
) -> Array:
    places: list[Array] = [*np.indices(index.shape, sparse=True)]
    places[axis] = checked_indices(index, x.shape[axis], f"elements of dimension {axis}")
    targets = np.ravel_multi_index(places, x.shape).ravel() if index.size else index.ravel()[:0]
    # One place may take any number of terms, one by one.
    accumulates = x.dtype.kind == "f" and combiner in ("sum", "prod")
    flat = x.astype(np.float64 if accumulates else x.dtype, "C", copy=not in_place).reshape(-1)
    if combiner in _COMBINERS:
        _COMBINERS[combiner].at(flat, targets, source.ravel().astype(flat.dtype))
    else:
        flat[targets] = source.ravel()
    return flat.reshape(x.shape)


@kernels.add("sort", exact=True)
def sort(x: Array, *, dim: int, descending: bool, stable: bool) -> tuple[Array, Array]:
    return topk(x, k=x.shape[dim], dim=dim, largest=descending, sorted=True)


@kernels.add("topk", exact=True)
def topk(x: Array, *, k: int, dim: int, largest: bool, sorted: bool) -> tuple[Array, Array]:
    rows = x.swapaxes(dim, -1)
    if 0 < k < rows.shape[-1] // _FEW and not np.isnan(rows).any():
        places = _best_places(rows, k, largest)
        order = np.take_along_axis(
            places, _order(np.take_along_axis(rows, places, -1), largest), -1
        )
    else:
        order = _order(rows, largest)[..., :k]
    return np.take_along_axis(rows, order, -1).swapaxes(dim, -1), order.swapaxes(dim, -1)


def _order(rows: Array, descending: bool) -> Any:
    if descending:  # Sorted backward and read backward, equal elements keep their order.
        return rows.shape[-1] - 1 - np.argsort(rows[..., ::-1], kind="stable")[..., ::-1]
    return np.argsort(rows, kind="stable")


def _best_places(rows: Array, k: int, largest: bool) -> Any:
    """Where the k best of each row are, in linear time. Of those as good as the k-th, the first."""
    rank = -k if largest else k - 1
    bar = np.partition(rows, rank)[..., [rank]]
    better, level = rows > bar if largest else rows < bar, rows == bar
    room = k - np.count_nonzero(better, -1, keepdims=True)
    if (np.count_nonzero(level, -1, keepdims=True) > room).any():
        level &= level.cumsum(-1) <= room
    return np.flatnonzero(better | level).reshape(*rows.shape[:-1], k) % rows.shape[-1]
