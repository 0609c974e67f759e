"""The right operand of a matmul, as a register tile reads it: in panels of a tile's width.

Each kind has the matmul's leading axes first, with strides of 0 on those that count rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from tcomp.core.blockfloat import GROUP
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
    """... x Panels x Depth x Width."""

    @property
    def views(self) -> list[View]:
        return [self.values]

    @property
    def row_bytes(self) -> int:
        return self.values.shape[-1] * self.values.dtype.itemsize

    def bytes_at(self, at: Pointers, panel: Number, k: Number) -> Pointer:
        start = at[self.values].at(panel * self.values.strides[-3])
        return Pointer(start.fn, start.name, DType.U8).at(k * self.row_bytes)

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

    def stage(
        self, fn: Builder, tile: Tile, into: Pointer, at: Pointers, panel: Number, depth: Span
    ) -> None:
        def store(k: Number, row: Sequence[Vector], _: list[Vector]) -> list[Vector]:
            tile.store(into.at(k * tile.width), 0, row)
            return []

        self.sweep(fn, tile, at, panel, depth, store, [])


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
        start = at[self.values].at(panel * self.values.strides[-3] + depth.start * tile.width)
        return sweep_rows(fn, tile, start, depth.length, body, carried)


def sweep_rows(
    fn: Builder, tile: Tile, start: Pointer, count: Number, body: Body, carried: list[Vector]
) -> list[Vector]:
    return fn.fold(count, lambda k, c: body(k, tile.load(start.at(k * tile.width)), c), carried)


@dataclass(frozen=True)
class BlockFloats(Packed):
    """Signed integers, and a power of two in bf16 for each `GROUP` of them.

    A group lies along the depth or across a panel, as the weight's last axis does. With two
    integers to a byte, the low one comes first along the depth.
    """

    unit: ClassVar[int] = GROUP

    scales: View
    """... x Panels x Depth/16 x Width, or ... x Panels x Depth x Width/16."""
    in_a_byte: int
    along_depth: bool

    @property
    def views(self) -> list[View]:
        return [self.values, self.scales]

    @property
    def row_bytes(self) -> int:
        return super().row_bytes // self.in_a_byte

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
        scales = at[self.scales].at(panel * self.scales.strides[-3])
        values = at[self.values].at(panel * self.values.strides[-3] + depth.start * self.row_bytes)

        def across(k: Number) -> list[Vector]:
            row = scales.at((depth.start + k) * self.scales.shape[-1])
            groups = (j * tile.lanes // GROUP for j in range(tile.vectors))
            return [row.at(group).load(tile.lanes, stride=0) for group in groups]

        def group(g: Number, carried: list[Vector]) -> list[Vector]:
            if self.along_depth:
                shared = tile.load(scales.at((depth.start // GROUP + g) * tile.width))

            def trip(i: Number, carried: list[Vector]) -> list[Vector]:
                first = g * GROUP + i * 2
                for j, integers in enumerate(
                    self._two_rows(tile, values.at(first * self.row_bytes))
                ):
                    pairs = zip(
                        integers, shared if self.along_depth else across(first + j), strict=True
                    )
                    row = [x.cast("sitofp", DType.F32).op("fmul", scale) for x, scale in pairs]
                    carried = body(first + j, row, carried)
                return carried

            return fn.fold(GROUP // 2, trip, carried)

        return fn.fold(depth.length // GROUP, group, carried)

    def _two_rows(self, tile: Tile, at: Pointer) -> list[list[Vector]]:
        first = [x.cast("sext", DType.I32) for x in tile.load(at)]
        if self.in_a_byte == 1:
            return [first, [x.cast("sext", DType.I32) for x in tile.load(at.at(tile.width))]]
        return [[x.op("shl", 28).op("ashr", 28) for x in first], [x.op("ashr", 4) for x in first]]
