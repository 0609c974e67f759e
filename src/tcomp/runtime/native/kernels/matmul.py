"""A matmul of any shape, and whatever elementwise work follows it.

    result[..., n] = epilogue(sum(left[..., k1, k2] * right[..., k, n]))

A leading axis along which `right` does not change counts rows, and any other counts matrices. The
depth of `left` may have several axes, so over the windows of an image this is a convolution.

A task is a block of rows by a group of panels, which stays in the second cache while each tile of
rows passes it. Meanwhile the weights that come next are fetched, a little with every step.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

from tcomp.core.dtypes import DType, ceil_div
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.ir import Builder, Number, Pointer, Vector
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
from tcomp.runtime.native.kernels.panels import Floats, Left, Packed, Right, Span, sweep_rows
from tcomp.runtime.native.kernels.tiles import Tile
from tcomp.runtime.native.memory import LINE
from tcomp.runtime.native.views import View

_AHEAD = 512
"""How many bytes ahead to fetch, where weights are read only once."""
_TILES = 48
"""In a block of rows, at most."""
_TASKS, _TASK_CYCLES = 48, 30_000
"""So many tasks even out the threads' loads, if each still has so much to do."""
_DEEPEST = 4096
"""Terms that are added one after the other, at most."""
_SHALLOW = 512
"""Up to this depth, a product is too short to hide the epilogue's trips to memory."""


