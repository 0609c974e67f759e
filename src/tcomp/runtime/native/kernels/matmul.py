"""A matmul of any shape, and whatever elementwise work follows it.

    result[..., n] = epilogue(sum(left[..., k1, k2] * right[..., k, n]))

A leading axis along which `right` does not change counts rows, and any other counts matrices. The
depth of `left` may have several axes, so over the windows of an image this is a convolution.

`blocking` says what a task is. While it works, the weights that come next are fetched, a little
with every step.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from operator import mul

from tcomp.core.dtypes import DType, ceil_div
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.ir import Builder, Number, Pointer, Vector
from tcomp.runtime.native.kernels.blocking import Blocking
from tcomp.runtime.native.kernels.evaluation import Lanes, evaluate
from tcomp.runtime.native.kernels.kernel import Kernel, Pointers, pointers
from tcomp.runtime.native.kernels.nest import (
    Loop,
    Span,
    digits,
    in_vectors,
    loops_over,
    moved,
    trips,
)
from tcomp.runtime.native.kernels.panels import Fetch, Left, Packed, Part, Right, sweep_rows
from tcomp.runtime.native.kernels.tiles import Tile
from tcomp.runtime.native.memory import LINE
from tcomp.runtime.native.views import View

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

    @cached_property
    def _cut(self) -> Blocking:
        sizes = trips(self._batch), trips(self._leading(True, [self.left])), self.result.shape[-1]
        depth = trips(self._depth[:-1]), self._depth[-1].size, self.right.unit
        is_packed = isinstance(self.right, Packed)
        is_row_major = not is_packed and self.right.values.strides[-1] == 1
        return Blocking(self.vectors, self.tile, *sizes, *depth, is_packed, is_row_major)

    @property
    def _is_staged(self) -> bool:
        """Whether panels are copied out as f32 first. A narrow weight is, if it is used again."""
        if not isinstance(self.right, Packed):
            return True
        return self.right.values.dtype is not DType.F32 and self._cut.tiles.pieces > 2

    @property
    def _sums_stride(self) -> int:
        return self._cut.groups.longest * self.tile.width

    @property
    def _sums_size(self) -> int:
        """Between layers of the depth, the sums of every tile are kept."""
        tiles = self._cut.blocks.longest if self._cut.layers.pieces > 1 else 1
        return tiles * self.tile.height * self._sums_stride + self._vector_width

    @property
    def _vector_width(self) -> int:
        return min(self.tile.width, 2 * self.tile.lanes)

    @property
    def tasks(self) -> int:
        return trips(self._batch) * self._cut.blocks.pieces * self._cut.groups.pieces

    @property
    def cycles(self) -> int:
        return self._cut.cycles

    @property
    def scratch(self) -> int:
        return self._sums_size + self._is_staged * self._cut.layer_depth * self._sums_stride

    @property
    def streamed(self) -> View | None:
        is_once = isinstance(self.right, Packed) and self.tasks == self._cut.groups.pieces
        return self.right.values if is_once else None

    # Its code

    def emit(self, fn: Builder) -> None:
        blocks, groups = self._cut.blocks, self._cut.groups
        batch, block, group = digits(fn.task, (trips(self._batch), blocks.pieces, groups.pieces))
        at = moved(pointers(fn, self._batch[0].strides), self._batch, batch)
        tiles, panels = blocks.piece(fn, block), groups.piece(fn, group)
        for layer in fn.range(self._cut.layers.pieces):
            spans = self._cut.layers.piece(fn, layer)
            first = self._cut.span(fn, spans.start).start
            if self._is_staged:
                depth = Span(first, self._cut.span(fn, spans.start + spans.length).start - first)
                for p in fn.range(panels.length):
                    self.right.stage(
                        Part(fn, self.tile, at, panels.start + p, depth), self._staged(fn, p)
                    )
            for t in fn.range(tiles.length):
                row, height = self._cut.tiles.piece(fn, tiles.start + t)
                kept = (
                    t * (self.tile.height * self._sums_stride) if self._cut.layers.pieces > 1 else 0
                )
                sums = fn.scratch().at(kept)
                for count in self._cut.tiles.lengths(fn, tiles.start + t):
                    left = self._left_rows(at, row, count)
                    outputs = self._output_rows(at, row, count)
                    for p in fn.range(panels.length):
                        for place in outputs:
                            place.at((panels.start + p) * self.tile.width).prefetch()
                        found = self._multiply(fn, at, left, spans, panels, p, t)
                        self._keep(fn, sums.at(p * self.tile.width), found, layer)
                for _ in fn.when(fn.less(self._cut.layers.pieces - 2, layer)):
                    self._finish(fn, at, sums, Span(row, height), panels)

    def _staged(self, fn: Builder, p: Number) -> Pointer:
        return fn.scratch().at(self._sums_size + p * (self._cut.layer_depth * self.tile.width))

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
        first = self._cut.span(fn, spans.start).start

        def over_span(i: Number, sums: list[Vector]) -> list[Vector]:
            depth = self._cut.span(fn, spans.start + i)
            places = digits(depth.start, [loop.size for loop in self._depth])
            offset = sum(map(mul, places, (loop.strides[self.left] for loop in self._depth)))
            rows = [row.at(offset) for row in left]
            part = Part(fn, tile, at, panels.start + p, depth)
            own = Left(rows, stride, self._fetcher(part, panels, t, first))
            if isinstance(right, Packed) and not self._is_staged:
                return right.multiply(part, own, sums)
            staged = self._staged(fn, p).at((depth.start - first) * tile.width)
            return sweep_rows(fn, tile, [staged], depth.length, partial(own.step, tile), sums)

        return fn.fold(spans.length, over_span, tile.zeros(fn, len(left)))

    def _fetcher(self, part: Part, panels: Span, t: Number, first: Number) -> Fetch:
        """What tile `t` fetches with each step, in a layer that starts at `first`."""
        blocks, groups, right = self._cut.blocks, self._cut.groups, self.right
        if not isinstance(right, Packed) or groups.pieces == self._cut.layers.pieces == 1:
            return lambda k: None
        if blocks.longest == 1:
            return partial(right.fetch_ahead, part)
        # The next layer comes next, or else the next group. Each tile fetches its share of that.
        share = ceil_div(right.row_bytes, blocks.total // blocks.pieces)
        depth, layers = self._cut.layer_depth, self._cut.layers.pieces
        is_last = (first + depth) // self._cut.depth if layers > 1 else 1
        following = part._replace(panel=part.panel + is_last * panels.length)
        strips = right.bytes_at(following, (1 - is_last) * (first + depth))
        starts = [strip.at((t * depth + (part.depth.start - first)) * share) for strip in strips]

        def fetch(k: Number) -> None:
            for start, line in product(starts, range(0, share, LINE)):
                start.at(k * share + line).prefetch()

        return fetch

    def _keep(self, fn: Builder, place: Pointer, sums: list[Vector], layer: Number) -> None:
        for _ in fn.when(fn.less(layer, 1)):
            self.tile.store(place, self._sums_stride, sums)
        for _ in fn.when(fn.less(0, layer)):
            self.tile.store(place, self._sums_stride, sums, add=True)

    def _finish(self, fn: Builder, at: Pointers, sums: Pointer, rows: Span, panels: Span) -> None:
        """The epilogue, on one tile of rows across the group."""
        outputs, width = {view: at[view] for view in self._outputs}, self._vector_width
        columns = Loop(self.result.shape[-1], {view: view.strides[-1] for view in outputs})
        start = panels.start * self.tile.width
        stop = (panels.start + panels.length) * self.tile.width
        for i in fn.range(rows.length):
            row = moved(outputs, self._leading(True, self._outputs), rows.start + i)
            for j, filled in in_vectors(fn, columns.size, width, start, stop):
                lanes = Lanes(columns.moved(row, j), columns.strides, width, filled)
                known = {self.sums_at: sums.at(i * self._sums_stride + (j - start)).load(width)}
                lanes.store(self.result, evaluate(fn, self.epilogue, lanes, known))
