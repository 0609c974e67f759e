"""Reductions and sorting with any body. The body is called on whole arrays, a few times.

A short reduction goes from left to right, as XLA's does on a CPU. A long one is a tree that keeps
the order of its terms, as StableHLO allows, and so needs an associative body.
"""

import math
from collections.abc import Iterator, Sequence
from functools import singledispatch
from typing import NamedTuple

import numpy as np

from tcomp.core.dtypes import Array, Shape, TensorSpec
from tcomp.runtime.kernels.host.formula import Arrays, Body, Formula, with_formulas
from tcomp.runtime.kernels.kernel import Kernels, stored_as
from tcomp.scalar.arrays import ordinal

kernels = Kernels("host")

_SHORT = 64


def _filled(values: Arrays, shape: Shape) -> list[Array]:
    return [np.broadcast_to(value, shape) for value in values]


def _at(arrays: Arrays, axis: int, index: int | slice) -> list[Array]:
    return [x[(slice(None),) * axis + (index, ...)] for x in arrays]


@kernels.add("reduce")
@with_formulas
def reduce_with(
    *operands: Array, bodies: Sequence[Body], dimensions: Shape, results: Sequence[TensorSpec]
) -> list[Array]:
    combine, count, shape = bodies[0], len(results), results[0].shape
    axes, length = sorted(dimensions), math.prod(operands[0].shape[axis] for axis in dimensions)
    terms = [
        np.moveaxis(x, axes, range(len(axes))).reshape(length, *shape) for x in operands[:count]
    ]
    while (length := len(terms[0])) > _SHORT:
        pairs = combine(*_at(terms, 0, slice(0, length - 1, 2)), *_at(terms, 0, slice(1, None, 2)))
        odd = _at(terms, 0, slice(length - length % 2, None))
        terms = [np.concatenate([x, y.astype(x.dtype)]) for x, y in zip(pairs, odd, strict=True)]
    totals = _filled(operands[count : 2 * count], shape)
    for i in range(length):
        totals = combine(*totals, *_at(terms, 0, i))
    return list(map(np.array, totals))


class _Windows(NamedTuple):
    sizes: Shape
    strides: Shape
    dilations: Shape
    positions: Shape

    def taps(self) -> Iterator[tuple[slice, ...]]:
        """For each element of the window in turn, what it falls on as the window slides."""
        for offsets in np.ndindex(*self.sizes):
            yield tuple(self.tap(axis, offset) for axis, offset in enumerate(offsets))

    def tap(self, axis: int, offset: int) -> slice:
        first, stride = offset * self.dilations[axis], self.strides[axis]
        return slice(first, first + self.positions[axis] * stride, stride)


def _padded(x: Array, fill: Array, padding: Array | None, dilations: Shape | None = None) -> Array:
    sides = [(0, 0)] * x.ndim if padding is None else np.reshape(padding, (-1, 2)).tolist()
    sizes, placed, kept = [], [], []
    for n, (low, high), dilation in zip(x.shape, sides, dilations or (1,) * x.ndim, strict=True):
        end = max(low, 0) + max((n - 1) * dilation + 1, 0)
        sizes.append(end + max(high, 0))
        placed.append(slice(max(low, 0), end, dilation))
        kept.append(slice(max(-low, 0), max(end + high, 0)))
    whole = np.full(sizes, fill, x.dtype)
    whole[tuple(placed)] = x
    return np.asarray(whole[tuple(kept)])


@kernels.add("reduce_window")
@with_formulas
def reduce_window(
    *operands: Array,
    bodies: Sequence[Body],
    window_dimensions: Shape,
    window_strides: Shape | None = None,
    window_dilations: Shape | None = None,
    base_dilations: Shape | None = None,
    padding: Array | None = None,
    results: Sequence[TensorSpec],
) -> list[Array]:
    combine, count, shape = bodies[0], len(results), results[0].shape
    ones, initial = (1,) * len(shape), operands[count : 2 * count]
    windows = _Windows(window_dimensions, window_strides or ones, window_dilations or ones, shape)
    inputs = [
        _padded(x, v, padding, base_dilations) for x, v in zip(operands, initial, strict=False)
    ]
    totals = _filled(initial, shape)
    if math.prod(windows.sizes) <= _SHORT:
        for tap in windows.taps():
            totals = combine(*totals, *(x[tap] for x in inputs))
    elif 0 not in shape:
        for axis in reversed(range(len(shape))):
            inputs = _slide(combine, inputs, windows, axis)
        totals = combine(*totals, *inputs)
    return list(map(np.array, totals))


