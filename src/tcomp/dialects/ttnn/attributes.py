"""TTNN's attributes, above all the layout that says where and how a tensor is stored."""

import math
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import add, ge, mul
from typing import ClassVar

from xdsl.dialects.builtin import IntegerType, MemRefType, Signedness, TensorType
from xdsl.ir import Attribute, Data
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.core.dtypes import TILE, DType, Shape, TensorSpec, format_shape
from tcomp.core.errors import Error
from tcomp.dialects.ops.attributes import ShapeAttr
from tcomp.dialects.syntax import Keyword
from tcomp.dialects.ttcore import Tile, TileType, cell_of
from tcomp.dialects.ttcore.placed import Placed
from tcomp.ir.printer import Aliased, format_map
from tcomp.ir.syntax import parse_bracketed_text
from tcomp.ir.types import element_type
from tcomp.layout.placement import Core, Layout, Placement, Sharding, Shards, Space
from tcomp.layout.tenstorrent import collapse
from tcomp.targets.tenstorrent import matrix_shape


@irdl_attr_definition
class BufferTypeAttr(Keyword[Space], Aliased):
    name = "ttnn.buffer_type"

    CHOICES: ClassVar = tuple(Space)

    def alias(self) -> str:
        return self.data


@dataclass(frozen=True)
class TensorLayout:
    """Everything in `#ttnn.ttnn_layout<...>`. Only `placement` and `dtype` are free to choose."""

    placement: Placement
    dtype: DType
    linear: AffineMap
    """From a logical index to a row and a column of the one matrix that the device sees."""
    grid: Shape
    shard: Shape


@irdl_attr_definition
class LayoutAttr(Data[TensorLayout], Aliased, Placed):
    """`<MAP, <GRID>, [mesh = ...,] memref<SHARD, BUFFER>[, <SHARDING>[, core_ranges = ...]]>`"""

    name = "ttnn.ttnn_layout"

    def alias(self) -> str:
        return "ttnn_layout"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> TensorLayout:
        with parser.in_angle_brackets():
            linear = parser.parse_affine_map()
            parser.parse_punctuation(",")
            grid = ShapeAttr.parse_parameter(parser)
            parser.parse_punctuation(",")
            if parser.parse_optional_keyword("mesh"):  # There is one device, whatever its name.
                parser.parse_punctuation("=")
                parser.parse_optional_characters("#ttcore.tensor_mesh")
                parse_bracketed_text(parser)
                parser.parse_punctuation(",")
            memref = parser.parse_type()
            if not (
                isinstance(memref, MemRefType) and isinstance(memref.memory_space, BufferTypeAttr)
            ):
                parser.raise_error(
                    "expected a shard such as memref<2x4xf32, #ttnn.buffer_type<dram>>"
                )
            cell, shard = cell_of(memref.element_type), memref.get_shape()
            if len(grid) != 2 or len(shard) != 2 or 0 in grid:
                parser.raise_error("the grid and the shard must have two dimensions each")
            scalars = tuple(size * cell.height for size in shard)
            shards = _parse_shards(parser, grid, scalars)
        dtype, layout = cell.dtype, Layout.TILE if cell.height > 1 else Layout.ROW_MAJOR
        placement = Placement(memref.memory_space.data, layout, shards, packing=cell.packing)
        return TensorLayout(placement, dtype, linear, grid, shard)

    def print_parameter(self, printer: Printer) -> None:
        layout, placement = self.data, self.data.placement
        tiled = placement.layout is Layout.TILE
        element = self._tile() if tiled else _element_type(layout.dtype)
        with printer.in_angle_brackets():
            printer.print_string(f"{format_map(layout.linear)}, <{format_shape(layout.grid)}>, ")
            printer.print_attribute(
                MemRefType(element, layout.shard, memory_space=BufferTypeAttr(placement.space))
            )
            if placement.shards:
                ranges = ", ".join(
                    f"#ttnn.core_range<({left},{top}), ({right},{bottom})>"
                    for (top, left), (bottom, right) in placement.shards.core_ranges
                )
                printer.print_string(f", <{placement.shards.kind}>")
                if ranges:
                    printer.print_string(f", core_ranges = #ttnn.core_range_set<[{ranges}]>")
            elif placement.on_device:
                printer.print_string(", <interleaved>")

    def _tile(self) -> TileType:
        return TileType(Tile(TILE, TILE, self.data.dtype, self.data.placement.packing))

    def logical(self, written: TensorType) -> TensorType:
        if written.element_type != self._tile():
            return written
        return TensorType(_element_type(self.data.dtype), written.get_shape(), self)

    def written(self, logical: TensorType) -> TensorType:
        packed = self.data.placement.packing
        return TensorType(self._tile(), logical.get_shape(), self) if packed else logical

    def placement(self, shape: Shape) -> Placement:
        return self.data.placement

    def check(self, spec: TensorSpec) -> None:
        layout, placement = self.data, self.data.placement
        if layout.dtype is not spec.dtype:
            stores = placement.packing or layout.dtype
            raise Error(f"a tensor of {spec.dtype} has a layout that stores {stores}")
        needed = matrix_shape(spec.shape, placement.layout)
        held = tuple(map(mul, layout.grid, layout.shard))
        if placement.shards:
            agrees = all(map(ge, held, needed))
        elif placement.space is Space.L1:
            agrees = math.prod(held) >= math.prod(needed)
        else:  # Early in 2025, the matrices of a batch were not yet padded each on its own.
            merged = matrix_shape(matrix_shape(spec.shape, Layout.ROW_MAJOR), placement.layout)
            agrees = math.prod(held) in (math.prod(needed), math.prod(merged))
        if not agrees:
            unit = "tiles" if placement.layout is Layout.TILE else "scalars"
            raise Error(
                f"{spec} is {format_shape(needed)} {unit}, but its layout has "
                f"{format_shape(layout.grid)} shards of {format_shape(layout.shard)}"
            )
        lone = {Sharding.HEIGHT: 1, Sharding.WIDTH: 0}
        if (cut := placement.shards) and cut.kind in lone and cut.grid[lone[cut.kind]] != 1:
            raise Error(f"{cut.kind} cuts along one axis, but the grid is {format_shape(cut.grid)}")


