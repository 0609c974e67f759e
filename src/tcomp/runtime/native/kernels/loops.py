"""One loop nest that stores an expression: elementwise work, copies, reductions and norms.

Each fold is a pass along the reduced axes, so a softmax is a maximum, a sum and a last pass that
stores. Vectors lie along a reduced axis, whose lanes are joined at the end, or across kept ones.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tcomp.core.dtypes import DType, Shape, ceil_div
from tcomp.runtime.kernels.reduction import SHORT_SUM
from tcomp.runtime.native import scalars
from tcomp.runtime.native.expressions import Apply, Expression, Fold
from tcomp.runtime.native.ir import Builder, Number, Vector
from tcomp.runtime.native.kernels.evaluation import Lanes, evaluate
from tcomp.runtime.native.kernels.kernel import Kernel, Pointers, pointers
from tcomp.runtime.native.kernels.nest import (
    Loop,
    Split,
    digits,
    in_vectors,
    loops_over,
    moved,
    trips,
)
from tcomp.runtime.native.kernels.tiles import halves
from tcomp.runtime.native.views import View, memory_order
from tcomp.scalar import primitives as m

_TASKS = 32
_TASK = (1 << 12, 1 << 16)
"""So many tasks even out the threads' loads, if each has between so many elements."""
_NEIGHBOURS = 32
"""Rows in a task that folds across its lanes. Their windows overlap, so they take turns."""
_UNROLLED = 3

Body = Callable[[Lanes, list[Vector]], list[Vector]]


def _vector_cost(loop: Loop, lanes: int) -> float:
    """For each element, if vectors lay along that loop. A gather pays for every lane."""
    filled = loop.size / ceil_div(loop.size, lanes)
    return sum(1 / filled if stride in (0, 1) else 1 for stride in loop.strides.values())


def folds_along_lanes(value: Expression, reduced: Shape, lanes: int) -> bool:
    """Whether vectors are better along the reduced axes than across the others.

    That decides the order of the terms. So it is asked of the fold alone, before anything is fused
    with it, and fusing changes no bit of a result.
    """
    if not (views := value.views):
        return False
    kept = [axis for axis in range(len(value.shape)) if axis not in reduced]
    across = min(_vector_cost(loop, lanes) for loop in loops_over(views, kept))
    return _vector_cost(loops_over(views, reduced)[-1], lanes) < across


