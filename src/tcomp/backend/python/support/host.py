"""The `host` dialect in numpy. Each op means what its namesake in StableHLO does.

A body is a function on scalars that also works on whole arrays, and gives a list.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tcomp.backend.python.support.tensors import Array, Ints, cast, widen
from tcomp.scalar.arrays import ordinal

Arrays = Sequence[Array]
Body = Callable[..., Arrays]


def while_loop(operands: Arrays, count: int, condition: Body, body: Body, limit: int) -> Arrays:
    carried, fixed, steps = operands[:count], operands[count:], 0
    while condition(*carried, *fixed)[0]:
        if steps >= limit:
            raise ValueError(f"a loop has not ended after {limit:,} steps, which is the limit")
        carried, steps = body(*carried, *fixed), steps + 1
    return carried


def switch(operands: Arrays, branches: Sequence[Body]) -> Arrays:
    index = int(operands[0])
    return branches[index if 0 <= index < len(branches) else -1](*operands[1:])


def require(x: Array, message: str, within: Ints | None = None) -> Arrays:
    x = widen(x)
    wrong = ~((x >= within[0]) & (x <= within[1])) if within else x == 0
    if wrong.any():
        raise ValueError(f"{message}, got {x[wrong][0]!s}" if within else message)
    return []


def check(actual: Array, expected: Array, measure: str, least: float, most: float) -> Arrays:
    a, b = widen(actual), widen(expected)
    if measure == "ulps":
        gaps = (ordinal(actual) + np.signbit(a)).astype(object) - ordinal(expected) - np.signbit(b)
    else:
        gaps = a.astype(object) - b.astype(object)
    same = (a == b) | ((measure != "equal") & np.isnan(a) & np.isnan(b))
    gaps = np.where(same, 0, np.where(np.isfinite(a) & np.isfinite(b), np.abs(gaps), np.inf))
    if wrong := np.count_nonzero((gaps < least) | (gaps > most)):
        raise AssertionError(f"the program's own check fails for {wrong} of {a.size} elements")
    return []


def apply(operands: Arrays, body: Body, shape: Ints) -> Arrays:
    return [np.broadcast_to(body(*operands)[0], shape)]


def reinterpret(x: Array, target: Any, shape: Ints) -> Arrays:
    flat = x.flatten()
    raw = np.packbits(flat, bitorder="little") if x.dtype == bool else flat.view(np.uint8)
    raw = np.unpackbits(raw, bitorder="little") if target is bool else raw
    return [raw.view(target).reshape(shape)]


def clamped_box(starts: Arrays, sizes: Ints, shape: Ints) -> tuple[slice, ...]:
    bounds = zip(map(int, starts), sizes, shape, strict=True)
    return tuple(slice(at := max(min(start, n - size), 0), at + size) for start, size, n in bounds)


def dynamic_slice(operands: Arrays, sizes: Ints) -> Arrays:
    x, *starts = operands
    return [x[clamped_box(starts, sizes, x.shape)]]


def dynamic_update_slice(operands: Arrays) -> Arrays:
    x, update, *starts = operands
    result = x.copy()
    result[clamped_box(starts, update.shape, x.shape)] = update
    return [result]


def window_places(
    within: Ints, indices: Array, shape: Ints, numbers: Sequence[Any], clamp: bool
) -> list[Array]:
    """For each element of a gather's result or a scatter's update, its index in the operand."""
    window, collapsed, batch, index_batch, indexed, vector = numbers
    grid = np.indices(shape, sparse=True)
    outer = [grid[axis] for axis in range(len(shape)) if axis not in window]
    vectors = indices[None] if vector == indices.ndim else np.moveaxis(indices, vector, 0)
    far = vectors.astype(np.float64).clip(-(2**53), 2**53).astype(np.int64)  # Safe to add to.
    spans, places = iter(window), []
    for axis, size in enumerate(within):
        start = far[(indexed.index(axis), *outer)] if axis in indexed else 0
        if axis in batch:
            paired = index_batch[batch.index(axis)]
            start = outer[paired - (paired > vector)]
        offsets = np.zeros((), int) if axis in collapsed + batch else grid[next(spans)]
        start = np.clip(start, 0, size - offsets.size) if clamp else start
        places.append(np.broadcast_to(start + offsets, shape))
    return places


def gather_windows(x: Array, indices: Array, shape: Ints, numbers: Sequence[Any]) -> Arrays:
    places = window_places(x.shape, indices, shape, numbers, clamp=True)
    return [np.broadcast_to(x[tuple(places)], shape)]


def scatter_windows(
    operands: Arrays, dtypes: Sequence[Any], body: Body, numbers: Sequence[Any]
) -> Arrays:
    count = len(dtypes)
    shape, updates = operands[0].shape, operands[count + 1 : 2 * count + 1]
    flat, inside = np.zeros(updates[0].shape, int), np.ones(updates[0].shape, bool)
    places = window_places(shape, operands[count], flat.shape, numbers, clamp=False)
    for size, place in zip(shape, places, strict=True):
        flat, inside = flat * size + place, inside & (place >= 0) & (place < size)
    results = [cast(x, dtype).flatten() for x, dtype in zip(operands, dtypes, strict=False)]
    combine_at(results, flat[inside], [x[inside] for x in updates], body)
    return [x.reshape(shape) for x in results]


def combine_at(targets: Arrays, places: Array, updates: Arrays, body: Body) -> None:
    """All are vectors. Each round takes the first update that is left for each place."""
    waiting = np.arange(len(places))
    while waiting.size:
        at, first = np.unique(places[waiting], return_index=True)
        combined = body(*(x[at] for x in targets), *(x[waiting[first]] for x in updates))
        for target, values in zip(targets, combined, strict=True):
            target[at] = values
        waiting = np.delete(waiting, first)


def fold(terms: Arrays, initial: Arrays, body: Body) -> Arrays:
    """Along the first axis, in order. Many terms go by neighbouring pairs first."""
    while (count := len(terms[0])) > 64:
        even = count - count % 2
        pairs = body(*(x[0:even:2] for x in terms), *(x[1:even:2] for x in terms))
        terms = [
            np.concatenate([np.broadcast_to(pair, x[1::2].shape), cast(x[even:], pair.dtype)])
            for pair, x in zip(pairs, terms, strict=True)
        ]
    for i in range(count):
        initial = body(*initial, *(x[i] for x in terms))
    return [np.broadcast_to(x, terms[0].shape[1:]) for x in initial]


def reduce_with(operands: Arrays, count: int, body: Body, dimensions: Ints, shape: Ints) -> Arrays:
    length = math.prod(operands[0].shape[axis] for axis in dimensions)
    moved = (np.moveaxis(x, sorted(dimensions), range(len(dimensions))) for x in operands[:count])
    return fold([x.reshape(length, *shape) for x in moved], operands[count : 2 * count], body)


def window_taps(within: Ints, shape: Ints, axes: Sequence[Ints]) -> Iterator[Array]:
    """For each element of a window, the flat index that it reads at each position, or -1.

    Each axis has a window's size, stride and dilation, the input's dilation, and low padding.
    """
    grid = np.indices(shape, sparse=True)
    for offsets in np.ndindex(*(size for size, *_ in axes)):
        flat, inside = np.zeros(shape, int), np.ones(shape, bool)
        for axis, (_, stride, dilation, spread, low) in enumerate(axes):
            at, gap = np.divmod(grid[axis] * stride + offsets[axis] * dilation - low, spread)
            flat = flat * within[axis] + at
            inside &= (gap == 0) & (at >= 0) & (at < within[axis])
        yield np.where(inside, flat, -1)


def reduce_windows(
    operands: Arrays, count: int, body: Body, shape: Ints, axes: Sequence[Ints]
) -> Arrays:
    totals = operands[count : 2 * count]
    inputs = [np.append(x, fill) for x, fill in zip(operands, totals, strict=False)]
    for tap in window_taps(operands[0].shape, shape, axes):
        totals = body(*totals, *(x[tap] for x in inputs))
    return [np.broadcast_to(x, shape) for x in totals]


def select_and_scatter(
    operands: Arrays, dtype: Any, bodies: Sequence[Body], axes: Sequence[Ints]
) -> Arrays:
    (x, source, initial), (keeps, combine) = operands[:3], bodies
    values, chosen = np.append(x, initial), np.full(source.shape, -1)
    for tap in window_taps(x.shape, source.shape, axes):
        kept = (chosen >= 0) & keeps(values[chosen], values[tap])[0]
        chosen = np.where(kept | (tap < 0), chosen, tap)
    result = np.full(x.size, cast(initial, dtype))
    combine_at([result], chosen[chosen >= 0], [source[chosen >= 0]], combine)
    return [result.reshape(x.shape)]


def sort_with(operands: Arrays, count: int, body: Body, dimension: int) -> Arrays:
    """A bitonic network, made stable by each element's first place."""
    rows = [np.moveaxis(x, dimension, 0).copy() for x in operands[:count]]
    rows.append(np.indices(rows[0].shape)[0])
    places = np.arange(len(rows[0]))
    for level in range(max(len(places) - 1, 0).bit_length()):
        for mask in ((2 << level) - 1, *(1 << bit for bit in reversed(range(level)))):
            low = places[(places < places ^ mask) & (places ^ mask < len(places))]
            pairs = [(x[low], x[low ^ mask]) for x in rows]
            before = body(*(x for a, b in pairs[:-1] for x in (a, b)))[0]
            after = body(*(x for a, b in pairs[:-1] for x in (b, a)))[0]
            swap = np.where(before == after, pairs[-1][0] > pairs[-1][1], after)
            for x, (a, b) in zip(rows, pairs, strict=True):
                x[low], x[low ^ mask] = np.where(swap, b, a), np.where(swap, a, b)
    return [np.moveaxis(x, 0, dimension) for x in rows[:-1]]


