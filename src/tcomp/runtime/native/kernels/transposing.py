"""An elementwise loop whose operands lie across its result.

Gathering them would take a load for each element, from as many lines of cache. So a block of each
is first turned, a square of registers at a time, and the loop reads that.
"""

from dataclasses import dataclass
from functools import cached_property

from tcomp.core.dtypes import DType, ceil_div
from tcomp.runtime.kernels.kernel import widened
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.ir import Builder
from tcomp.runtime.native.kernels.evaluation import Lanes, evaluate
from tcomp.runtime.native.kernels.kernel import Kernel, pointers
from tcomp.runtime.native.kernels.nest import (
    Loop,
    Split,
    digits,
    in_vectors,
    loops_over,
    moved,
    trips,
)
from tcomp.runtime.native.kernels.tiles import Tile, gather_panel
from tcomp.runtime.native.views import View, memory_order

_WIDTH = 16
"""A line of cache."""
_ROWS, _COLUMNS = 64, 256
"""In a task."""


@dataclass(frozen=True)
class Transposing(Kernel):
    value: Expression

    @cached_property
    def _views(self) -> list[View]:
        return list(dict.fromkeys([self.result, *self.value.views]))

    @cached_property
    def _loops(self) -> tuple[list[Loop], Loop, Loop]:
        """The others, the one along which some operand is contiguous, and the result's."""
        *outer, across = loops_over(self._views, memory_order(self.result.strides))
        down = max(outer or [across], key=lambda loop: len(self._turned(loop, across)))
        return [loop for loop in outer if loop is not down], down, across

    def _turned(self, down: Loop, across: Loop) -> list[View]:
        gathered = (view for view in self.value.views if across.strides[view] not in (0, 1))
        return [v for v in gathered if down.strides[v] == 1 and widened(v.dtype) is DType.F32]

    @property
    def pays(self) -> bool:
        _, down, across = self._loops
        is_square = min(down.size, across.size) >= _WIDTH and across.strides[self.result] == 1
        return is_square and bool(self._turned(down, across))

    @property
    def _splits(self) -> tuple[Split, Split]:
        """Of the rows, and of the vectors in one."""
        _, down, across = self._loops
        return Split.of(down.size, _ROWS), Split.of(
            ceil_div(across.size, _WIDTH), _COLUMNS // _WIDTH
        )

    @property
    def tasks(self) -> int:
        return trips(self._loops[0]) * self._splits[0].pieces * self._splits[1].pieces

    @property
    def cycles(self) -> int:
        outer, down, across = self._loops
        return trips([*outer, down, across]) * (len(self.value.steps) + 6) // 4

    @property
    def scratch(self) -> int:
        return len(self._turned(*self._loops[1:])) * _ROWS * _WIDTH

    def emit(self, fn: Builder) -> None:
        (outer, down, across), (rows, vectors) = self._loops, self._splits
        matrix, row_piece, vector_piece = digits(
            fn.task, (trips(outer), rows.pieces, vectors.pieces)
        )
        first_row, row_count = rows.piece(fn, row_piece)
        first, count = vectors.piece(fn, vector_piece)
        corner = down.moved(moved(pointers(fn, self._views), outer, matrix), first_row)
        tile = Tile(self.vectors.lanes, _WIDTH // self.vectors.lanes, 1)
        turned = {
            v: fn.scratch().at(i * _ROWS * _WIDTH) for i, v in enumerate(self._turned(down, across))
        }
        strides = {**across.strides, **dict.fromkeys(turned, 1)}
        for j, filled in in_vectors(
            fn, across.size, _WIDTH, first * _WIDTH, (first + count) * _WIDTH
        ):
            at = across.moved(corner, j)
            for view, block in turned.items():
                gather_panel(
                    fn, tile, block, at[view], (1, across.strides[view]), row_count, filled
                )
            for i in fn.range(row_count):
                here = down.moved(at, i) | {v: block.at(i * _WIDTH) for v, block in turned.items()}
                lanes = Lanes(here, strides, _WIDTH, filled)
                lanes.store(self.result, evaluate(fn, self.value, lanes, {}))