@dataclass(frozen=True)
class Loops(Kernel):
    """A result that is reduced has the value's shape too, with strides of 0."""

    value: Expression
    reduced: Shape = ()
    along_lanes: bool = False

    @cached_property
    def _views(self) -> list[View]:
        return list(dict.fromkeys([self.result, *self.value.views]))

    @cached_property
    def _inner(self) -> list[Loop]:
        return loops_over(self._views, self.reduced)

    @cached_property
    def _outer(self) -> list[Loop]:
        """Unless vectors lie along the reduced axes, they lie along the last of these."""
        kept = [axis for axis in memory_order(self.result.strides) if axis not in self.reduced]
        loops = loops_over(self._views, kept)
        if not self.along_lanes:
            best = min(reversed(loops), key=lambda loop: _vector_cost(loop, self.vectors.lanes))
            loops = [*(loop for loop in loops if loop is not best), best]
        return loops

    @cached_property
    def _vector_loop(self) -> Loop:
        return (self._inner if self.along_lanes else self._outer)[-1]

    @cached_property
    def _width(self) -> int:
        """Several registers, so that there are chains of instructions to overlap."""
        registers = 4 if self.reduced else 2
        return min(registers * self.vectors.lanes, 1 << (self._vector_loop.size - 1).bit_length())

    @cached_property
    def _splits(self) -> tuple[Split, Split]:
        """Into tasks: of the rows, and of the vectors in one row."""
        size = min(max(math.prod(self.value.shape) // _TASKS, _TASK[0]), _TASK[1])
        results = size // trips(self._inner)
        if self.along_lanes:
            return Split.of(trips(self._outer), results), Split(1, 1)
        *outer, row = self._outer
        rows = Split.of(trips(outer), max(results // row.size, _NEIGHBOURS * bool(self.reduced)))
        vectors = ceil_div(row.size, self._width)
        return rows, Split.of(vectors, results // (rows.longest * self._width))

    @property
    def tasks(self) -> int:
        return math.prod(split.pieces for split in self._splits)

    @property
    def cycles(self) -> int:
        return math.prod(self.value.shape) * (len(self.value.steps) + 2) // 4

    def emit(self, fn: Builder) -> None:
        arguments, (rows, vectors), width = pointers(fn, self._views), self._splits, self._width
        row_piece, vector_piece = digits(fn.task, (rows.pieces, vectors.pieces))
        first_row, row_count = rows.piece(fn, row_piece)
        first, count = vectors.piece(fn, vector_piece)
        along = self._vector_loop
        outer = self._outer if self.along_lanes else self._outer[:-1]

        def each_row() -> Iterator[Pointers]:
            return (moved(arguments, outer, first_row + i) for i in fn.range(row_count))

        def each_vector() -> Iterator[tuple[Number, int]]:
            return in_vectors(fn, along.size, width, first * width, (first + count) * width)

        places: Iterator[tuple[Pointers, tuple[Number, int]]]
        if self.along_lanes:
            places = ((at, (0, 1)) for at in each_row())
        elif self.reduced:
            places = ((at, vector) for vector in each_vector() for at in each_row())
        else:
            places = ((at, vector) for at in each_row() for vector in each_vector())
        for at, (i, filled) in places:
            self._store(fn, Lanes(along.moved(at, i), along.strides, width, filled))

    def _store(self, fn: Builder, lanes: Lanes) -> None:
        """All that lies along the reduced axes from there."""
        steps, last = self.value.steps, len(self.value.steps) - 1
        known: dict[int, Vector] = {}
        for position, step in enumerate(steps):
            if isinstance(step, Fold):
                known[position] = self._fold(fn, position, step, lanes, known)
            elif position not in self._varying:
                evaluate(fn, self.value, lanes, known, position)
        if not any(map(self.result.varies, self.reduced)):
            lanes.store(self.result, known[last])
            return

        def store(here: Lanes, _: list[Vector]) -> list[Vector]:
            kept = {self._parked[1]: here.load(self.result)} if self._parked else {}
            here.store(self.result, evaluate(fn, self.value, here, known | kept))
            return []

        self._sweep(fn, self._inner, lanes, store, [])

    @cached_property
    def _varying(self) -> set[int]:
        """The steps that change along the reduced axes."""
        found: set[int] = set()
        for position, step in enumerate(self.value.steps):
            if isinstance(step, View) and any(map(step.varies, self.reduced)):
                found.add(position)
            if isinstance(step, Apply) and not found.isdisjoint(step.operands):
                found.add(position)
        return found

    @cached_property
    def _parked(self) -> tuple[int, int] | None:
        """The last fold, and its terms, if they wait in the result's place for the last pass."""
        steps = self.value.steps
        position, fold = [(i, step) for i, step in enumerate(steps) if isinstance(step, Fold)][-1]
        terms = fold.operands[0]
        has_room = any(map(self.result.varies, self.reduced)) and self.result.dtype is fold.dtype
        return (position, terms) if has_room and isinstance(steps[terms], Apply) else None

    def _fold(
        self, fn: Builder, position: int, fold: Fold, lanes: Lanes, known: dict[int, Vector]
    ) -> Vector:
        in_turn = trips(self._inner) // (self._width if self.along_lanes else 1)
        is_long = fold.combine is m.add and in_turn > SHORT_SUM
        dtype = DType.F64 if is_long and fold.dtype.is_float else fold.dtype
        neutral = fn.constant(fold.neutral, dtype, self._width)

        def step(here: Lanes, totals: list[Vector]) -> list[Vector]:
            values = dict(known)
            factors = [evaluate(fn, self.value, here, values, each) for each in fold.operands]
            if self._parked and self._parked[0] == position:
                here.store(self.result, factors[0])
            is_ragged = self.along_lanes and here.filled < here.width
            if len(factors) == 2 and dtype is DType.F32 and not is_ragged:
                return [scalars.applied(m.fma, *factors, *totals)]
            term = scalars.applied(m.multiply, *factors) if len(factors) == 2 else factors[0]
            term = scalars.converted(term, dtype)
            if is_ragged:
                chosen = [i + here.width * (i >= here.filled) for i in range(here.width)]
                term = term.shuffled(chosen, neutral)
            return [scalars.applied(fold.combine, *totals, term)]

        (total,) = self._sweep(fn, self._inner, lanes, step, [neutral])
        if self.along_lanes:
            while total.width > 1:
                total = scalars.applied(fold.combine, *halves(total))
            return scalars.converted(total, fold.dtype).shuffled([0] * self._width)
        return scalars.converted(total, fold.dtype)

    def _sweep(
        self, fn: Builder, loops: Sequence[Loop], lanes: Lanes, body: Body, carried: list[Vector]
    ) -> list[Vector]:
        if not loops:
            return body(lanes, carried)
        loop, *inner = loops
        is_vectors = self.along_lanes and not inner
        step = self._width if is_vectors else 1

        def trip(i: Number, carried: list[Vector], filled: int = step) -> list[Vector]:
            at: Pointers = loop.moved(lanes.at, i * step)
            here = lanes._replace(at=at, filled=filled if is_vectors else lanes.filled)
            return self._sweep(fn, inner, here, body, carried)

        count, rest = divmod(loop.size, step)
        if count <= _UNROLLED and not self.along_lanes and len(inner) < 2:
            for i in range(count):
                carried = trip(i, carried)
        else:
            carried = fn.fold(count, trip, carried)
        return trip(count, carried, rest) if rest else carried
