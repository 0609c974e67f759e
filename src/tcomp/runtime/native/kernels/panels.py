"""The right operand of a matmul, as a register tile reads it: in panels of a tile's width.

Each kind has the matmul's leading axes first, with strides of 0 on those that count rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

from tcomp.core.dtypes import DType
from tcomp.runtime.native.ir import Builder, Number, Pointer, Vector
from tcomp.runtime.native.kernels.kernel import OnViews, Pointers
from tcomp.runtime.native.kernels.nest import Span
from tcomp.runtime.native.kernels.tiles import Tile, gather_panel
from tcomp.runtime.native.views import View

Body = Callable[[Number, Sequence[Vector], list[Vector]], list[Vector]]
"""From a position along the depth, the panel's row there, and what is carried, to that again."""
Fetch = Callable[[Number], object]
"""Called with each step along the depth."""

_AHEAD = 512
"""How many bytes ahead to fetch, where weights are read only once."""


class Part(NamedTuple):
    """Some of the depth of one panel."""

    fn: Builder
    tile: Tile
    at: Pointers
    panel: Number
    depth: Span

    def strips(self, view: View, row: Number = 0) -> list[Pointer]:
        """Where that row is in each, for a view of ... x Strips x Rows x Width."""
        stride = view.strides[-3]
        first = self.at[view].at(self.panel * (self.tile.strips * stride) + row * view.shape[-1])
        return [first.at(i * stride) for i in range(self.tile.strips)]


class Left(NamedTuple):
    """The rows of a tile, from the start of a part."""

    rows: Sequence[Pointer]
    stride: int
    fetch: Fetch

    def step(
        self, tile: Tile, k: Number, right: Sequence[Vector], sums: list[Vector]
    ) -> list[Vector]:
        self.fetch(k)
        return tile.step(self.rows, k * self.stride, right, sums)


def sweep_rows(
    fn: Builder,
    tile: Tile,
    strips: Sequence[Pointer],
    count: Number,
    body: Body,
    carried: list[Vector],
) -> list[Vector]:
    def trip(k: Number, carried: list[Vector]) -> list[Vector]:
        row = (strip.at(k * (tile.width // len(strips))) for strip in strips)
        return body(k, tile.load(*row), carried)

    return fn.fold(count, trip, carried)


@dataclass(frozen=True)
class Right(OnViews, ABC):
    unit: ClassVar[int] = 1
    """The depth is read in multiples of this."""

    values: View

    @property
    def views(self) -> list[View]:
        return [self.values]

    @abstractmethod
    def stage(self, part: Part, into: Pointer) -> None:
        """Write it there as f32."""


@dataclass(frozen=True)
class Unpacked(Right):
    """... x Depth x Columns, with any strides. The kernel packs a part at a time."""

    def stage(self, part: Part, into: Pointer) -> None:
        fn, tile, at, panel, depth = part
        (down, across), columns = self.values.strides[-2:], self.values.shape[-1]
        source = at[self.values].at(depth.start * down + panel * (tile.width * across))
        whole = columns // tile.width if across == 1 else 0
        for _ in fn.when(fn.less(panel, whole) if whole else False):
            for k in fn.range(depth.length):
                tile.store(into.at(k * tile.width), 0, tile.load(source.at(k * down)))
        for _ in fn.when(fn.less(whole - 1, panel) if whole * tile.width < columns else False):
            left = columns - panel * tile.width
            gather_panel(fn, tile, into, source, (down, across), depth.length, left)


@dataclass(frozen=True)
class Packed(Right):
    """A weight in f32, bf16 or f16, as ... x Strips x Depth x Width."""

    @property
    def row_bytes(self) -> int:
        return self.values.shape[-1] * self.values.dtype.itemsize

    def bytes_at(self, part: Part, k: Number) -> list[Pointer]:
        starts = (Pointer(part.fn, strip.name, DType.U8) for strip in part.strips(self.values))
        return [start.at(k * self.row_bytes) for start in starts]

    def fetch_ahead(self, part: Part, k: Number) -> None:
        """What will soon be read of each strip: near its end, the start of the next panel's."""
        fn, length = part.fn, self.values.strides[-3] * self.values.dtype.itemsize
        offset = (part.depth.start + k) * self.row_bytes + _AHEAD
        if part.tile.strips > 1:
            skipped = offset + (part.tile.strips - 1) * length
            offset = fn.choose(fn.less(offset, length), offset, skipped)
        for strip in self.bytes_at(part, 0):
            strip.at(offset).prefetch()

    def sweep(self, part: Part, body: Body, carried: list[Vector]) -> list[Vector]:
        """Positions count from the start of the part."""
        strips = part.strips(self.values, part.depth.start)
        return sweep_rows(part.fn, part.tile, strips, part.depth.length, body, carried)

    def multiply(self, part: Part, left: Left, sums: list[Vector]) -> list[Vector]:
        return self.sweep(part, partial(left.step, part.tile), sums)

    def stage(self, part: Part, into: Pointer) -> None:
        def store(k: Number, row: Sequence[Vector], _: list[Vector]) -> list[Vector]:
            part.tile.store(into.at(k * part.tile.width), 0, row)
            return []

        self.sweep(part, store, [])
