"""Generics: their operands on the loops, their reductions, and their results.

A generic that reads a reduction of its own rows, still owed, takes the folds in. So a softmax or a
norm, which linalg spells with four or five generics, is one kernel.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from tcomp.core.dtypes import DType, Shape, ceil_div
from tcomp.runtime.kernels.linalg.generic import ZERO, Generic, evaluate_index
from tcomp.runtime.kernels.linalg.scalars import ASSOCIATIVE, NAMES, tables
from tcomp.runtime.native.expressions import Expression, Fold, apply
from tcomp.runtime.native.gpu import affine
from tcomp.runtime.native.gpu.affine import Affine, axes, flattened, unflattened
from tcomp.runtime.native.gpu.fetches import (
    Element,
    Inside,
    Running,
    broadcast,
    contents,
    reindexed,
    where_inside,
)
from tcomp.runtime.native.gpu.kernels.loops import BUSY, Spread, Stepping
from tcomp.runtime.native.gpu.lowering.body import evaluate, has_folds
from tcomp.runtime.native.gpu.lowering.rule import Rules, Site
from tcomp.runtime.native.gpu.schedule import Owed, Producer, Schedule
from tcomp.runtime.native.views import Buffer
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Function

rules = Rules()

_TAKEN_IN = 128
"""The most steps that a kernel takes over from an earlier reduction."""
_PIECE = 1 << 14
"""A few rows that are much longer than this are first reduced in such pieces."""


@rules.add(*NAMES)
def scalar_op(site: Site, *operands: Expression, **body: Any) -> list[Expression]:
    shape = site.result.shape
    arguments = [reindexed(x, shape, axes(x.shape)) for x in operands]
    return evaluate(site, {**body, "loops": shape}, arguments, body["yielded"])


@rules.add("linalg.generic", "linalg.fill", "linalg.matmul", "linalg.batch_matmul")
@rules.add("linalg.contract")
def generic(site: Site, *operands: Expression, **attributes: Any) -> list[Expression]:
    loops, reduced, outputs = (attributes[key] for key in ("loops", "reduced", "outputs"))
    if not all(loops):
        return [operands[output] for output in outputs]
    counters, maps = axes(loops), attributes["maps"]
    places = [[affine.ZERO + evaluate_index(i, counters) for i in each] for each in maps]
    folds, schedule = Generic(attributes).folds, site.schedule
    spread = Spread.of(loops, reduced, _rows_are_dense(places, reduced)) if folds else None
    taken_in = None  # An index is checked by a kernel of its own, so it can hold no fold.
    if not tables(attributes):
        taken_in = spread if reduced else _spread_read(schedule, operands, loops, places)
    arguments = [
        _on_loops(schedule, x, dtype, loops, place, taken_in, bool(reduced))
        for x, dtype, place in zip(operands, site.types, places, strict=True)
    ]

    how: Spread | Producer | None = taken_in
    if spread:
        totals = []
        for (ufunc, factors), output in zip(folds, outputs, strict=True):
            combine, old = ASSOCIATIVE[ufunc], arguments[output]
            terms = evaluate(site, attributes, arguments, factors)
            total, is_fresh = _folded(schedule, combine, terms, spread), old.constant == 0
            totals.append(total if combine is m.add and is_fresh else apply(combine, total, old))
        how = spread if any(map(has_folds, totals)) else None
    elif reduced:
        starts = tuple(arguments[output] for output in outputs)
        totals = [Expression(loops, (Running(x.dtype, i),)) for i, x in enumerate(starts)]
        for output, total in zip(outputs, totals, strict=True):
            arguments[output] = total
        updates = tuple(evaluate(site, attributes, arguments, attributes["yielded"]))
        how = partial(Stepping, spread=Spread(reduced), starts=starts, updates=updates)
    else:
        totals = evaluate(site, attributes, arguments, attributes["yielded"])
    return [
        _written(schedule, total.converted(spec.dtype), spec.dtype, operands[i], maps[i], how)
        for total, spec, i in zip(totals, site.results, outputs, strict=True)
    ]


def _rows_are_dense(places: Sequence[Sequence[Affine]], reduced: Shape) -> bool:
    """Whether every operand that is reduced has a reduced loop on its last axis."""
    used = ([index.variables for index in place if index.variables] for place in places)
    return all(each[-1] <= {*reduced} for each in used if any(x & {*reduced} for x in each))


def _same_rows(schedule: Schedule, x: Expression) -> dict[Element, Owed]:
    """The folds that `x` reads just where they are made."""
    return {
        read: owed
        for read, owed in schedule.owed_by(x).items()
        if owed.spread
        and (owed.value.shape, owed.address) == (x.shape, read.index)
        and len(owed.value.steps) <= _TAKEN_IN
    }


def _spread_read(
    schedule: Schedule, operands: Sequence[Expression], loops: Shape, places: Sequence[list[Affine]]
) -> Spread | None:
    """That of a reduction which is broadcast back along its rows."""
    for x, place in zip(operands, places, strict=True):
        for read, owed in _same_rows(schedule, reindexed(x, loops, place)).items():
            if read.buffer.size < math.prod(loops):
                return owed.spread
    return None


def _on_loops(
    schedule: Schedule,
    x: Expression,
    dtype: DType,
    loops: Shape,
    place: Sequence[Affine],
    spread: Spread | None,
    reduces: bool,
) -> Expression:
    """Nothing but a fold's last steps is computed twice. A table for `tensor.extract` is stored."""
    if len(place) != len(x.shape):
        return contents(schedule.stored(x, dtype), x.shape)
    value = reindexed(x, loops, place)
    rows, owed = _same_rows(schedule, value), schedule.owed_by(value)
    if owed and owed == rows and all(each.spread == spread for each in rows.values()):
        return reduce(lambda y, read: y.substituted(read, rows[read].value), rows, value)
    if math.prod(loops) > math.prod(x.shape) or (owed and (spread or reduces)):
        return reindexed(schedule.settled(x, dtype), loops, place)
    return value


