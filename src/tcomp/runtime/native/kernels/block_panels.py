"""Panels of block floats, which widen as they are read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from tcomp.core.blockfloat import GROUP
from tcomp.core.dtypes import DType
from tcomp.runtime.native.ir import Number, Vector
from tcomp.runtime.native.kernels.panels import Body, Left, Packed, Part, sweep_rows
from tcomp.runtime.native.memory import LINE
from tcomp.runtime.native.views import View

_HEADROOM = 2.0**11
"""More than the sum of a group's integers."""


@dataclass(frozen=True)
class BlockFloats(Packed):
    """Signed integers, and a power of two for each `GROUP` of them, as its exponent in f32.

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

    def sweep(self, part: Part, body: Body, carried: list[Vector]) -> list[Vector]:
        fn, tile, _, _, depth = part

        def across(k: Number) -> list[Vector]:
            groups = [j * tile.lanes // GROUP for j in range(tile.vectors // tile.strips)]
            row = part.strips(self.scales, k)
            return [
                _power(strip.at(group).load(tile.lanes, stride=0))
                for strip in row
                for group in groups
            ]

        def group(g: Number, carried: list[Vector]) -> list[Vector]:
            first = depth.start + g * GROUP
            self._fetch_scales(part, first)
            shared = self._along_depth(part, first) if self.along_depth else []

            def scaled(
                k: Number, integers: Sequence[Vector], carried: list[Vector]
            ) -> list[Vector]:
                pairs = zip(integers, shared or across(first + k), strict=True)
                return body(g * GROUP + k, [x.op("fmul", scale) for x, scale in pairs], carried)

            return self._integers(part, first, scaled, carried)

        return fn.fold(depth.length // GROUP, group, carried)

    def multiply(self, part: Part, left: Left, sums: list[Vector]) -> list[Vector]:
        """For one row, widening sets the pace. So the scales go on to the row, or its sums."""
        fn, tile, _, _, depth = part
        if len(left.rows) > 1 or tile.width != tile.strips * GROUP:
            return super().multiply(part, left, sums)
        scaled, each = fn.local(tile.width), tile.vectors // tile.strips
        sources = [0 if self.along_depth else j // each * GROUP for j in range(tile.vectors)]

        def step(k: Number, integers: Sequence[Vector], sums: list[Vector]) -> list[Vector]:
            numbers = (scaled.at(k + source).load(tile.lanes, stride=0) for source in sources)
            return _fma(numbers, integers, sums)

        def group(g: Number, sums: list[Vector]) -> list[Vector]:
            first = depth.start + g * GROUP
            self._fetch_scales(part, first)
            for k in range(0, GROUP, LINE // self.row_bytes):
                left.fetch(g * GROUP + k)
            row = left.rows[0].at(g * (GROUP * left.stride)).load(GROUP, left.stride)
            if not self.along_depth:
                for i, strip in enumerate(part.strips(self.scales, first)):
                    scaled.at(i * GROUP).store(row.op("fmul", _power(strip.load(GROUP))))
                return self._integers(part, first, step, sums)
            scaled.store(row.op("fmul", 1 / _HEADROOM))
            unscaled = self._integers(part, first, step, tile.zeros(fn, 1))
            scales = (x.op("fmul", _HEADROOM) for x in self._along_depth(part, first))
            return _fma(unscaled, scales, sums)

        return fn.fold(depth.length // GROUP, group, sums)

    def _fetch_scales(self, part: Part, first: Number) -> None:
        """This group's share of the next panel's, whose strips are too short to be streams."""
        start, *_ = part._replace(panel=part.panel + 1).strips(self.scales)
        start.at(first * part.tile.strips).prefetch()

    def _along_depth(self, part: Part, first: Number) -> list[Vector]:
        return list(map(_power, part.tile.load(*part.strips(self.scales, first // GROUP))))

    def _integers(
        self, part: Part, first: Number, body: Body, carried: list[Vector]
    ) -> list[Vector]:
        """As `sweep`, over 16 rows from `first` on, and with no scales."""
        strips = part.strips(self.values, first // self.in_a_byte)

        def unpacked(i: Number, stored: Sequence[Vector], carried: list[Vector]) -> list[Vector]:
            rows = [whole := [x.cast("sext", DType.I32) for x in stored]]
            if self.in_a_byte == 2:
                low = [x.op("shl", 28).op("ashr", 28) for x in whole]
                rows = [low, [x.op("ashr", 4) for x in whole]]
            for j, row in enumerate(rows):
                floats = [x.cast("sitofp", DType.F32) for x in row]
                carried = body(i * self.in_a_byte + j, floats, carried)
            return carried

        return sweep_rows(part.fn, part.tile, strips, GROUP // self.in_a_byte, unpacked, carried)


def _power(exponent: Vector) -> Vector:
    return exponent.cast("zext", DType.I32).op("shl", 23).cast("bitcast", DType.F32)


def _fma(*operands: Iterable[Vector]) -> list[Vector]:
    return [x.call("fma", *rest) for x, *rest in zip(*operands, strict=True)]
