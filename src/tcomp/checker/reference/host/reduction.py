"""Reductions from left to right, windows by their indices, and sorting by insertion."""

import heapq
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tcomp.checker.reference.host.formula import body, stored
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.rule import Rules, widened
from tcomp.checker.reference.scalar import total_rank
from tcomp.core.dtypes import Array, Shape
from tcomp.dialects import host, stablehlo
from tcomp.ir.types import spec_of

rules = Rules()


@rules.of(host.ReduceOp)
def _reduce(op: host.ReduceOp, run: Run, *operands: Array) -> list[Array]:
    combine, count, shape = body(op, 0, run, operands), len(op.results), operands[0].shape
    axes = sorted(op.ints("dimensions"))
    totals = [np.broadcast_to(x, spec_of(op.results[0]).shape) for x in operands[count : 2 * count]]
    for position in np.ndindex(*(shape[axis] for axis in axes)):
        at = dict(zip(axes, position, strict=True))
        index = tuple(at.get(axis, slice(None)) for axis in range(len(shape)))
        totals = combine(*totals, *(x[index] for x in operands[:count]))
    return stored(op, run, totals)


def _window_elements(op: stablehlo.Windowed, shape: Shape) -> Iterator[Array]:
    """For each element of the window, the flat index that it reads at each position, or -1."""
    windows, positions = op.windows(), op.positions()
    for offsets in np.ndindex(*(window.size for window in windows)):
        flat, inside = np.zeros(positions, np.int64), np.ones(positions, np.bool_)
        for position, offset, w, size in zip(
            np.indices(positions), offsets, windows, shape, strict=True
        ):
            index, hole = np.divmod(
                position * w.stride + offset * w.dilation - w.low, w.base_dilation
            )
            flat, inside = flat * size + index, inside & (hole == 0) & (index >= 0) & (index < size)
        yield np.where(inside, flat, -1)


def _ending_in(op: host.HasFormulas, i: int, x: Array, last: Array) -> Array:
    """Flat, so that index -1 reads `last`."""
    dtype = spec_of(op.results[i]).dtype
    return np.append(widened(x, dtype), widened(last, dtype))


@rules.of(host.ReduceWindowOp)
def _reduce_window(op: host.ReduceWindowOp, run: Run, *operands: Array) -> list[Array]:
    combine, count = body(op, 0, run, operands), len(op.results)
    inputs = [_ending_in(op, i, operands[i], operands[count + i]) for i in range(count)]
    totals: Sequence[Any] = [x[-1] for x in inputs]
    for index in _window_elements(op, operands[0].shape):
        totals = combine(*totals, *(x[index] for x in inputs))
    return stored(op, run, totals)


@rules.of(host.SelectAndScatterOp)
def _select_and_scatter(op: host.SelectAndScatterOp, run: Run, *operands: Array) -> list[Array]:
    x, source, initial = operands[:3]
    keeps, combine = body(op, 0, run, operands), body(op, 1, run, operands)
    values, chosen = _ending_in(op, 0, x, initial), np.full(source.shape, -1)
    elements = list(_window_elements(op, x.shape))
    for index in elements:
        (kept,) = keeps(values[chosen], values[index])
        chosen = np.where((index < 0) | (kept & (chosen >= 0)), chosen, index)
    result = np.full(x.size, values[-1])
    for index in reversed(elements):  # Of the windows that share a place, the first has it last.
        sent = (chosen == index) & (index >= 0)
        (result[chosen[sent]],) = combine(result[chosen[sent]], source[sent])
    return stored(op, run, [result.reshape(x.shape)])


@rules.of(host.SortOp)
def _sort(op: host.SortOp, run: Run, *operands: Array) -> list[Array]:
    """Each element in turn is put after all that it does not come before, in every row at once."""
    before, axis = body(op, 0, run, operands), op.sorted_axis()
    inputs = [np.moveaxis(x, axis, 0) for x in operands[: len(op.results)]]
    places = np.zeros(inputs[0].shape, np.int64)
    for i in range(len(places)):
        (precedes,) = before(*(side for x in inputs for side in (x[i], x[:i])))
        (follows,) = before(*(side for x in inputs for side in (x[:i], x[i])))
        places[i] = i - (precedes & ~follows).sum(0)
        places[:i] += places[:i] >= places[i]
    order = np.argsort(places, axis=0)
    return [np.moveaxis(np.take_along_axis(x, order, 0), 0, axis) for x in inputs]


@rules.of(host.TopKOp)
def _top_k(op: host.TopKOp, run: Run, x: Array) -> list[Array]:
    ranks, order = total_rank(x.astype(np.float64)), np.empty(spec_of(op.indices).shape, np.int32)
    for row in np.ndindex(x.shape[:-1]):
        order[row] = heapq.nlargest(order.shape[-1], range(x.shape[-1]), ranks[row].item)
    return [np.take_along_axis(x, order, -1), order]
