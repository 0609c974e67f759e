"""The right operand of a matmul, as a register tile reads it: in panels of a tile's width.

Each kind has the matmul's leading axes first, with strides of 0 on those that count rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from tcomp.core.dtypes import DType
from tcomp.runtime.native.ir import Builder, Number, Pointer, Vector
from tcomp.runtime.native.kernels.kernel import OnViews, Pointers
from tcomp.runtime.native.kernels.tiles import Tile, gather_panel
from tcomp.runtime.native.views import View

Body = Callable[[Number, Sequence[Vector], list[Vector]], list[Vector]]
"""From a position along the depth, the panel's row there, and what is carried, to that again."""


@dataclass(frozen=True)
class Right(OnViews, ABC):
    unit: ClassVar[int] = 1
    """The depth is read in multiples of this."""

    @property
    @abstractmethod
    def views(self) -> list[View]: ...

    @abstractmethod
    def stage(
        self, fn: Builder, tile: Tile, into: Pointer, at: Pointers, panel: Number, depth: "Span"
    ) -> None:
        """Write that part of a panel as f32."""


@dataclass(frozen=True)
class Span:
    start: Number
    length: Number


@dataclass(frozen=True)
class Left:
    """The rows of a tile, from the start of a span."""

    rows: Sequence[Pointer]
    stride: int
    fetch: Callable[[Number], object]
    """Called with each step along the depth."""

    def step(
        self, tile: Tile, k: Number, right: Sequence[Vector], sums: list[Vector]
    ) -> list[Vector]:
        self.fetch(k)
        return tile.step(self.rows, k * self.stride, right, sums)


@dataclass(frozen=True)
class Unpacked(Right):
    """... x Depth x Columns, with any strides. The kernel packs a part at a time."""

    matrix: View

    @property
    def views(self) -> list[View]:
        return [self.matrix]

    def stage(
        self, fn: Builder, tile: Tile, into: Pointer, at: Pointers, panel: Number, depth: Span
    ) -> None:
        (down, across), columns = self.matrix.strides[-2:], self.matrix.shape[-1]
        source = at[self.matrix].at(depth.start * down + panel * (tile.width * across))
        whole = columns // tile.width if across == 1 else 0
        for _ in fn.when(fn.less(panel, whole) if whole else False):
            for k in fn.range(depth.length):
                tile.store(into.at(k * tile.width), 0, tile.load(source.at(k * down)))
        for _ in fn.when(fn.less(whole - 1, panel) if whole * tile.width < columns else False):
            left = columns - panel * tile.width
            gather_panel(fn, tile, into, source, (down, across), depth.length, left)


@dataclass(frozen=True)
class Packed(Right, ABC):
    """A weight, packed once. Its panels lie one after another, in the order that they are read."""

    values: View
    """... x Strips x Depth x Width, with all the strips of each panel."""

    @property
    def views(self) -> list[View]:
        return [self.values]

    @property
    def row_bytes(self) -> int:
        return self.values.shape[-1] * self.values.dtype.itemsize

    def bytes_at(self, tile: Tile, at: Pointers, panel: Number, k: Number) -> list[Pointer]:
        starts = strips_of(tile, at, self.values, panel)
        return [Pointer(each.fn, each.name, DType.U8).at(k * self.row_bytes) for each in starts]

    @abstractmethod
    def sweep(
        self,
        fn: Builder,
        tile: Tile,
        at: Pointers,
        panel: Number,
        depth: Span,
        body: Body,
        carried: list[Vector],
    ) -> list[Vector]:
        """Positions count from the start of `depth`."""

    def multiply(
        self,
        fn: Builder,
        tile: Tile,
        at: Pointers,
        panel: Number,
        depth: Span,
        left: Left,
        sums: list[Vector],
    ) -> list[Vector]:
        return self.sweep(fn, tile, at, panel, depth, partial(left.step, tile), sums)

    def stage(
        self, fn: Builder, tile: Tile, into: Pointer, at: Pointers, panel: Number, depth: Span
    ) -> None:
        def store(k: Number, row: Sequence[Vector], _: list[Vector]) -> list[Vector]:
            tile.store(into.at(k * tile.width), 0, row)
            return []

        self.sweep(fn, tile, at, panel, depth, store, [])


def strips_of(tile: Tile, at: Pointers, view: View, panel: Number) -> list[Pointer]:
    first = at[view].at(panel * (tile.strips * view.strides[-3]))
    return [first.at(i * view.strides[-3]) for i in range(tile.strips)]


def row_of(strips: Sequence[Pointer], view: View, k: Number) -> list[Pointer]:
    return [strip.at(k * view.shape[-1]) for strip in strips]


@dataclass(frozen=True)
class Floats(Packed):
    """f32, bf16 or f16."""

    def sweep(
        self,
        fn: Builder,
        tile: Tile,
        at: Pointers,
        panel: Number,
        depth: Span,
        body: Body,
        carried: list[Vector],
    ) -> list[Vector]:
        strips = row_of(strips_of(tile, at, self.values, panel), self.values, depth.start)

        def trip(k: Number, carried: list[Vector]) -> list[Vector]:
            return body(k, tile.load(*row_of(strips, self.values, k)), carried)

        return fn.fold(depth.length, trip, carried)


def sweep_rows(
    fn: Builder, tile: Tile, start: Pointer, count: Number, body: Body, carried: list[Vector]
) -> list[Vector]:
    return fn.fold(count, lambda k, c: body(k, tile.load(start.at(k * tile.width)), c), carried)