def _parse_shards(parser: AttrParser, grid: Shape, shard: Shape) -> Shards | None:
    if not parser.parse_optional_punctuation(","):
        return None
    bracketed = parser.parse_optional_punctuation("<")  # Not until late 2024.
    kind = parser.parse_keyword_in({"interleaved", *Sharding})
    if bracketed:
        parser.parse_punctuation(">")
    ranges = []
    while parser.parse_optional_punctuation(","):
        key = parser.parse_keyword_in({"core_ranges", "exactGrid", "ignorePhysicalLayout"})
        parser.parse_punctuation("=")
        if key != "core_ranges":
            parser.parse_boolean()
            continue
        parser.parse_optional_characters("#ttnn.core_range_set")
        with parser.in_angle_brackets():
            ranges = parser.parse_comma_separated_list(
                parser.Delimiter.SQUARE, lambda: _parse_core_range(parser)
            )
    return None if kind == "interleaved" else Shards(Sharding(kind), grid, shard, tuple(ranges))


def _parse_core_range(parser: AttrParser) -> tuple[Core, Core]:
    def corner() -> Core:
        with parser.in_parens():
            x = parser.parse_integer(allow_negative=False)
            parser.parse_punctuation(",")
            return parser.parse_integer(allow_negative=False), x

    parser.parse_optional_characters("#ttnn.core_range")
    with parser.in_angle_brackets():
        first = corner()
        parser.parse_punctuation(",")
        return first, corner()


def _element_type(dtype: DType) -> Attribute:
    return IntegerType(32, Signedness.SIGNED) if dtype is DType.I32 else element_type(dtype)


def linear_map(shape: Shape, layout: Layout) -> AffineMap:
    """Merges all dimensions but the last, giving each matrix whole tiles if there are tiles.

    >>> format_map(linear_map((2, 3, 5), Layout.TILE))
    '(d0, d1, d2) -> (d0 * 32 + d1, d2)'
    """
    results = (
        [AffineExpr.dimension(axis) * stride for axis, stride in enumerate(row) if stride]
        for row in collapse(shape, pad_to=TILE if layout is Layout.TILE else 1)
    )
    zero = AffineExpr.constant(0)
    return AffineMap(len(shape), 0, tuple(reduce(add, terms or [zero]) for terms in results))


@lru_cache(maxsize=4096)
def placed_type(spec: TensorSpec, placement: Placement) -> TensorType:
    grid: Shape = (1, 1)
    shard = matrix_shape(spec.shape, placement.layout)
    if placement.shards:
        grid, shard = placement.shards.grid, matrix_shape(placement.shards.shape, placement.layout)
    layout = TensorLayout(
        placement, spec.dtype, linear_map(spec.shape, placement.layout), grid, shard
    )
    return TensorType(_element_type(spec.dtype), spec.shape, LayoutAttr(layout))
