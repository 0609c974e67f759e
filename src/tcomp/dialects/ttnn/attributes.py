"""TTNN's attributes, above all the layout that says where and how a tensor is stored."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from itertools import product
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
from tcomp.dialects.syntax import Keyword
from tcomp.dialects.ttcore import Tile, TileType, cell_of
from tcomp.dialects.ttcore.placed import Placed
from tcomp.ir.printer import Aliased, format_map
from tcomp.ir.syntax import parse_bracketed_text, peek
from tcomp.ir.types import Encoding, element_type
from tcomp.layout.placement import Core, Layout, Placement, Sharding, Shards, Space
from tcomp.layout.tenstorrent import collapse
from tcomp.targets.tenstorrent import matrix_shape

_MOST_SHARDS = 4096
_PARTS: dict[str, Space] = {"l1_small": Space.L1, "trace": Space.DRAM}
"""Regions that the runtime sets aside. A tensor in one counts against the memory that holds it."""


@irdl_attr_definition
class BufferTypeAttr(Keyword[Space], Aliased):
    name = "ttnn.buffer_type"

    CHOICES: ClassVar = (*Space, *_PARTS)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Space:
        return _PARTS.get(written := super().parse_parameter(parser), written)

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
    may_be_stale: bool = field(default=False, compare=False)
    """tt-mlir does not keep a layout in step with its tensor, so what it wrote is put right."""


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
            grid, to_cores = _parse_grid(parser)
            parser.parse_punctuation(",")
            if parser.parse_optional_keyword("mesh"):  # There is one device, whatever its name.
                parser.parse_punctuation("=")
                if peek(parser).startswith("#"):
                    parser.parse_characters(peek(parser))
                parse_bracketed_text(parser)
                parser.parse_punctuation(",")
            memref = _parse_shard(parser)
            cell, shard = cell_of(memref.element_type), memref.get_shape()
            if len(grid) != 2 or len(shard) != 2 or 0 in grid:
                parser.raise_error("the grid and the shard must have two dimensions each")
            scalars = tuple(size * cell.height for size in shard)
            shards = _parse_shards(parser, grid, scalars)
            if shards and to_cores and _placement(memref, None).space is Space.L1:
                shards = replace(shards, core_ranges=_cores_of(grid, to_cores))
        by_tt_mlir = "#system_desc" in parser.attribute_aliases
        if by_tt_mlir and shards and not _cuts_as_named(shards):
            shards = replace(shards, kind=Sharding.BLOCK)
        placement, dtype = _placement(memref, shards), cell.dtype
        return TensorLayout(placement, dtype, linear, grid, shard, may_be_stale=by_tt_mlir)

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
        spec, placement = TensorSpec(written.get_shape(), self.data.dtype), self.data.placement
        if self.data.may_be_stale and not self._holds(spec.shape):
            return placed_type(spec, _regridded(placement, spec.shape))
        if written.element_type == self._tile() or (
            self.data.may_be_stale and cell_of(written.element_type).dtype is not spec.dtype
        ):
            return TensorType(_element_type(spec.dtype), spec.shape, self)
        return written

    def _holds(self, shape: Shape) -> bool:
        layout, placement = self.data, self.data.placement
        needed = matrix_shape(shape, placement.layout)
        held = tuple(map(mul, layout.grid, layout.shard))
        if placement.shards:
            return all(map(ge, held, needed))
        if placement.space is Space.L1:
            return math.prod(held) >= math.prod(needed)
        # Early in 2025, the matrices of a batch were not yet padded each on its own.
        merged = matrix_shape(matrix_shape(shape, Layout.ROW_MAJOR), placement.layout)
        return math.prod(held) in (math.prod(needed), math.prod(merged))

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
        if not self._holds(spec.shape):
            needed = matrix_shape(spec.shape, placement.layout)
            unit = "tiles" if placement.layout is Layout.TILE else "scalars"
            raise Error(
                f"{spec} is {format_shape(needed)} {unit}, but its layout has "
                f"{format_shape(layout.grid)} shards of {format_shape(layout.shard)}"
            )
        if (cut := placement.shards) and not _cuts_as_named(cut):
            raise Error(f"{cut.kind} cuts along one axis, but the grid is {format_shape(cut.grid)}")


@irdl_attr_definition
class NDLayoutAttr(Data[LayoutAttr], Encoding):
    """`<GRID, memref<SHARD, BUFFER>, SHARDING[, ORIENTATION][, STRATEGY]>`, in any rank.

    A tensor with it gets the two-dimensional layout that has as many shards, each as large.
    """

    name = "ttnn.ttnn_nd_layout"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> LayoutAttr:
        with parser.in_angle_brackets():
            grid, _ = _parse_grid(parser)
            parser.parse_punctuation(",")
            memref = _parse_shard(parser)
            words = []
            while parser.parse_optional_punctuation(","):
                words.append(parse_bracketed_text(parser))
        cell = cell_of(memref.element_type)
        grid, shard = (matrix_shape(s, Layout.ROW_MAJOR) for s in (grid, memref.get_shape()))
        kind = {grid[0]: Sharding.WIDTH, grid[1]: Sharding.HEIGHT}.get(1, Sharding.BLOCK)
        shards = Shards(kind, grid, tuple(size * cell.height for size in shard))
        placement = _placement(memref, None if "interleaved" in words else shards)
        return LayoutAttr(TensorLayout(placement, cell.dtype, AffineMap.empty(), grid, shard))

    def print_parameter(self, printer: Printer) -> None:
        self.data.print_parameter(printer)

    def logical(self, written: TensorType) -> TensorType:
        spec = TensorSpec(written.get_shape(), self.data.data.dtype)
        return placed_type(spec, self.data.data.placement)

    def check(self, spec: TensorSpec) -> None:
        self.data.check(spec)


def _parse_shard(parser: AttrParser) -> MemRefType:
    memref = parser.parse_type()
    if not (isinstance(memref, MemRefType) and isinstance(memref.memory_space, BufferTypeAttr)):
        parser.raise_error("expected a shard such as memref<2x4xf32, #ttnn.buffer_type<dram>>")
    return memref


def _placement(shard: MemRefType, shards: Shards | None) -> Placement:
    cell = cell_of(shard.element_type)
    layout = Layout.TILE if cell.height > 1 else Layout.ROW_MAJOR
    assert isinstance(shard.memory_space, BufferTypeAttr)
    return Placement(shard.memory_space.data, layout, shards, packing=cell.packing)


def _cuts_as_named(shards: Shards) -> bool:
    whole = {Sharding.HEIGHT: 1, Sharding.WIDTH: 0}.get(shards.kind)
    return whole is None or shards.grid[whole] == 1


def _regridded(placement: Placement, shape: Shape) -> Placement:
    """With as many shards as it takes to hold such a tensor, which is what the library makes."""
    if not (cut := placement.shards):
        return placement
    needed, each = (matrix_shape(size, placement.layout) for size in (shape, cut.shape))
    grid = tuple(-(-total // max(size, 1)) for total, size in zip(needed, each, strict=True))
    shards = Shards(cut.kind, grid, cut.shape)
    kind = cut.kind if _cuts_as_named(shards) else Sharding.BLOCK
    return replace(placement, shards=replace(shards, kind=kind))


def _parse_grid(parser: AttrParser) -> tuple[Shape, AffineMap | None]:
    """Until May 2026, a map from each shard to its chip, row and column might follow the shape."""
    with parser.in_angle_brackets():
        grid, maps = tuple(parser.parse_dimension_list()), []
        while parser.parse_optional_punctuation(","):
            if parser.parse_optional_identifier():  # With a name, its inverse comes next.
                parser.parse_punctuation("=")
            maps.append(parser.parse_affine_map())
    in_place = AffineMap.from_callable(lambda y, x: (0, y, x))  # Written on any grid, at first.
    if not maps or not maps[0].results or maps[0] == in_place:
        return grid, None
    if (maps[0].num_dims, maps[0].num_symbols, len(maps[0].results)) != (len(grid), 0, 3):
        parser.raise_error("the grid's map must give a chip, a row and a column for each shard")
    return grid, maps[0]


def _cores_of(grid: Shape, to_cores: AffineMap) -> tuple[tuple[Core, Core], ...]:
    """
    >>> _cores_of((7, 1), AffineMap.from_callable(lambda i, _: (0, i // 3, i % 3)))
    (((0, 0), (1, 2)), ((2, 0), (2, 0)))
    """
    if math.prod(grid) > _MOST_SHARDS:
        raise Error(f"no chip has the cores for a grid of {format_shape(grid)} shards")
    rows: list[tuple[Core, Core]] = []
    for _, y, x in (to_cores.eval(index, ()) for index in product(*map(range, grid))):
        if min(y, x) < 0:
            raise Error(f"the grid's map puts a shard in row {y}, column {x}")
        first = rows.pop()[0] if rows and rows[-1][1] == (y, x - 1) else (y, x)
        rows.append((first, (y, x)))
    blocks: list[tuple[Core, Core]] = []
    for (y, left), (_, right) in rows:
        goes_on = blocks and (blocks[-1][0][1], blocks[-1][1]) == (left, (y - 1, right))
        blocks.append((blocks.pop()[0] if goes_on else (y, left), (y, right)))
    return tuple(blocks)


def _parse_shards(parser: AttrParser, grid: Shape, shard: Shape) -> Shards | None:
    if not parser.parse_optional_punctuation(","):
        return None
    bracketed = parser.parse_optional_punctuation("<")  # Not until late 2024.
    kind = parser.parse_keyword_in({"interleaved", *Sharding})
    if bracketed:
        parser.parse_punctuation(">")
    ranges = []
    while parser.parse_optional_punctuation(","):
        if parser.parse_optional_boolean() is not None:  # `ignorePhysicalLayout`, at first unnamed.
            continue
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