def _slide(combine: Body, runs: list[Array], windows: _Windows, axis: int) -> list[Array]:
    """Windows along one axis, from runs that double in length: one of 13 is 1 + 4 + 8."""
    size, totals = windows.sizes[axis], None
    for length in (1 << bit for bit in range(size.bit_length())):
        if gap := length // 2 * windows.dilations[axis]:
            runs = combine(*_at(runs, axis, slice(-gap)), *_at(runs, axis, slice(gap, None)))
        if size & length:
            part = _at(runs, axis, windows.tap(axis, size % length))
            totals = part if totals is None else combine(*totals, *part)
    assert totals is not None
    return totals


@kernels.add("select_and_scatter")
@with_formulas
def select_and_scatter(
    *operands: Array,
    bodies: Sequence[Body],
    window_dimensions: Shape,
    window_strides: Shape | None = None,
    padding: Array | None = None,
    result: TensorSpec,
) -> Array:
    (x, source, initial), ones = operands[:3], (1,) * len(window_dimensions)
    keeps, combine = bodies
    windows = _Windows(window_dimensions, window_strides or ones, ones, source.shape)
    values = _padded(x, initial, padding)
    places = _padded(np.arange(x.size).reshape(x.shape), np.array(-1), padding)
    best, chosen = np.zeros_like(source), np.full(source.shape, -1)
    for tap in windows.taps() if source.size else ():
        takes = (places[tap] >= 0) & ((chosen < 0) | ~keeps(best, values[tap])[0])
        best, chosen = np.where(takes, values[tap], best), np.where(takes, places[tap], chosen)
    totals = np.full(x.size, stored_as(initial, result.dtype))
    combine_into(combine, [totals], chosen[chosen >= 0], [source[chosen >= 0]])
    return totals.reshape(x.shape)


@singledispatch
def combine_into(combine: Body, targets: Arrays, places: Array, updates: Arrays) -> None:
    """`targets[p] = combine(targets[p], update)` for each place p in turn. All are vectors."""
    # Round k takes the k-th update of each place, so that no round names a place twice.
    order = np.argsort(places, kind="stable")
    rounds = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    by_round = order[np.argsort(rounds, kind="stable")]
    for batch in np.split(by_round, np.cumsum(np.bincount(rounds))[:-1]):
        at = places[batch]
        combined = combine(*(x[at] for x in targets), *(x[batch] for x in updates))
        for target, values in zip(targets, combined, strict=True):
            target[at] = values


@combine_into.register
def _combine_at_once(combine: Formula, targets: Arrays, places: Array, updates: Arrays) -> None:
    """A formula, unlike a script's function, can tell that numpy does the same in one call."""
    if len(targets) == 1 and combine.results == (1,):
        targets[0][places] = updates[0]  # The last write stands.
    elif (ufunc := combine.as_ufunc(targets[0].dtype)) is not None:
        ufunc.at(targets[0], places, updates[0].astype(targets[0].dtype, copy=False))
    else:
        combine_into.dispatch(object)(combine, targets, places, updates)


@kernels.add("sort", exact=True)
@with_formulas
def sort_with(
    *operands: Array,
    bodies: Sequence[Body],
    dimension: int,
    is_stable: bool = False,
    results: Sequence[TensorSpec],
) -> list[Array]:
    """By a sorting network, which gives a permutation whatever the comparator says."""
    before = bodies[0]
    rows = [np.array(np.moveaxis(x, dimension, -1)) for x in operands[: len(results)]]
    origins = np.array(np.broadcast_to(np.arange(rows[0].shape[-1]), rows[0].shape))
    for low, high in _merge_exchange(origins.shape[-1]):
        pairs = [(x[..., low], x[..., high]) for x in (*rows, origins)]
        (ordered,) = before(*(x for pair in pairs[:-1] for x in pair))
        (inverted,) = before(*(x for pair in pairs[:-1] for x in pair[::-1]))
        swap = np.where(ordered == inverted, np.greater(*pairs[-1]), inverted)
        for x, (a, b) in zip((*rows, origins), pairs, strict=True):
            x[..., low], x[..., high] = np.where(swap, b, a), np.where(swap, a, b)
    return [np.moveaxis(x, -1, dimension) for x in rows]


def _merge_exchange(count: int) -> Iterator[tuple[Array, Array]]:
    """Batcher's network for any length (Knuth, algorithm 5.2.2M), as stages of disjoint pairs.

    >>> [(low.tolist(), high.tolist()) for low, high in _merge_exchange(4)]
    [([0, 1], [2, 3]), ([0, 2], [1, 3]), ([1], [2])]
    """
    powers = [1 << bit for bit in reversed(range(max(count - 1, 0).bit_length()))]
    for p in powers:
        for distance, side in [(p, 0), *((q - p, p) for q in powers if q > p)]:
            low = np.flatnonzero(np.arange(count - distance) & p == side)
            yield low, low + distance


@kernels.add("top_k", exact=True)
def top_k(x: Array, *, k: int) -> list[Array]:
    order = np.argsort(~ordinal(x), kind="stable")[..., :k]
    return [np.take_along_axis(x, order, -1), order.astype(np.int32)]