def _folded(
    schedule: Schedule, combine: Function, factors: Sequence[Expression], spread: Spread
) -> Expression:
    total, loops = factors[0].folded(combine, *factors[1:]), factors[0].shape
    kept = tuple(1 if axis in spread.reduced else size for axis, size in enumerate(loops))
    along = tuple(size // own for size, own in zip(loops, kept, strict=True))
    rows, terms = math.prod(kept), math.prod(along)
    if terms < 4 * _PIECE or rows * spread.group >= BUSY // 4:
        return total
    shape = (rows, ceil_div(terms, _PIECE), _PIECE)
    row, piece, within = axes(shape)
    term = piece * _PIECE + within
    place = list(map(Affine.__add__, unflattened(row, kept), unflattened(term, along)))
    fold = total.steps[-1]
    assert isinstance(fold, Fold)
    neutral, exists = Expression.full(shape, fold.neutral, fold.dtype), [Inside.of(term, terms)]
    first, *second = (where_inside(exists, reindexed(x, shape, place), neutral) for x in factors)
    partials, totals = Buffer(fold.dtype, rows * shape[1]), Buffer(fold.dtype, rows)
    to = Element.of(partials, row * shape[1] + piece)
    schedule.owe(first.folded(combine, *second), to, Spread.of(shape, (2,), True))
    joined = contents(partials, shape[:2]).folded(combine)
    schedule.owe(joined, Element.of(totals, row), Spread.of(shape[:2], (1,), True))
    return broadcast(contents(totals, kept), loops)


def _written(
    schedule: Schedule,
    total: Expression,
    dtype: DType,
    old: Expression,
    indices: Sequence[Any],
    how: Spread | Producer | None,
) -> Expression:
    """`total`, whose axes are the loops, with the output's. A map may write only part of that."""
    shape = tuple(1 if i == ZERO else size for i, size in zip(indices, old.shape, strict=True))
    if how is None:
        own = dict(zip(indices, axes(shape), strict=True))
        new = reindexed(total, shape, [own.get(i, affine.ZERO) for i in range(len(total.shape))])
    else:
        place = [affine.ZERO if i == ZERO else axes(total.shape)[i] for i in indices]
        buffer = Buffer(dtype, math.prod(shape))
        schedule.owe(total, Element.of(buffer, flattened(place, shape)), how)
        new = contents(buffer, shape)
    place = axes(old.shape)
    return where_inside(map(Inside.of, place, shape), reindexed(new, old.shape, place), old)
