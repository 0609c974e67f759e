"""Panels of block floats, which widen as they are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from tcomp.core.blockfloat import GROUP
from tcomp.core.dtypes import DType
from tcomp.runtime.native.ir import Builder, Number, Vector
from tcomp.runtime.native.kernels.kernel import Pointers
from tcomp.runtime.native.kernels.panels import Body, Left, Packed, Span, row_of, strips_of
from tcomp.runtime.native.kernels.tiles import Tile
from tcomp.runtime.native.views import View

_HEADROOM = 2.0**11
"""More than the sum of a group's integers."""


@dataclass(frozen=True)
class BlockFloats(Packed):
    """Signed integers, and a power of two in bf16 for each `GROUP` of them.

    A group lies along the depth or across a strip, as the weight's last axis does. With two
    integers to a byte, the low one comes first along the depth.
    """

    unit: ClassVar[int] = GROUP

    scales: View
    """... x Strips x Depth/16 x Width, or ... x Strips x Depth x Width/16."""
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
        scales = strips_of(tile, at, self.scales, panel)

        def across(k: Number) -> list[Vector]:
            groups = [j * tile.lanes // GROUP for j in range(tile.vectors // tile.strips)]
            row = row_of(scales, self.scales, k)
            return [strip.at(group).load(tile.lanes, stride=0) for strip in row for group in groups]

        def group(g: Number, carried: list[Vector]) -> list[Vector]:
            first = depth.start + g * GROUP
            shared = (
                tile.load(*row_of(scales, self.scales, first // GROUP)) if self.along_depth else []
            )

            def scaled(
                k: Number, integers: Sequence[Vector], carried: list[Vector]
            ) -> list[Vector]:
                pairs = zip(integers, shared or across(first + k), strict=True)
                return body(g * GROUP + k, [x.op("fmul", scale) for x, scale in pairs], carried)

            return self._integers(fn, tile, at, panel, first, scaled, carried)

        return fn.fold(depth.length // GROUP, group, carried)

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
        """For one row, widening sets the pace. So the scales go on to the row, or its sums."""
        if len(left.rows) > 1 or tile.width != tile.strips * GROUP:
            return super().multiply(fn, tile, at, panel, depth, left, sums)
        scales, scaled = strips_of(tile, at, self.scales, panel), fn.local(tile.width)
        each = tile.vectors // tile.strips
        sources = [0 if self.along_depth else j // each * GROUP for j in range(tile.vectors)]

        def group(g: Number, sums: list[Vector]) -> list[Vector]:
            first, x = depth.start + g * GROUP, left.rows[0].at(g * (GROUP * left.stride))
            row = x.load(GROUP, left.stride)

            def step(k: Number, integers: Sequence[Vector], sums: list[Vector]) -> list[Vector]:
                numbers = (scaled.at(k + source).load(tile.lanes, stride=0) for source in sources)
                return [
                    x.call("fma", *rest) for x, *rest in zip(numbers, integers, sums, strict=True)
                ]

            if not self.along_depth:
                for i, strip in enumerate(row_of(scales, self.scales, first)):
                    scaled.at(i * GROUP).store(row.op("fmul", strip.load(GROUP)))
                return self._integers(fn, tile, at, panel, first, step, sums)
            scaled.store(row.op("fmul", 1 / _HEADROOM))
            parts = self._integers(fn, tile, at, panel, first, step, tile.zeros(fn, 1))
            shared = (
                x.op("fmul", _HEADROOM)
                for x in tile.load(*row_of(scales, self.scales, first // GROUP))
            )
            return [x.call("fma", *rest) for x, *rest in zip(parts, shared, sums, strict=True)]

        return fn.fold(depth.length // GROUP, group, sums)

    def _integers(
        self,
        fn: Builder,
        tile: Tile,
        at: Pointers,
        panel: Number,
        first: Number,
        body: Body,
        carried: list[Vector],
    ) -> list[Vector]:
        """As `sweep`, over 16 rows from `first` on, and with no scales."""
        start = row_of(
            strips_of(tile, at, self.values, panel), self.values, first // self.in_a_byte
        )

        def trip(i: Number, carried: list[Vector]) -> list[Vector]:
            rows = [[x.cast("sext", DType.I32) for x in tile.load(*row_of(start, self.values, i))]]
            if self.in_a_byte == 2:
                rows = [
                    [x.op("shl", 28).op("ashr", 28) for x in rows[0]],
                    [x.op("ashr", 4) for x in rows[0]],
                ]
            for j, row in enumerate(rows):
                floats = [x.cast("sitofp", DType.F32) for x in row]
                carried = body(i * self.in_a_byte + j, floats, carried)
            return carried

        return fn.fold(GROUP // self.in_a_byte, trip, carried)