def top_k(x: Array, k: int) -> Arrays:
    order = np.argsort(~ordinal(x), kind="stable")[..., :k]
    return [np.take_along_axis(x, order, -1), order]


def cholesky(a: Array, lower: bool) -> Arrays:
    """A matrix that is not positive definite gives NaN."""
    given = (a if lower else a.swapaxes(-1, -2)).astype(np.float64)
    factor = np.tril(np.full(a.shape, np.nan))
    for matrix in np.ndindex(a.shape[:-2]):
        with suppress(np.linalg.LinAlgError):
            factor[matrix] = np.linalg.cholesky(given[matrix])
    return [factor if lower else factor.swapaxes(-1, -2)]


def triangular_solve(
    a: Array, b: Array, left_side: bool, lower: bool, unit_diagonal: bool, transpose_a: str
) -> Arrays:
    a, x = (np.tril(a) if lower else np.triu(a)).astype(np.float64), b.astype(np.float64)
    if left_side == (transpose_a != "NO_TRANSPOSE"):
        a, lower = a.swapaxes(-1, -2), not lower
    rows = x if left_side else x.swapaxes(-1, -2)
    for i in range(a.shape[-1])[:: 1 if lower else -1]:
        rest = slice(i + 1, None) if lower else slice(i)
        rows[..., i, :] /= 1 if unit_diagonal else a[..., i, i, None]
        rows[..., rest, :] -= a[..., rest, i, None] * rows[..., i, None, :]
    return [x]
