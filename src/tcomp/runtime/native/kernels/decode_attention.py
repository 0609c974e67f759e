"""Attention of one query for each head, on the keys of a KV cache up to its user's position.

There are few heads of keys, so the keys that are seen are cut into even runs, and a task is one run
of one head. It reads each key and value once, for all of that head's group of queries. For each of
those it gives the weighted sum of the values, the greatest score, and the sum of the weights, which
a later kernel joins. The runs follow from the position alone, and so do the bits of the result.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tcomp.core.dtypes import DType, ceil_div, round_up
from tcomp.runtime.native.elementary import decay
from tcomp.runtime.native.ir import Builder, Number, Pointer, Vector
from tcomp.runtime.native.kernels.kernel import Kernel, Pointers, pointers
from tcomp.runtime.native.kernels.nest import Span, Split, digits, in_vectors
from tcomp.runtime.native.kernels.tiles import halves, lane_sums, narrowed
from tcomp.runtime.native.memory import LINE
from tcomp.runtime.native.scalars import applied, converted
from tcomp.runtime.native.views import View

_SIDE = 8
"""Keys that are scored together."""
_KEYS = 64
"""Values are weighted and summed so many at a time, which stay in the first cache."""
_QUERIES = 3
"""That share a pass over those."""
_AHEAD = 16
"""How many keys ahead to fetch."""


@dataclass(frozen=True)
class DecodeAttention(Kernel):
    """The result is Users x Heads x Runs x Group x (Width + 2). Every last axis is contiguous."""

    query: View
    """Users x Heads x Group x Width."""
    key: View
    value: View
    """Users x Heads x Positions x Width."""
    positions: View
    """One for each user. They have been checked."""
    scale: float
    window: int
    """The most keys that a query sees."""

    @property
    def tasks(self) -> int:
        return math.prod(self.result.shape[:3])

    @property
    def cycles(self) -> int:
        """Half way through the cache."""
        return math.prod(self.query.shape) * self.window // self.vectors.lanes

    @property
    def _room(self) -> int:
        """For one query's scores."""
        return round_up(ceil_div(self.window, self.result.shape[2]), _SIDE)

    @property
    def scratch(self) -> int:
        return self.query.shape[2] * self._room

    def emit(self, fn: Builder) -> None:
        (users, heads, runs, group, _), width = self.result.shape, self.query.shape[3]
        user, head, run = digits(fn.task, (users, heads, runs))
        at = pointers(fn, (self.result, self.query, self.key, self.value, self.positions))
        stop = at.pop(self.positions).at(user * self.positions.strides[0]).index() + 1
        at = {view: at[view].at(user * view.strides[0] + head * view.strides[1]) for view in at}
        seen = fn.minimum(stop, self.window)
        first, last = (stop - seen + seen * each // runs for each in (run, run + 1))
        keys, result = Span(first, last - first), at[self.result].at(run * self.result.strides[2])

        for g in fn.range(group):  # What a run with no keys gives.
            row = result.at(g * self.result.strides[3])
            for d, filled in in_vectors(fn, width, _SIDE, 0, round_up(width, _SIDE)):
                row.at(d).store(fn.constant(0, DType.F32, _SIDE), count=filled)
            row.at(width).store(fn.constant(-DType.F32.largest, DType.F32, 1))
            row.at(width + 1).store(fn.constant(0, DType.F32, 1))
        for _ in fn.when(fn.less(0, keys.length)):
            self._score(fn, at, keys)
            for g in fn.range(group):
                statistics = result.at(g * self.result.strides[3] + width)
                self._exponentiate(fn, fn.scratch().at(g * self._room), keys.length, statistics)
            self._weigh(fn, at[self.value], keys, result)

    def _score(self, fn: Builder, at: Pointers, keys: Span) -> None:
        """Into the scratch. Past the last key, its score is repeated."""
        (group, width), lanes = self.query.shape[2:], max(self.vectors.lanes, _SIDE)
        whole, rest = divmod(width, lanes)

        def row(view: View, k: Number) -> Pointer:
            return at[view].at((keys.start + fn.minimum(k, keys.length - 1)) * view.strides[2])

        def fetch(view: View, k: Number) -> None:
            start = row(view, k)
            for d in range(0, min(width, 256), LINE // 4):
                start.at(d).prefetch()

        def step(
            query: Pointer, rows: Sequence[Pointer], count: int, d: Number, sums: list[Vector]
        ) -> list[Vector]:
            q, *ks = (each.at(d * lanes).load(lanes, count=count) for each in (query, *rows))
            return [q.call("fma", k, total) for k, total in zip(ks, sums, strict=True)]

        for k in fn.range(_AHEAD):
            fetch(self.key, k)
        for block in fn.range((keys.length + (_SIDE - 1)) // _SIDE):
            for i in fn.range(_SIDE):
                fetch(self.key, block * _SIDE + i + _AHEAD)
                fetch(self.value, block * _SIDE + i)
            rows = [row(self.key, block * _SIDE + i) for i in range(_SIDE)]
            for g in fn.range(group):
                query = at[self.query].at(g * self.query.strides[2])
                sums = [fn.constant(0, DType.F32, lanes)] * _SIDE
                sums = fn.fold(whole, partial(step, query, rows, lanes), sums)
                sums = step(query, rows, rest, whole, sums) if rest else sums
                scores = lane_sums(sums).op("fmul", self.scale)
                fn.scratch().at(g * self._room + block * _SIDE).store(scores)

    def _exponentiate(self, fn: Builder, scores: Pointer, count: Number, into: Pointer) -> None:
        """Turns the scores into weights."""
        blocks = (count + (_SIDE - 1)) // _SIDE

        def greater(a: Vector, b: Vector) -> Vector:
            return a.op("fcmp ogt", b, DType.BOOL).where(a, b)

        (top,) = fn.fold(
            blocks,
            lambda k, top: [greater(scores.at(k * _SIDE).load(_SIDE), *top)],
            [fn.constant(-DType.F32.largest, DType.F32, _SIDE)],
        )
        while top.width > 1:
            top = greater(*halves(top))
        into.store(top)
        top = top.shuffled([0] * _SIDE)

        def weighted(k: Number, total: list[Vector]) -> list[Vector]:
            place = scores.at(k * _SIDE)
            place.store(weight := applied(decay, place.load(_SIDE).op("fsub", top)))
            exists = fn.iota(_SIDE).op("icmp slt", fn.splat(count - k * _SIDE, _SIDE), DType.BOOL)
            return [total[0].op("fadd", converted(exists.where(weight, top.like(0)), DType.F64))]

        (total,) = fn.fold(blocks, weighted, [fn.constant(0, DType.F64, _SIDE)])
        into.at(1).store(converted(narrowed(total, 1), DType.F32))

    def _weigh(self, fn: Builder, values: Pointer, keys: Span, result: Pointer) -> None:
        (group, width), down = self.query.shape[2:], self.value.strides[2]
        lanes = min(4 * self.vectors.lanes, 1 << (width - 1).bit_length())
        queries = Split.of(group, _QUERIES)

        def step(
            rows: Pointer, weights: Pointer, count: int, k: Number, sums: list[Vector]
        ) -> list[Vector]:
            row = rows.at(k * down).load(lanes, count=count)
            return [
                weights.at(g * self._room + k).load(lanes, stride=0).call("fma", row, total)
                for g, total in enumerate(sums)
            ]

        for block in fn.range((keys.length + (_KEYS - 1)) // _KEYS):
            length = fn.minimum(keys.length - block * _KEYS, _KEYS)
            for piece in fn.range(queries.pieces):
                first = queries.start(fn, piece)
                weights = fn.scratch().at(first * self._room + block * _KEYS)
                for count in queries.lengths(fn, piece):
                    for d, filled in in_vectors(fn, width, lanes, 0, round_up(width, lanes)):
                        rows = values.at((keys.start + block * _KEYS) * down + d)
                        zeros = [fn.constant(0, DType.F32, lanes)] * count
                        sums = fn.fold(length, partial(step, rows, weights, filled), zeros)
                        for g, total in enumerate(sums):
                            place = result.at((first + g) * self.result.strides[3] + d)
                            total = total.op("fadd", place.load(lanes, count=filled))
                            place.store(total, count=filled)
