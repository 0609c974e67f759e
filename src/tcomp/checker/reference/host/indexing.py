"""Gather and scatter, one slice at a time."""

from collections.abc import Iterator, Sequence

import numpy as np

from tcomp.checker.reference.host.formula import body, stored
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.rule import Rules, widened
from tcomp.core.dtypes import Array, Shape
from tcomp.dialects import host
from tcomp.dialects.stablehlo import Indexing
from tcomp.ir.types import spec_of

rules = Rules()

Index = tuple[int | slice, ...]


def _clamped(starts: Sequence[int | Array], sizes: Sequence[int], shape: Shape) -> Index:
    firsts = [
        sorted((0, int(i), n - size))[1] for i, size, n in zip(starts, sizes, shape, strict=True)
    ]
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes, strict=True))


@rules.of(host.DynamicSliceOp)
def _dynamic_slice(op: host.DynamicSliceOp, run: Run, x: Array, *starts: Array) -> list[Array]:
    return [np.asarray(x[_clamped(starts, op.spec.shape, x.shape)])]


@rules.of(host.DynamicUpdateSliceOp)
def _dynamic_update_slice(
    op: host.DynamicUpdateSliceOp, run: Run, x: Array, update: Array, *starts: Array
) -> list[Array]:
    result = x.astype(update.dtype if update.itemsize > x.itemsize else x.dtype)
    result[_clamped(starts, update.shape, x.shape)] = update
    return [result]


def _slices(
    indexing: Indexing, indices: Array, rank: int, shape: Shape
) -> Iterator[tuple[Index, list[int], list[int]]]:
    """For each slice: its place among all of them, which have `shape`; its start; its sizes."""
    batch_axes = [axis for axis in range(len(shape)) if axis not in indexing.window]
    spanned = dict(zip(indexing.spanned(rank), indexing.window_of(shape), strict=True))
    if indexing.vector == indices.ndim:
        indices = indices[..., None]
    for batch in np.ndindex(*(shape[axis] for axis in batch_axes)):
        position = (*batch[: indexing.vector], slice(None), *batch[indexing.vector :])
        start = dict(zip(indexing.indexed, indices[position].tolist(), strict=True))
        for axis, index_axis in zip(indexing.batch, indexing.index_batch, strict=True):
            start[axis] = position[index_axis]
        at = dict(zip(batch_axes, batch, strict=True))
        yield (
            tuple(at.get(axis, slice(None)) for axis in range(len(shape))),
            [start.get(axis, 0) for axis in range(rank)],
            [spanned.get(axis, 1) for axis in range(rank)],
        )


@rules.of(host.GatherOp)
def _gather(op: host.GatherOp, run: Run, x: Array, indices: Array) -> list[Array]:
    result = np.empty(op.spec.shape, x.dtype)
    for place, start, sizes in _slices(op.indexing, indices, x.ndim, result.shape):
        result[place] = x[_clamped(start, sizes, x.shape)].reshape(op.window())
    return [result]


@rules.of(host.ScatterOp)
def _scatter(op: host.ScatterOp, run: Run, *operands: Array) -> list[Array]:
    combine, count, shape = body(op, 0, run, operands), len(op.results), operands[0].shape
    results = [
        widened(x, spec_of(r).dtype).copy() for x, r in zip(operands, op.results, strict=False)
    ]
    indices, updates = operands[count], operands[count + 1 : 2 * count + 1]
    for place, start, sizes in _slices(op.indexing, indices, len(shape), updates[0].shape):
        rows = zip(start, sizes, shape, strict=True)
        inside = [range(max(first, 0), min(first + size, n)) for first, size, n in rows]
        if not all(inside):
            continue
        target = tuple(slice(r.start, r.stop) for r in inside)
        part = tuple(slice(r.start - i, r.stop - i) for r, i in zip(inside, start, strict=True))
        new = (np.reshape(update[place], sizes)[part] for update in updates)
        combined = map(np.array, combine(*(result[target] for result in results), *new))
        for result, values in zip(results, list(combined), strict=True):
            result[target] = values
    return stored(op, run, results)
