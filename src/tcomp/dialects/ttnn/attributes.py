"""TTNN's attributes, above all the layout that says where and how a tensor is stored."""

from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import accumulate
from operator import add, mul

from xdsl.dialects.builtin import IntegerType, MemRefType, Signedness, TensorType
from xdsl.ir import Attribute, Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.dialects.ttcore import Tile, TileType
from tcomp.dtypes import DType, Shape, TensorSpec, format_shape
from tcomp.errors import Error
from tcomp.ir.attributes import PlainAttribute
from tcomp.ir.printer import Aliased, format_map
from tcomp.ir.types import Encoding, dtype_of, element_type
from tcomp.targets.tenstorrent import (
    TILE,
    Core,
    Layout,
    Placement,
    Sharding,
    Shards,
    Space,
    matrix_shape,
    round_up,
)


@irdl_attr_definition
class DeviceType(ParametrizedAttribute, TypeAttribute):
    name = "ttnn.device"


@irdl_attr_definition
class ShapeAttr(Data[Shape], PlainAttribute):
    name = "ttnn.shape"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Shape:
        with parser.in_angle_brackets():
            return tuple(parser.parse_dimension_list())

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{'x'.join(map(str, self.data))}>")

    def plain(self) -> Shape:
        return self.data


@irdl_attr_definition
class BufferTypeAttr(Data[Space], Aliased):
    name = "ttnn.buffer_type"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Space:
        with parser.in_angle_brackets():
            return Space(parser.parse_keyword_in(set(Space)))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")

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
class LayoutAttr(Data[TensorLayout], Aliased, Encoding):
    """`<MAP, <GRID>, memref<SHARD, BUFFER>[, <MEMORY LAYOUT>[, core_ranges = ...]]>`"""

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
            memref = parser.parse_type()
            if not (
                isinstance(memref, MemRefType) and isinstance(memref.memory_space, BufferTypeAttr)
            ):
                parser.raise_error(
                    "expected a shard such as memref<2x4xf32, #ttnn.buffer_type<dram>>"
                )
            element, shard = memref.element_type, memref.get_shape()
            if len(grid) != 2 or len(shard) != 2:
                parser.raise_error("the grid and the shard must have two dimensions each")
            shards = (
                _parse_shards(parser, grid, shard)
                if parser.parse_optional_punctuation(",")
                else None
            )
        if not isinstance(element, TileType):
            layout, dtype = Layout.ROW_MAJOR, dtype_of(element)
        elif element.data[:2] == (TILE, TILE):
            layout, dtype = Layout.TILE, element.data.dtype
        else:
            parser.raise_error(f"tiles must be {TILE}x{TILE}, got {format_shape(element.data[:2])}")
        placement = Placement(memref.memory_space.data, layout, shards)
        return TensorLayout(placement, dtype, linear, grid, shard)

    def print_parameter(self, printer: Printer) -> None:
        layout, placement = self.data, self.data.placement
        tiled = placement.layout is Layout.TILE
        element = TileType(Tile(TILE, TILE, layout.dtype)) if tiled else _element_type(layout.dtype)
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
                printer.print_string(f", <{placement.shards.kind}>, ")
                printer.print_string(f"core_ranges = #ttnn.core_range_set<[{ranges}]>")
            elif placement.on_device:
                printer.print_string(", <interleaved>")

    def check(self, spec: TensorSpec) -> None:
        if self.data.dtype is not spec.dtype:
            raise Error(f"a tensor of {spec.dtype} has a layout that stores {self.data.dtype}")


def _parse_shards(parser: AttrParser, grid: Shape, shard: Shape) -> Shards | None:
    with parser.in_angle_brackets():
        kind = parser.parse_keyword_in({"interleaved", *Sharding})
    if kind == "interleaved":
        return None
    ranges = [((0, 0), (grid[0] - 1, grid[1] - 1))]
    if parser.parse_optional_punctuation(","):
        parser.parse_keyword("core_ranges")
        parser.parse_punctuation("=")
        parser.parse_optional_characters("#ttnn.core_range_set")
        with parser.in_angle_brackets():
            ranges = parser.parse_comma_separated_list(
                parser.Delimiter.SQUARE, lambda: _parse_core_range(parser)
            )
    return Shards(Sharding(kind), grid, shard, tuple(ranges))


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
    sizes = list(shape[1:-1])
    if sizes and layout is Layout.TILE:
        sizes[-1] = round_up(sizes[-1], TILE)
    strides = reversed(list(accumulate(reversed(sizes), mul, initial=1)))
    zero = AffineExpr.constant(0)
    *outer, column = [AffineExpr.dimension(axis) for axis in range(len(shape))] or [zero]
    terms = [index * stride for index, stride in zip(outer, strides, strict=False)]
    return AffineMap(len(shape), 0, (reduce(add, terms) if terms else zero, column))


@lru_cache(maxsize=4096)
def placed_type(spec: TensorSpec, placement: Placement) -> TensorType:
    shards = placement.shards
    grid, shard = (
        (shards.grid, shards.shape)
        if shards
        else ((1, 1), matrix_shape(spec.shape, placement.layout))
    )
    layout = TensorLayout(
        placement, spec.dtype, linear_map(spec.shape, placement.layout), grid, shard
    )
    return TensorType(_element_type(spec.dtype), spec.shape, LayoutAttr(layout))


def has_layout(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType) and isinstance(value.type.encoding, LayoutAttr)


def placement_of(value: SSAValue) -> Placement:
    if isinstance(value.type, TensorType) and isinstance(value.type.encoding, LayoutAttr):
        return value.type.encoding.data.placement
    raise Error(f"{value.type} has no layout yet; --ttnn-layout assigns them")
