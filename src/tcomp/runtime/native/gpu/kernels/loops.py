"""The kernels that are not matmuls: elementwise work, packing, reductions, softmax and norms.

The reduced axes make a row, which a group of threads shares. Each fold is a pass along it, so a
softmax is a maximum, a sum and a last pass that stores. With no reduced axis, a row is one element.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tcomp.core.dtypes import DType, Shape, ceil_div, round_up
from tcomp.runtime.kernels.reduction import SHORT_DOT, SHORT_SUM
from tcomp.runtime.native import scalars
from tcomp.runtime.native.expressions import Expression, Fold
from tcomp.runtime.native.gpu.affine import ZERO, Affine, unflattened
from tcomp.runtime.native.gpu.fetches import Inside, elements
from tcomp.runtime.native.gpu.kernels.kernel import Kernel
from tcomp.runtime.native.gpu.kernels.points import Points, point
from tcomp.runtime.native.gpu.vendors.thread import ROLLED, Thread
from tcomp.runtime.native.ir import Index, Number, Vector
from tcomp.runtime.native.kernels.evaluation import evaluate
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Function

BUSY = 1 << 17
"""So many threads keep a large GPU busy."""
_BLOCK, _LARGEST_BLOCK = 256, 512
_TRIPS = 4
"""So many vectors of a row fit in a thread's registers, from one pass to the next."""


