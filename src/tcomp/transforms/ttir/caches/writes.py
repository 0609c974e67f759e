"""Writes along the length of a cache of Users x Heads x Length x Width.

    scatter(%cache, broadcast(%at), %x)              ->   update_cache(%cache, %x, %at)
    dynamic_update_slice(%cache, %x, 0, 0, %at, 0)   ->   fill_cache(%cache, %x, clamp(%at))

A position outside the cache stays what it was: an error in TTIR's scatter, clamped in StableHLO's
dynamic_update_slice, and dropped in its scatter.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import Array, Shape
from tcomp.dialects import host, ttir
from tcomp.dialects.ops.attributes import Combiner
from tcomp.dialects.ops.base import TensorOp, resized, shape_of
from tcomp.dialects.ops.cache import CacheWrite
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import expanded, permuted, reshaped, scalar
from tcomp.transforms.ttir.caches.indices import Index, Indices, aligned, counting, signed
from tcomp.transforms.ttir.fusion.terms import splat_of

LENGTH = 2
"""The axis."""


def start_of(positions: Index, count: int) -> Index | None:
    """What the cache ops take, for positions of Users x Heads x Count x Width.

    That is one position or one for each user, or else the first of a run that all users share.
    """
    start = positions + -counting(LENGTH, (1, 1, count, 1))
    users, *others = start.shape
    return start if max(others) == 1 and 1 in (users, count) else None


def clamped(emit: Emitter, positions: SSAValue, last: int) -> SSAValue:
    positions = signed(emit, positions)
    positions = emit(ttir.MaximumOp(positions, scalar(emit, 0, positions)))
    return emit(ttir.MinimumOp(positions, scalar(emit, last, positions)))


@dataclass(frozen=True)
class Writes:
    indices: Indices
    state: Collection[SSAValue]

    def rules(self) -> dict[type[Operation], Rule]:
        return {
            ttir.ScatterOp: self._scatter,
            ttir.ConcatOp: self._spliced,
            host.DynamicUpdateSliceOp: self._update_slice,
            host.ScatterOp: self._scatter_windows,
        }

    def _scatter(self, op: ttir.ScatterOp, emit: Emitter) -> SSAValue | None:
        if op.along() != LENGTH or op.scatter_reduce_type.data is not Combiner.REPLACE:
            return None
        if not _fits(op.input, shape := shape_of(op.source)):
            return None
        positions = self.indices.index(op.index)
        if positions is None or (start := start_of(positions, shape[LENGTH])) is None:
            return None
        return _written(emit, op.input, op.source, start.emitted(emit, start.shape[0]))

    def _update_slice(self, op: host.DynamicUpdateSliceOp, emit: Emitter) -> SSAValue | None:
        if not _fits(op.operand, shape := shape_of(op.update)):
            return None
        users, _, length, _ = op.spec.shape
        user, start = (self.indices.index(op.start_indices[axis]) for axis in (0, LENGTH))
        first = 0 if shape[0] == users else user.number if user else None
        if first is None or start is None:
            return None
        at, last = start.emitted(emit), length - shape[LENGTH]
        at = at if self.indices.is_within(start, last + 1) else clamped(emit, at, last)
        return _written(emit, op.operand, op.update, at, min(max(first, 0), users - shape[0]))

    def _scatter_windows(self, op: host.ScatterOp, emit: Emitter) -> SSAValue | None:
        if len(op.results) > 1 or op.bodies.data[0].data.results != (1,):
            return None
        cache, _, updates = op.operands[:3]
        if spec_of(cache) != spec_of(op.results[0]) or spec_of(cache).rank != 4:
            return None
        places, given = self._places(op), shape_of(updates)
        if places is None or (found := _as_entries(places, given, shape_of(cache))) is None:
            return None
        order, count = found
        if not _fits(cache, shape := resized(shape_of(cache), LENGTH, count)):
            return None

        def arranged(array: Array) -> Array:
            return np.broadcast_to(array, given).transpose(order).reshape(shape)

        positions = places[LENGTH].mapped(arranged)
        is_inside = self.indices.is_within(positions, shape_of(cache)[LENGTH])
        if (start := start_of(positions, count)) is None or not (is_inside or count == 1):
            return None
        entries = reshaped(emit, permuted(emit, updates, order), shape)
        at = start.emitted(emit, start.shape[0])
        return (
            _written(emit, cache, entries, at) if is_inside else _or_not(emit, cache, entries, at)
        )

    def _places(self, op: host.ScatterOp) -> list[Index] | None:
        """For each axis of the operand, where along it each of the updates goes."""
        indexing, given, updates = op.indexing, shape_of(op.operands[1]), shape_of(op.operands[2])
        if (vectors := self.indices.index(op.operands[1])) is None:
            return None
        shape = given if indexing.vector < len(given) else (*given, 1)

        def part(n: int, array: Array) -> Array:
            whole = np.broadcast_to(array, given).reshape(shape)
            return np.expand_dims(whole.take(n, indexing.vector), indexing.window)

        places = [Index.known(aligned(np.array(0), len(updates)))] * 4
        for n, axis in enumerate(indexing.indexed):
            places[axis] = vectors.mapped(partial(part, n))
        for axis, along in zip(indexing.batch, indexing.index_batch, strict=True):
            places[axis] += part(0, counting(along, given))
        for axis, along in zip(indexing.spanned(4), indexing.window, strict=True):
            places[axis] += counting(along, updates)
        return places

    def _spliced(self, op: ttir.ConcatOp, emit: Emitter) -> SSAValue | None:
        """A write at constant positions is read as the entries, between slices of the cache.

        Any tensor may be pieced together so, and only state is taken for a cache.
        """
        if op.spec.rank != 4 or plain(op.dim) % 4 != LENGTH:
            return None
        ends = np.cumsum([shape_of(part)[LENGTH] for part in op.operands]).tolist()
        spans = dict(zip(op.operands, map(range, [0, *ends], ends), strict=False))
        kept = {part: _sliced_from(part, op, span) for part, span in spans.items()}
        caches, new = set(kept.values()) - {None}, [part for part in op.operands if not kept[part]]
        if len(spans) < len(op.operands) or len(caches) != 1 or len(new) != 1:
            return None
        (cache,), (entries,) = caches, new
        if not cache or not (cache in self.state or isinstance(cache.owner, CacheWrite)):
            return None
        if not _fits(cache, shape_of(entries)):
            return None
        start = Index.known(np.array(spans[entries].start))
        return _written(emit, cache, entries, start.emitted(emit))


def _fits(cache: SSAValue, entries: Shape) -> bool:
    spec = spec_of(cache)
    if spec.rank != 4 or not spec.dtype.is_float or not all(entries):
        return False
    return entries[1::2] == spec.shape[1::2] and entries[LENGTH] <= spec.shape[LENGTH]


def _sliced_from(part: SSAValue, whole: TensorOp, span: range) -> SSAValue | None:
    """The tensor like `whole` of which `part` is these positions."""
    if not isinstance(op := part.owner, ttir.SliceStaticOp) or spec_of(op.input) != whole.spec:
        return None
    wanted = [span if axis == LENGTH else range(n) for axis, n in enumerate(whole.spec.shape)]
    return op.input if op.ranges() == wanted else None


def _as_entries(places: list[Index], updates: Shape, cache: Shape) -> tuple[list[int], int] | None:
    """The order of axes in which updates are Users x Heads x Count x Width, and that count.

    None unless they cover each user, head and column of the cache, in order.
    """
    along: list[list[int]] = []
    for axis in (0, 1, 3):
        own = [i for i, size in enumerate(places[axis].shape) if size > 1]
        if [updates[i] for i in own] != [cache[axis]] * (cache[axis] > 1):
            return None
        if not places[axis].equals(Index.known(counting(own[0], updates) if own else np.array(0))):
            return None
        along.append(own)
    users, heads, columns = along
    rest = [i for i in range(len(updates)) if i not in users + heads + columns]
    order = [*users, *heads, *rest, *columns]
    return (order, math.prod(updates[i] for i in rest)) if len(order) == len(updates) else None


def _written(
    emit: Emitter, cache: SSAValue, entries: SSAValue, start: SSAValue, first_user: int = 0
) -> SSAValue:
    if shape_of(entries)[LENGTH] == 1:
        by_head = permuted(emit, entries, (2, 1, 0, 3))
        return emit(ttir.UpdateCacheOp(cache, by_head, start, first_user))
    is_first = splat_of(start) == 0
    return emit(ttir.FillCacheOp(cache, entries, first_user, None if is_first else start))


def _or_not(emit: Emitter, cache: SSAValue, entries: SSAValue, positions: SSAValue) -> SSAValue:
    """One entry for each user. Where that falls outside, the nearest is written back as it is."""
    column = signed(emit, reshaped(emit, positions, (*shape_of(positions), 1, 1, 1)))
    nearest = clamped(emit, column, shape_of(cache)[LENGTH] - 1)
    old = emit(ttir.GatherOp(cache, expanded(emit, nearest, shape_of(entries)), LENGTH))
    entries = emit(ttir.WhereOp(emit(ttir.EqualOp(nearest, column)), entries, old))
    return _written(emit, cache, entries, reshaped(emit, nearest, shape_of(positions)))