@dataclass(frozen=True)
class Matmul(Kernel):
    left: View
    right: Right
    tile: Tile
    epilogue: Expression
    sums_at: int
    """Which step of the epilogue stands for the sums."""

    # The problem

    @cached_property
    def _outputs(self) -> list[View]:
        """What is read and written at each element of the result."""
        return list(dict.fromkeys([self.result, *self.epilogue.views]))

    def _leading(self, are_rows: bool, views: Sequence[View]) -> list[Loop]:
        axes = range(len(self.result.shape) - 1)
        return loops_over(views, [a for a in axes if self.right.views[0].varies(a) != are_rows])

    @cached_property
    def _batch(self) -> list[Loop]:
        return self._leading(False, [self.left, *self.right.views, *self._outputs])

    @cached_property
    def _depth(self) -> list[Loop]:
        return loops_over([self.left], range(len(self.result.shape) - 1, len(self.left.shape)))

    # Its cutting. That of the depth orders the terms, so the epilogue has no say in it.

    @cached_property
    def _rows(self) -> Split:
        """Into tiles."""
        return Split.of(trips(self._leading(True, [self.left])), self.tile.height)

    @property
    def _room(self) -> int:
        """The rows of a panel that may be in use at once: a quarter of the cache, if used again."""
        if self._rows.pieces == 1 and isinstance(self.right, Packed):
            return _DEEPEST
        return self.vectors.cache // 4 // (4 * self.tile.width)

    @cached_property
    def _run(self) -> Split:
        """The innermost loop of the depth, in units, into spans."""
        return Split.of(self._depth[-1].size // self.right.unit, self._room // self.right.unit)

    @cached_property
    def _spans(self) -> Split:
        """Into blocks, whose sums are added."""
        count = trips(self._depth[:-1]) * self._run.pieces
        return Split.of(count, self._room // (self._run.longest * self.right.unit))

    @property
    def _block_depth(self) -> int:
        return self._spans.longest * self._run.longest * self.right.unit

    @cached_property
    def _cuts(self) -> tuple[Split, Split]:
        """Of the tiles into blocks, and of the panels into groups."""
        tiles, panels = self._rows.pieces, self.tile.panels(self.result.shape[-1])
        wanted = ceil_div(min(_TASKS, self.cycles // _TASK_CYCLES + 1), trips(self._batch))
        block, group = _TILES, max(self._room // trips(self._depth), 1)
        if tiles * self.tile.height > self.result.shape[-1]:  # Rows are cheaper to share out.
            block = min(block, max(tiles * ceil_div(panels, group) // wanted, 4))
        group = min(group, panels * ceil_div(tiles, block) // wanted)
        return Split.of(tiles, block), Split.of(panels, group)

    @property
    def _is_staged(self) -> bool:
        """Whether panels are copied out as f32 first. A narrow weight is, if it is used again."""
        if not isinstance(self.right, Packed):
            return True
        is_f32 = isinstance(self.right, Floats) and self.right.values.dtype is DType.F32
        return not is_f32 and self._rows.pieces > 2

    @property
    def _sums_stride(self) -> int:
        return self._cuts[1].longest * self.tile.width

    @property
    def _sums_size(self) -> int:
        """Between blocks of the depth, the sums of every tile are kept."""
        tiles = self._cuts[0].longest if self._spans.pieces > 1 else 1
        return tiles * self.tile.height * self._sums_stride + self._vector_width

    @property
    def _vector_width(self) -> int:
        return min(self.tile.width, 2 * self.tile.lanes)

    @property
    def tasks(self) -> int:
        return trips(self._batch) * math.prod(cut.pieces for cut in self._cuts)

    @property
    def cycles(self) -> int:
        rows = max(self._rows.total, 4)  # With fewer, memory sets the pace.
        products = trips(self._batch) * rows * trips(self._depth) * self.result.shape[-1]
        return products // (2 * self.tile.lanes)

    @property
    def scratch(self) -> int:
        return self._sums_size + self._is_staged * self._block_depth * self._sums_stride

    # Its code

    def emit(self, fn: Builder) -> None:
        blocks, groups = self._cuts
        batch, block, group = digits(fn.task, (trips(self._batch), blocks.pieces, groups.pieces))
        at = moved(pointers(fn, self._batch[0].strides), self._batch, batch)
        tiles, panels = Span(*blocks.piece(fn, block)), Span(*groups.piece(fn, group))
        for part in fn.range(self._spans.pieces):
            spans = Span(*self._spans.piece(fn, part))
            first = self._span(fn, spans.start).start
            if self._is_staged:
                depth = Span(first, self._span(fn, spans.start + spans.length).start - first)
                for p in fn.range(panels.length):
                    self.right.stage(
                        fn, self.tile, self._staged(fn, p), at, panels.start + p, depth
                    )
            for t in fn.range(tiles.length):
                row, height = self._rows.piece(fn, tiles.start + t)
                kept = t * (self.tile.height * self._sums_stride) if self._spans.pieces > 1 else 0
                sums = fn.scratch().at(kept)
                for count in self._rows.lengths(fn, tiles.start + t):
                    left = self._left_rows(at, row, count)
                    outputs = self._output_rows(at, row, count)
                    for p in fn.range(panels.length):
                        for place in outputs:
                            place.at((panels.start + p) * self.tile.width).prefetch()
                        found = self._multiply(fn, at, left, spans, panels, p, t)
                        self._keep(fn, sums.at(p * self.tile.width), found, part)
                for _ in fn.when(fn.less(self._spans.pieces - 2, part)):
                    self._finish(fn, at, sums, Span(row, height), panels)

    def _span(self, fn: Builder, span: Number) -> Span:
        """Its place along the whole depth."""
        start, length = self._run.piece(fn, span % self._run.pieces)
        unit = self.right.unit
        return Span(span // self._run.pieces * self._depth[-1].size + start * unit, length * unit)

    def _staged(self, fn: Builder, p: Number) -> Pointer:
        return fn.scratch().at(self._sums_size + p * (self._block_depth * self.tile.width))

    def _left_rows(self, at: Pointers, first: Number, count: int) -> list[Pointer]:
        loops, start = self._leading(True, [self.left]), {self.left: at[self.left]}
        if len(loops) > 1:
            return [moved(start, loops, first + i)[self.left] for i in range(count)]
        row = moved(start, loops, first)[self.left]
        return [row.at(i * loops[0].strides[self.left]) for i in range(count)]

    def _output_rows(self, at: Pointers, first: Number, count: int) -> list[Pointer]:
        """The lines to fetch for the first panel's epilogue."""
        if trips(self._depth) > _SHALLOW:
            return []
        loops, step = self._leading(True, self._outputs), LINE // 4
        dense = {v: at[v] for v in self._outputs if v.strides[-1] == 1 and loops[-1].strides[v]}
        rows = (row for i in range(count) for row in moved(dense, loops, first + i).values())
        return [row.at(j) for row in rows for j in range(0, self.tile.width, step)]

    def _multiply(
        self,
        fn: Builder,
        at: Pointers,
        left: Sequence[Pointer],
        spans: Span,
        panels: Span,
        p: Number,
        t: Number,
    ) -> list[Vector]:
        """Tile `t` of the task by its panel `p`, over some spans of the depth."""
        right, tile, stride = self.right, self.tile, self._depth[-1].strides[self.left]
        first = self._span(fn, spans.start).start

        def over_span(i: Number, sums: list[Vector]) -> list[Vector]:
            depth = self._span(fn, spans.start + i)
            places = zip(
                self._depth, digits(depth.start, [d.size for d in self._depth]), strict=True
            )
            offset = sum(place * loop.strides[self.left] for loop, place in places)
            rows = [row.at(offset) for row in left]
            ahead, share = self._ahead(at, panels, p, t, first, depth)

            def fetch(k: Number) -> None:
                for start, line in product(ahead, range(0, share, LINE)):
                    start.at(k * share + line).prefetch()

            part = Left(rows, stride, fetch)
            if isinstance(right, Packed) and not self._is_staged:
                return right.multiply(fn, tile, at, panels.start + p, depth, part, sums)
            staged = self._staged(fn, p).at((depth.start - first) * tile.width)
            return sweep_rows(fn, tile, staged, depth.length, partial(part.step, tile), sums)

        return fn.fold(spans.length, over_span, tile.zeros(fn, len(left)))

    def _ahead(
        self, at: Pointers, panels: Span, p: Number, t: Number, first: Number, depth: Span
    ) -> tuple[list[Pointer], int]:
        """Where this span starts to fetch, and how many bytes with each step.

        The next block of weights follows this one. Each tile fetches its share of it.
        """
        (blocks, groups), right = self._cuts, self.right
        if not isinstance(right, Packed) or groups.pieces == self._spans.pieces == 1:
            return [], 0
        if blocks.longest == 1:
            strips = right.bytes_at(self.tile, at, panels.start + p, depth.start)
            return [strip.at(_AHEAD) for strip in strips], right.row_bytes
        share = ceil_div(right.row_bytes, blocks.total // blocks.pieces)
        steps = panels.length * self._block_depth
        done = t * steps + p * self._block_depth + (depth.start - first)
        following = right.bytes_at(self.tile, at, panels.start, first + steps)
        return [strip.at(done * share) for strip in following], share

    def _keep(self, fn: Builder, place: Pointer, sums: list[Vector], part: Number) -> None:
        for _ in fn.when(fn.less(part, 1)):
            self.tile.store(place, self._sums_stride, sums)
        for _ in fn.when(fn.less(0, part)):
            self.tile.store(place, self._sums_stride, sums, add=True)

    def _finish(self, fn: Builder, at: Pointers, sums: Pointer, rows: Span, panels: Span) -> None:
        """The epilogue, on one tile of rows across the group."""
        outputs, width = {view: at[view] for view in self._outputs}, self._vector_width
        columns = Loop(self.result.shape[-1], {view: view.strides[-1] for view in outputs})
        start, stop = (
            panels.start * self.tile.width,
            (panels.start + panels.length) * self.tile.width,
        )
        for i in fn.range(rows.length):
            row = moved(outputs, self._leading(True, self._outputs), rows.start + i)
            for j, filled in in_vectors(fn, columns.size, width, start, stop):
                lanes = Lanes(columns.moved(row, j), columns.strides, width, filled)
                known = {self.sums_at: sums.at(i * self._sums_stride + (j - start)).load(width)}
                lanes.store(self.result, evaluate(fn, self.epilogue, lanes, known))