class Spread(NamedTuple):
    """How rows are shared out. It decides the order of a sum, so no fusion may change it."""

    reduced: Shape = ()
    group: int = 1
    """The threads that share a row."""
    along: int = 1
    """The elements of a row that a thread takes at once."""
    across: int = 1
    """The rows that a thread takes at once. If there are several, it has them to itself."""

    @staticmethod
    def of(shape: Shape, reduced: Shape, rows_are_dense: bool) -> "Spread":
        """Neighbouring threads read neighbouring elements, if that leaves work for enough of them.

        >>> Spread.of((4096, 768), (1,), True)[1:], Spread.of((768, 65536), (0,), False)[1:]
        ((32, 8, 1), (1, 1, 4))
        """
        terms = math.prod(shape[axis] for axis in reduced)
        rows = math.prod(shape) // terms
        if not (terms >= 16 if rows_are_dense else terms >= 64 and rows < BUSY // 32):
            return Spread(reduced, across=4 if rows >= BUSY // 2 else 1)
        along = math.gcd(terms, 8 if terms >= 64 else 1) if rows_are_dense else 1
        vectors = terms // along
        wanted = min(vectors, max(BUSY // rows, vectors // _TRIPS, 32), _LARGEST_BLOCK)
        return Spread(reduced, 1 << (wanted - 1).bit_length(), along)


@dataclass(frozen=True)
class Loops(Kernel):
    spread: Spread

    @cached_property
    def _axes(self) -> tuple[list[int], Shape]:
        """The kept ones, and the reduced."""
        reduced = self.spread.reduced
        return [axis for axis in range(len(self.value.shape)) if axis not in reduced], reduced

    @cached_property
    def _shapes(self) -> list[Shape]:
        return [tuple(self.value.shape[axis] for axis in each) for each in self._axes]

    @property
    def _rows(self) -> int:
        return math.prod(self._shapes[0])

    @property
    def _terms(self) -> int:
        return math.prod(self._shapes[1])

    @property
    def _trips(self) -> int:
        return ceil_div(self._terms, self.spread.group * self.spread.along)

    @property
    def _width(self) -> int:
        return self.spread.along * self.spread.across

    @property
    def _workers(self) -> int:
        return ceil_div(self._rows, self.spread.across) * self.spread.group

    @property
    def threads(self) -> int:
        """Few threads go in small blocks, so that they reach more multiprocessors."""
        wanted = _BLOCK if self._workers >= BUSY // 4 else _BLOCK // 2
        return max(min(wanted, round_up(self._workers, self.vendor.LANES)), self.spread.group)

    @property
    def blocks(self) -> int:
        return ceil_div(self._workers, self.threads)

    @property
    def _folds(self) -> dict[int, Fold]:
        return {i: step for i, step in enumerate(self.value.steps) if isinstance(step, Fold)}

    @property
    def _stores_rows(self) -> bool:
        return not self.result.variables.isdisjoint(self.spread.reduced)

    @property
    def shared_bytes(self) -> int:
        """Warps that share a row exchange their totals there."""
        lanes = self.vendor.LANES
        return len(self._folds) * (self.threads // lanes) * 8 * (self.spread.group > lanes)

    def emit(self, fn: Thread) -> None:
        known: dict[int, Vector] = {}
        for count, (position, fold) in enumerate(self._folds.items()):
            totals = self._joined(fn, fold.combine, self._partial(fn, fold, known), count)
            known[position] = scalars.converted(totals, fold.dtype)
        self._store(fn, known)

    def _row(self, fn: Thread) -> Affine:
        group = (fn.block * self.threads + fn.thread) // self.spread.group
        return group * self.spread.across + point(self.spread.across)

    def _term(self, fn: Thread, trip: Number) -> Affine:
        _, group, along, _ = self.spread
        return (fn.variable(trip, self._trips) * group + fn.thread % group) * along + point(along)

    def _points(self, fn: Thread, term: Affine, running: Sequence[Vector] = ()) -> Points:
        indices = unflattened(self._row(fn), self._shapes[0]) + unflattened(term, self._shapes[1])
        place = dict(zip([*self._axes[0], *self._axes[1]], indices, strict=True))
        return Points(fn, [place[axis] for axis in sorted(place)], self._width, running)

    def _along_row(
        self, fn: Thread, body: Callable[[Number, list[Vector]], list[Vector]], start: list[Vector]
    ) -> list[Vector]:
        """Unrolled, several passes would keep all of a long row in registers."""
        is_long = self._trips * self._width * len(elements(self.value)) > 32 * _TRIPS
        is_rolled = is_long and (len(self._folds) > 1 or self._stores_rows)
        return fn.fold(self._trips, body, start, ROLLED * is_rolled)

    def _partial(self, fn: Thread, fold: Fold, known: dict[int, Vector]) -> Vector:
        """This thread's share of each row."""
        is_dot = len(fold.operands) == 2
        is_long = fold.combine is m.add and self._trips > (SHORT_DOT if is_dot else SHORT_SUM)
        dtype = DType.F64 if is_long and fold.dtype.is_float else fold.dtype
        neutral = fn.constant(fold.neutral, dtype, self._width)

        def step(trip: Number, totals: list[Vector]) -> list[Vector]:
            points = self._points(fn, term := self._term(fn, trip))
            values = dict(known)
            factors = [evaluate(fn, self.value, points, values, each) for each in fold.operands]
            if is_dot and dtype is DType.F32:
                total = scalars.applied(m.fma, *factors, *totals)
            else:
                value = scalars.applied(m.multiply, *factors) if is_dot else factors[0]
                total = scalars.applied(fold.combine, *totals, scalars.converted(value, dtype))
            if (exists := Inside.of(term, self._terms)).is_certain:
                return [total]
            return [scalars.applied(m.select, points.load(exists), total, *totals)]

        return self._along_row(fn, step, [neutral])[0]

    def _joined(self, fn: Thread, combine: Function, total: Vector, count: int) -> Vector:
        """Of the whole row, in every thread: by halves of the vector, lanes, and then warps."""
        if self.spread.across > 1:
            return total
        total, group, lanes = _by_halves(combine, total), self.spread.group, fn.LANES
        for bit in range(min(group, lanes).bit_length() - 1):
            total = scalars.applied(combine, total, fn.exchanged(total, 1 << bit))
        if (warps := group // lanes) > 1:
            board = fn.shared(total.dtype, count * (self.threads // lanes) * 8)
            for _ in fn.when(fn.below(fn.thread % lanes, 1)):
                fn.moved(board, fn.thread // lanes).store(total)
            fn.barrier()
            total = _by_halves(combine, fn.moved(board, fn.thread // group * warps).load(warps))
        return total.shuffled([0] * self._width)

    def _store(self, fn: Thread, known: dict[int, Vector], running: Sequence[Vector] = ()) -> None:
        result = self.result.guarded([Inside.of(self._row(fn), self._rows)])
        if not self._stores_rows:
            points = self._points(fn, ZERO, running)
            by_one = result.guarded([Inside.of(fn.thread % self.spread.group, 1)])
            points.store(by_one, points.evaluate(self.value, known))
            return

        def store(trip: Number, _: list[Vector]) -> list[Vector]:
            points = self._points(fn, term := self._term(fn, trip))
            guarded = result.guarded([Inside.of(term, self._terms)])
            points.store(guarded, points.evaluate(self.value, known))
            return []

        self._along_row(fn, store, [])


@dataclass(frozen=True)
class Stepping(Loops):
    """Any other reduction. A thread takes a row's points in turn, and `value` reads the last."""

    starts: tuple[Expression, ...]
    updates: tuple[Expression, ...]

    def emit(self, fn: Thread) -> None:
        def step(trip: Number, running: list[Vector]) -> list[Vector]:
            return list(map(self._points(fn, self._term(fn, trip), running).evaluate, self.updates))

        starts = list(map(self._points(fn, ZERO).evaluate, self.starts))
        self._store(fn, {}, self._along_row(fn, step, starts))


@dataclass(frozen=True)
class Scatter(Loops):
    """It stores each element `further` on, by a number that is the same for all of a thread's."""

    further: Expression

    def emit(self, fn: Thread) -> None:
        points = self._points(fn, ZERO)
        further = Index(fn, points.evaluate(self.further).lane(0).removeprefix("i64 "))
        result = self.result.guarded([Inside.of(self._row(fn), self._rows)])
        points.store(result, points.evaluate(self.value), further)


def _by_halves(combine: Function, total: Vector) -> Vector:
    while half := total.width // 2:
        total = scalars.applied(combine, total.resized(half), total.shuffled(range(half, 2 * half)))
    return total
