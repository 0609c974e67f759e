"""Fused attention. A task is one head, and as many queries as a register tile is wide.

Everything is worked out transposed, with a query in each lane. Keys and values are then the left
operands of the two matmuls, which need no packing, and the softmax never joins lanes.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tcomp.core.dtypes import DType
from tcomp.runtime.native.elementary import decay
from tcomp.runtime.native.ir import Builder, Number, Pointer, Vector
from tcomp.runtime.native.kernels.kernel import Kernel, Pointers, pointers
from tcomp.runtime.native.kernels.nest import Span, Split, digits, loops_over, moved, trips
from tcomp.runtime.native.kernels.panels import sweep_rows
from tcomp.runtime.native.kernels.tiles import Tile, gather_panel, narrowed, transposed
from tcomp.runtime.native.memory import LINE
from tcomp.runtime.native.scalars import applied, converted
from tcomp.runtime.native.views import View
from tcomp.scalar import primitives as m

_KEYS = 128
"""Values are weighted and summed so many at a time, which stay in the first cache."""


@dataclass(frozen=True)
class Attention(Kernel):
    """Every view has the same leading axes, for batches and heads, and then two of its own."""

    query: View
    key: View
    value: View
    scale: float
    back: int | None
    ahead: int | None
    """Query i sees the keys from `i - back` to `i + ahead`."""
    mask: View | None = None
    sink: View | None = None
    poison: View | None = None
    """Needed with `back` or `ahead`: NaN for a head in which anything is not finite. That shows
    even where it is hidden, as it does in the spelt-out formula, so then no key is skipped."""
    blind_is_nan: bool = False
    """Whether a query that sees no key gives NaN, and not 0."""
    start: View | None = None
    """If the keys are a cache, the position of the first query, which has been checked. Keys that
    no query sees are then not read, and the kernel looks for poison among the rest by itself."""

    @cached_property
    def _views(self) -> list[View]:
        optional = (self.mask, self.sink, self.poison, self.start)
        given = (self.result, self.query, self.key, self.value, *optional)
        return list(dict.fromkeys(view for view in given if view))

    @property
    def _sizes(self) -> tuple[int, int, int]:
        """Of the queries, of the keys, and of one head."""
        return self.query.shape[-2], self.key.shape[-2], self.key.shape[-1]

    @cached_property
    def _tile(self) -> Tile:
        queries, keys, _ = self._sizes
        return Tile.of(self.vectors, max(keys, 3), queries)

    @property
    def tasks(self) -> int:
        return math.prod(self.query.shape[:-2]) * self._tile.panels(self._sizes[0])

    @property
    def cycles(self) -> int:
        _, keys, width = self._sizes
        return self.tasks * keys * (width + 16) * self._tile.vectors

    @property
    def scratch(self) -> int:
        _, keys, width = self._sizes
        return (2 * keys + width + 8) * self._tile.width

    def emit(self, fn: Builder) -> None:
        (length, keys, width), tile = self._sizes, self._tile
        heads = loops_over(self._views, range(len(self.query.shape) - 2))
        head, panel = digits(fn.task, (trips(heads), tile.panels(length)))
        at = moved(pointers(fn, self._views), heads, head)
        queries = Span(first := panel * tile.width, fn.minimum(length - first, tile.width))
        start = at[self.start].index() if self.start else 0
        seen = self._seen(fn, at, queries, start)
        scores, columns = fn.scratch(), fn.scratch().at(2 * keys * tile.width)

        self._gather(fn, columns, at, self.query, queries, Span(0, width))
        for d in fn.range(width):
            place = columns.at(d * tile.width)
            place.store(place.load(tile.width).op("fmul", self.scale))
        rows = at[self.key].at(seen.start * self.key.strides[-2])
        self._multiply(fn, scores, rows, self.key.strides[-2:], seen.length, columns, width)

        total = self._exponentiate(fn, at, scores, queries, start, seen)
        for d in fn.range(width):
            columns.at(d * tile.width).store(total.like(0))
        for block in fn.range((seen.length + (_KEYS - 1)) // _KEYS):
            rows = at[self.value].at((seen.start + block * _KEYS) * self.value.strides[-2])
            weights = scores.at(block * (_KEYS * tile.width))
            count = fn.minimum(seen.length - block * _KEYS, _KEYS)
            self._multiply(
                fn, columns, rows, self.value.strides[:-3:-1], width, weights, count, True
            )

        blind = total.like(math.nan if self.blind_is_nan else 1)
        divisor = total.op("fcmp oeq", 0, DType.BOOL).where(blind, total)
        for d in fn.range(width):
            place = columns.at(d * tile.width)
            place.store(place.load(tile.width).op("fdiv", divisor))
        self._scatter(fn, at[self.result], columns, queries)

    def _seen(self, fn: Builder, at: Pointers, queries: Span, start: Number) -> Span:
        """The keys that cannot be skipped: at least one."""
        length, keys, _ = self._sizes
        if not (self.poison or self.start):
            return Span(0, keys)
        own = self._reach(fn, Span(start + queries.start, queries.length))
        if self.poison:
            every, poison = Span(0, keys), at[self.poison].load(1)
        else:
            every = self._reach(fn, Span(start, length))
            before = Span(every.start, own.start - every.start + 1)
            after = Span(last := own.start + own.length - 1, every.start + every.length - last)
            parts = [
                (self.query, queries),
                *itertools.product((self.key, self.value), (before, after)),
            ]
            poison = fn.constant(0, DType.F32, 4 * self.vectors.lanes)
            for view, rows in parts:
                poison = _poisoned(poison, at[view], view, rows)
            poison = narrowed(poison, 1)
        is_clean = fn.let(f"extractelement {poison.op('fcmp oeq', 0, DType.BOOL)}, i64 0")
        return Span(*(fn.choose(is_clean, *pair) for pair in zip(own, every, strict=True)))

    def _reach(self, fn: Builder, positions: Span) -> Span:
        """The keys that the queries there see, or else the last."""
        first: Number = 0
        stop: Number = self._sizes[1]
        if self.back is not None:
            first = fn.minimum(fn.maximum(positions.start - self.back, 0), stop - 1)
        if self.ahead is not None:
            stop = fn.minimum(positions.start + positions.length + self.ahead, stop)
        return Span(first, stop - first)

    def _gather(
        self, fn: Builder, into: Pointer, at: Pointers, view: View, queries: Span, along: Span
    ) -> None:
        """Part of a view that has a row for each query, transposed."""
        across, down = view.strides[-2:]
        source = at[view].at(queries.start * across + along.start * down)
        gather_panel(fn, self._tile, into, source, (down, across), along.length, queries.length)

    def _scatter(self, fn: Builder, result: Pointer, columns: Pointer, queries: Span) -> None:
        """The result's rows are contiguous. Those past the last query are written over it first."""
        tile, width, side = self._tile, self._sizes[2], min(self._tile.lanes, 8)
        for j in fn.range((queries.length + (side - 1)) // side):
            rows = (
                queries.start + fn.minimum(j * side + i, queries.length - 1) for i in range(side)
            )
            lines = [result.at(row * self.result.strides[-2]) for row in rows]

            def square(d: Number, count: int, j: Number = j, lines: list[Pointer] = lines) -> None:
                read = [columns.at((d + i) * tile.width + j * side).load(side) for i in range(side)]
                for line, row in reversed(list(zip(lines, transposed(read), strict=True))):
                    line.at(d).store(row, count=count)

            for d in fn.range(width // side):
                square(d * side, side)
            if width % side:
                square(width - width % side, width % side)

    def _multiply(
        self,
        fn: Builder,
        into: Pointer,
        left: Pointer,
        strides: Sequence[int],
        rows: Number,
        right: Pointer,
        depth: Number,
        add: bool = False,
    ) -> None:
        """`left` has those strides. `right` and `into` are panels."""
        tile, (down, along) = self._tile, strides
        # Keys are rows too short for the processor to see a stream in, so the next are fetched.
        ahead = range(0, min(self._sizes[2], 256), LINE // 4) if along == 1 else ()

        def product(first: Number, lines: list[Pointer]) -> None:
            for line, d in itertools.product(lines, ahead):
                line.at(2 * tile.height * down + d).prefetch()

            def step(k: Number, row: Sequence[Vector], sums: list[Vector]) -> list[Vector]:
                return tile.step(lines, k * along, row, sums)

            sums = sweep_rows(fn, tile, [right], depth, step, tile.zeros(fn, len(lines)))
            tile.store(into.at(first * tile.width), tile.width, sums, add)

        if isinstance(rows, int):
            split = Split.of(rows, tile.height)
            for t in fn.range(split.pieces):
                start = left.at((first := split.start(fn, t)) * down)
                for count in split.lengths(fn, t):
                    product(first, [start.at(i * down) for i in range(count)])
            return
        height = min(tile.height, self._sizes[1])  # The last tile repeats the last row.
        for t in fn.range((rows + (height - 1)) // height):
            lines = [left.at(fn.minimum(t * height + i, rows - 1) * down) for i in range(height)]
            product(t * height, lines)

    def _exponentiate(
        self, fn: Builder, at: Pointers, scores: Pointer, queries: Span, start: Number, seen: Span
    ) -> Vector:
        """Turns the scores into weights, and gives their sum for each query."""
        width, keys = self._tile.width, self._sizes[1]
        biases = scores.at(keys * width)
        if self.mask and self.mask.varies(-2):
            self._gather(fn, biases, at, self.mask, queries, seen)
        positions = fn.splat(start + queries.start, width).op("add", fn.iota(width))

        def biased(k: Number, top: list[Vector]) -> list[Vector]:
            score, key = scores.at(k * width).load(width), seen.start + k
            behind = positions.op("sub", fn.splat(key, width))
            for test, limit in (("sgt", self.back), ("slt", self.ahead and -self.ahead)):
                if limit is not None:
                    hidden = behind.op(f"icmp {test}", limit, DType.BOOL)
                    score = score.op("fadd", hidden.where(score.like(-math.inf), score.like(0)))
            if self.mask and self.mask.varies(-2):
                score = score.op("fadd", biases.at(k * width).load(width))
            elif self.mask:
                bias = at[self.mask].at(key * self.mask.strides[-1]).load(width, stride=0)
                score = score.op("fadd", bias)
            scores.at(k * width).store(score)
            return [score.op("fcmp ogt", top[0], DType.BOOL).where(score, top[0])]

        (top,) = fn.fold(seen.length, biased, [fn.constant(-DType.F32.largest, DType.F32, width)])
        total = fn.constant(0, DType.F64, width)
        if self.sink:
            top = applied(m.maximum, top, sink := at[self.sink].load(width, stride=0))
            total = converted(applied(decay, sink.op("fsub", top)), DType.F64)

        def weighted(k: Number, total: list[Vector]) -> list[Vector]:
            place = scores.at(k * width)
            place.store(weight := applied(decay, place.load(width).op("fsub", top)))
            return [total[0].op("fadd", converted(weight, DType.F64))]

        return converted(fn.fold(seen.length, weighted, [total])[0], DType.F32)


def _poisoned(poison: Vector, start: Pointer, view: View, rows: Span) -> Vector:
    """Plus zero times each element of those rows, of which there is at least one."""
    (down, along), width = view.strides[-2:], view.shape[-1]

    def over_row(i: Number, carried: list[Vector]) -> list[Vector]:
        row = start.at((rows.start + i) * down)

        def step(d: Number, carried: list[Vector], count: int = poison.width) -> list[Vector]:
            x = row.at(d * (poison.width * along)).load(poison.width, along, count)
            return [x.call("fma", x.like(0), *carried)]

        whole, rest = divmod(width, poison.width)
        carried = poison.fn.fold(whole, step, carried)
        return step(whole, carried, rest) if rest else carried

    return poison.fn.fold(rows.length, over_row, [poison])[0]
