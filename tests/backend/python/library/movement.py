"""Ops that rearrange, index and sort, in numpy. They take the library's arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tcomp.backend.python.support.tensors import Array, Ints, cast


def take_slice(x: Array, begins: Ints, ends: Sequence[int | None], steps: Ints) -> Any:
    return x[tuple(map(slice, begins, ends, steps))]


def pad(x: Array, padding: Sequence[Ints], value: float) -> Any:
    return np.pad(x, padding, constant_values=cast(value, x.dtype)) if padding else x


def checked(indices: Array, count: int) -> Array:
    assert ((indices >= 0) & (indices < count)).all()
    return indices.astype(np.intp)


def embedding(indices: Array, weight: Array) -> Any:
    table = weight.reshape(weight.shape[-2:])
    return table[checked(indices, len(table))]


def places_along(x: Array, dim: int, index: Array) -> tuple[Array, ...]:
    places: list[Any] = list(np.indices(index.shape))
    places[dim] = checked(index, x.shape[dim])
    return tuple(places)


def gather(x: Array, dim: int, index: Array) -> Any:
    return x[places_along(x, dim, index)]


def scatter(x: Array, dim: int, index: Array, src: Array, reduce: str | None = None) -> Any:
    result = x.astype(np.float64 if x.dtype.kind == "f" else x.dtype)
    if reduce is None:
        result[places_along(x, dim, index)] = src
    else:
        combine = {"add": np.add, "multiply": np.multiply, "amin": np.minimum, "amax": np.maximum}
        combine[reduce].at(result, places_along(x, dim, index), src)
    return result


def update_cache(cache: Array, update: Array, position: int) -> Any:
    assert update.shape[2] == len(cache)
    return paged_update_cache(cache, update.swapaxes(1, 2), [position] * len(cache))


def paged_update_cache(cache: Array, update: Array, update_idxs: Ints) -> Any:
    updated = cache.copy()
    updated[np.arange(len(cache)), :, checked(np.array(update_idxs), cache.shape[2])] = update[0]
    return updated


def fill_cache(cache: Array, fill: Array, user: int, update_idx: int) -> Any:
    (entries,), end = fill, update_idx + fill.shape[2]
    assert update_idx % 32 == 0
    assert end % 32 == 0 or end == cache.shape[2]
    filled = cache.copy()
    filled[user, :, update_idx:end] = entries
    return filled


def sort(x: Array, dim: int, descending: bool) -> tuple[Array, Array]:
    if descending:
        order = x.shape[dim] - 1 - np.flip(np.argsort(np.flip(x, dim), dim, "stable"), dim)
    else:
        order = np.argsort(x, dim, "stable")
    return np.take_along_axis(x, order, dim), order


def topk(x: Array, k: int, dim: int, largest: bool) -> tuple[Array, Array]:
    values, order = sort(x, dim, largest)
    return values.take(range(k), dim), order.take(range(k), dim)
