"""Generics: their operands on the loops, their bodies as expressions, and their reductions.

A generic that reads a reduction of its own rows, still owed, takes the folds in. So a softmax or a
norm, which linalg spells with four or five generics, is one kernel.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any

from tcomp.core.dtypes import DType, Shape, ceil_div
from tcomp.layout.access import row_major_strides
from tcomp.runtime.kernels.linalg.generic import ZERO, Generic, evaluate_index
from tcomp.runtime.kernels.linalg.scalars import ASSOCIATIVE, NAMES, Body
from tcomp.runtime.native.arith import computed
from tcomp.runtime.native.expressions import Expression, Fold, apply
from tcomp.runtime.native.gpu import affine
from tcomp.runtime.native.gpu.affine import Affine, axes, flattened, unflattened
from tcomp.runtime.native.gpu.fetches import (
    Counter,
    Element,
    Inside,
    Running,
    broadcast,
    compact,
    contents,
    is_large,
    reindexed,
    where_inside,
)
from tcomp.runtime.native.gpu.kernels.loops import BUSY, Spread, Stepping
from tcomp.runtime.native.gpu.lowering.rule import Bound, Rules, Site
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
    return _evaluate(site, {**body, "loops": shape}, arguments, body["yielded"])


@rules.add("linalg.generic", "linalg.fill", "linalg.matmul", "linalg.batch_matmul")
@rules.add("linalg.contract")
def generic(site: Site, *operands: Expression, **attributes: Any) -> list[Expression]:
    loops, reduced, outputs = (attributes[key] for key in ("loops", "reduced", "outputs"))
    if not all(loops):
        return [operands[output] for output in outputs]
    counters, maps = axes(loops), attributes["maps"]
    places = [[affine.ZERO + evaluate_index(i, counters) for i in each] for each in maps]
    folds = Generic(attributes).folds
    spread: Spread | None
    if folds:
        spread = Spread.of(loops, reduced, _rows_are_dense(places, reduced))
    else:
        spread = None if reduced else _spread_read(site.schedule, operands, loops, places)
    arguments = [
        _on_loops(site.schedule, x, dtype, loops, place, spread, bool(reduced))
        for x, dtype, place in zip(operands, site.types, places, strict=True)
    ]

    how: Spread | Producer | None = spread
    if folds:
        totals = []
        for (ufunc, factors), output in zip(folds, outputs, strict=True):
            combine, old = ASSOCIATIVE[ufunc], arguments[output]
            total = _folded(
                site.schedule, combine, _evaluate(site, attributes, arguments, factors), spread
            )
            totals.append(
                total if combine is m.add and old.constant == 0 else apply(combine, total, old)
            )
        how = spread if any(map(_has_folds, totals)) else None
    elif reduced:
        starts = tuple(arguments[output] for output in outputs)
        totals = [Expression(loops, (Running(x.dtype, i),)) for i, x in enumerate(starts)]
        for output, total in zip(outputs, totals, strict=True):
            arguments[output] = total
        updates = tuple(_evaluate(site, attributes, arguments, attributes["yielded"]))
        how = partial(Stepping, spread=Spread(reduced), starts=starts, updates=updates)
    else:
        totals = _evaluate(site, attributes, arguments, attributes["yielded"])
    return [
        _written(site.schedule, total.converted(spec.dtype), spec.dtype, operands[i], maps[i], how)
        for total, spec, i in zip(totals, site.results, outputs, strict=True)
    ]


def _has_folds(x: Expression) -> bool:
    return any(isinstance(step, Fold) for step in x.steps)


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


def _evaluate(
    site: Site, body: Mapping[str, Any], arguments: Sequence[Expression], wanted: Sequence[int]
) -> list[Expression]:
    loops, types = body["loops"], [DType.of(name) for name in body["types"]]
    values, needed = dict(enumerate(arguments)), Body(body).needed_for(wanted)
    for number, step in enumerate(body["steps"], len(arguments)):
        if number not in needed:
            continue
        operands = [values[each] for each in step["operands"]]
        if "value" in step:
            values[number] = Expression.full(loops, step["value"], types[number])
        elif "loop" in step:
            values[number] = Expression(loops, (Counter(DType.I64, axes(loops)[step["loop"]]),))
        elif step["op"] == "tensor.extract":
            values[number] = _extracted(site, step, loops, *operands)
        else:
            declared = [types[each] for each in step["operands"]]
            x = computed(step, operands, declared, types[number])
            is_cut = is_large(x, 2) and not body.get("reduced") and not _has_folds(x)
            values[number] = site.schedule.copied(x, x.dtype) if is_cut else x
    return [values[each] for each in wanted]


def _extracted(
    site: Site, step: Mapping[str, Any], loops: Shape, table: Expression, *indices: Expression
) -> Expression:
    if not indices:
        return table
    (element,), base, further = table.steps, affine.ZERO, list[Expression]()
    assert isinstance(element, Element)
    walks = zip(indices, table.shape, row_major_strides(table.shape), strict=True)
    for axis, (index, size, stride) in enumerate(walks):
        last = index.steps[-1]
        if isinstance(last, Counter) and Inside.of(last.index, size).is_certain:
            base += last.index * stride
        else:
            site.bounds.append(
                Bound(site.schedule.place.op, _farthest(site, index), step, axis, size)
            )
            further.append(index * stride)
    if not further:
        return Expression(loops, (Element.of(element.buffer, base),))
    steps = reduce(Expression.__add__, further).steps
    return Expression(loops, (*steps, Element.of(element.buffer, base, len(steps) - 1)))


def _farthest(site: Site, index: Expression) -> Buffer:
    """Unsigned, a negative index is the greatest."""
    if any(isinstance(step, Running | Fold) for step in index.steps):
        raise NotImplementedError("an index that depends on its own reduction")
    unsigned, buffer = compact(index).converted(DType.U64), Buffer(DType.U64, 1)
    spread = Spread.of(unsigned.shape, (*range(len(index.shape)),), rows_are_dense=True)
    site.schedule.owe(unsigned.folded(m.maximum), Element.of(buffer, affine.ZERO), spread)
    return site.schedule.stored(contents(buffer, ()), DType.U64)


def _folded(
    schedule: Schedule, combine: Function, factors: Sequence[Expression], spread: Spread | None
) -> Expression:
    assert spread is not None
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
