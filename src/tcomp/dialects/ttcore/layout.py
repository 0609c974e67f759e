"""Layouts on the grid of cores, in both of tt-mlir's spellings."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import ClassVar

from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.ir import Attribute, Data
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineMap
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.core.dtypes import TILE, Shape, TensorSpec, format_shape, round_up
from tcomp.core.errors import Error
from tcomp.core.limits import ELEMENTS
from tcomp.dialects.syntax import Keyword
from tcomp.dialects.ttcore.attributes import Tile, cell_of
from tcomp.dialects.ttcore.placed import Placed
from tcomp.ir.dense import DenseAttr
from tcomp.ir.printer import Aliased, format_map
from tcomp.ir.syntax import peek
from tcomp.ir.types import element_type
from tcomp.layout.placement import Layout, LinearMap, Placement, Sharding, Shards, Space
from tcomp.layout.tenstorrent import Storage

_SPACES = {"system": Space.HOST, "mmio": Space.HOST, "dram": Space.DRAM, "l1": Space.L1}
_FILLS = {"undef": None, "zero": 0.0, "one": 1.0, "inf": math.inf, "neginf": -math.inf}
_MEMORY_LAYOUTS = {"none", "single_bank", "sharded", "interleaved", *Sharding}


@irdl_attr_definition
class MemorySpaceAttr(Keyword[str], Aliased):
    name = "ttcore.memory_space"

    CHOICES: ClassVar = tuple(_SPACES)

    def alias(self) -> str:
        return f"{self.data}_"


def _placement(storage: Storage, space: str, memory_layout: str | None) -> Placement:
    """Only L1 has a grid of cores: in DRAM, the pages of any layout are interleaved."""
    shards = None
    if space == "l1" and memory_layout != "interleaved":
        in_line = memory_layout in (Sharding.HEIGHT, Sharding.WIDTH) and 1 in storage.grid
        kind = Sharding(memory_layout or "") if in_line else Sharding.BLOCK
        shards = Shards(kind, storage.grid, storage.shard)
    layout = Layout.TILE if storage.tiled else Layout.ROW_MAJOR
    return Placement(_SPACES[space], layout, shards, storage.linear)


def _check_cell(cell: Tile, spec: TensorSpec) -> None:
    if cell.packing or cell.dtype is not spec.dtype:
        raise Error(
            f"a tensor of {spec.dtype} has a layout that stores {cell.packing or cell.dtype}"
        )


@dataclass(frozen=True)
class MappedLayout:
    """The spelling of 2024: `<MAP, FILL, <GRID>, memref<SHARD, SPACE>[, LAYOUT]>`."""

    map: AffineMap
    fill: str
    grid: Shape
    shard: MemRefType
    space: str
    memory_layout: str | None

    @staticmethod
    def parse(parser: AttrParser) -> "MappedLayout":
        affine = parser.parse_affine_map()
        parser.parse_punctuation(",")
        fill = parser.parse_keyword_in(set(_FILLS))
        parser.parse_punctuation(",")
        with parser.in_angle_brackets():
            grid = tuple(parser.parse_dimension_list())
        parser.parse_punctuation(",")
        shard = parser.parse_type()
        if not (isinstance(shard, MemRefType) and isinstance(shard.memory_space, MemorySpaceAttr)):
            parser.raise_error("expected a shard such as memref<2x4xf32, #tt.memory_space<l1>>")
        memory_layout = parser.parse_optional_punctuation(",") and parser.parse_keyword_in(
            _MEMORY_LAYOUTS
        )
        return MappedLayout(affine, fill, grid, shard, shard.memory_space.data, memory_layout)

    def print(self, printer: Printer) -> None:
        printer.print_string(f"{format_map(self.map)}, {self.fill}, <{format_shape(self.grid)}>, ")
        printer.print_attribute(self.shard)
        printer.print_string(f", {self.memory_layout}" if self.memory_layout else "")

    @cached_property
    def linear(self) -> LinearMap:
        rank, sums = self.map.num_dims, (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul)
        terms = (term for result in self.map.results for term in result.dfs())
        divides = any(isinstance(t, AffineBinaryOpExpr) and t.kind not in sums for t in terms)
        if divides or self.map.num_symbols or any(self.map.eval([0] * rank, [])):
            raise Error(f"a layout's map must be sums of multiples, got {format_map(self.map)}")
        units = [[int(i == j) for j in range(rank)] for i in range(rank)]
        return tuple(tuple(row.eval(unit, []) for unit in units) for row in self.map.results)

    def storage(self, shape: Shape) -> Storage:
        tiled = cell_of(self.shard.element_type).height > 1
        return Storage.sharded(shape, self.grid, tiled=tiled, linear=self.linear)

    def check(self, spec: TensorSpec) -> None:
        _check_cell(cell_of(self.shard.element_type), spec)
        storage, written = self.storage(spec.shape), self.shard.get_shape()
        if (reach := max(math.prod(storage.extent), *chain(*self.linear), 0)) > ELEMENTS:
            raise Error(f"a layout's map may span {ELEMENTS:,} scalars, and this spans {reach:,}")
        if written == storage.stored_shard:
            return
        whole = replace(self, grid=(1,) * len(self.grid)).storage(spec.shape).stored_shard
        dealt = math.prod(written) == -(-math.prod(whole) // math.prod(self.grid))
        if not (dealt and self.memory_layout == "interleaved"):
            unit = "tiles" if storage.tiled else "scalars"
            raise Error(
                f"{spec} is {format_shape(storage.extent)} scalars under its layout's map, so on a "
                f"{format_shape(self.grid)} grid a shard is {format_shape(storage.stored_shard)} "
                f"{unit}, but the layout says {format_shape(written)}"
            )


@dataclass(frozen=True)
class CollapsedLayout:
    """Today's spelling. The tensor that has it is written with the shape GRID x SHARD."""

    shape: Shape
    alignments: Shape
    intervals: DenseAttr
    space: str
    memory_layout: str
    written: TensorType | None = None
    """That tensor type, once this has been seen in one."""
    fill = "undef"

    @staticmethod
    def parse(parser: AttrParser) -> "CollapsedLayout":
        def sizes(key: str) -> Shape:
            parser.parse_keyword(key)
            parser.parse_punctuation("=")
            found = tuple(parser.parse_dimension_list())
            parser.parse_punctuation(",")
            return found

        shape, alignments = sizes("logical_shape"), sizes("dim_alignments")
        parser.parse_keyword("collapsed_intervals")
        parser.parse_punctuation("=")
        intervals = parser.parse_attribute()
        if not isinstance(intervals, DenseAttr) or intervals.data.spec.shape[1:] != (2,):
            parser.raise_error("expected pairs of axes, as in dense<[[0, -1]]> : tensor<1x2xi64>")
        parser.parse_punctuation(",")
        if parser.parse_optional_keyword("undef"):  # Written until early 2026.
            parser.parse_punctuation(",")
        space = parser.parse_keyword_in(set(_SPACES))
        memory_layout = parser.parse_optional_punctuation(",") and parser.parse_keyword_in(
            _MEMORY_LAYOUTS
        )
        return CollapsedLayout(shape, alignments, intervals, space, memory_layout or "sharded")

    def print(self, printer: Printer) -> None:
        shape, alignments = ("x".join(map(str, x)) for x in (self.shape, self.alignments))
        printer.print_string(f"logical_shape = {shape}, dim_alignments = {alignments}, ")
        printer.print_string("collapsed_intervals = ")
        printer.print_attribute(self.intervals)
        printer.print_string(f", {self.space}, {self.memory_layout}")

    def _groups(self) -> list[range]:
        """The logical axes that make up each physical one."""
        rank, pairs = len(self.shape), self.intervals.plain().tolist()
        if not all(type(end) is int and abs(end) <= max(rank, 2) for end in chain(*pairs)):
            raise Error(f"intervals {pairs} must be pairs of axes of {format_shape(self.shape)}")
        groups = sorted(
            (range(*(end + rank * (end < 0) for end in pair)) for pair in pairs),
            key=lambda group: group.start,
        )
        groups = [group for group in groups if group]
        groups += [range(i, i + 1) for i in range(groups[-1].stop if groups else 0, rank)]
        if [axis for group in groups for axis in group] != list(range(rank)):
            raise Error(f"intervals {pairs} must take the {rank} axes in turn, each once")
        return [range(0)] * (2 - len(groups) if rank < 2 else 0) + groups

    def _collapsed(self) -> tuple[LinearMap, Shape]:
        """Each group of axes merges from the inside out, rounding up after each step.

        2x40 aligned to 1x32 has rows of 64, and so merges to 128.
        """
        if len(self.alignments) != len(self.shape) or 0 in self.alignments:
            raise Error(f"{format_shape(self.shape)} needs a positive alignment for each axis")
        linear, extent = [], []
        for group in self._groups():
            row, size = [0] * len(self.shape), 1 if group else TILE
            for axis in reversed(group):
                row[axis], size = size, round_up(self.shape[axis] * size, self.alignments[axis])
            linear.append(tuple(row))
            extent.append(size)
        return tuple(linear), tuple(extent)

    def storage(self, shape: Shape) -> Storage:
        assert self.written is not None
        (linear, extent), cell = self._collapsed(), cell_of(self.written.element_type)
        sizes, rank = self.written.get_shape(), len(linear)
        grid, cells = sizes[:rank], sizes[rank:]
        shard = (*cells[:-2], *(size * cell.height for size in cells[-2:]))
        if len(cells) != rank or tuple(map(int.__mul__, grid, shard)) != extent:
            raise Error(
                f"{format_shape(shape)} collapses to {format_shape(extent)} scalars, which the "
                f"tensor's shape must give as a grid times a shard, but it is {format_shape(sizes)}"
                + (f" in tiles of {TILE}x{TILE}" if cell.height > 1 else "")
            )
        return Storage(shape, linear, grid, shard, cell.height > 1)

    def check(self, spec: TensorSpec) -> None:
        assert self.written is not None
        _check_cell(cell_of(self.written.element_type), spec)
        self.storage(spec.shape)


class _GridLayout(Data[MappedLayout | CollapsedLayout], Aliased, Placed):
    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> MappedLayout | CollapsedLayout:
        with parser.in_angle_brackets():
            is_today = peek(parser) == "logical_shape"
            return CollapsedLayout.parse(parser) if is_today else MappedLayout.parse(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            self.data.print(printer)

    def alias(self) -> str:
        return "layout"

    def logical(self, written: TensorType) -> TensorType:
        element: Attribute = written.element_type
        if isinstance(self.data, MappedLayout):
            return TensorType(element, written.get_shape(), MetalLayoutAttr(self.data))
        bound = MetalLayoutAttr(replace(self.data, written=written))
        return TensorType(element_type(cell_of(element).dtype), self.data.shape, bound)

    def written(self, logical: TensorType) -> TensorType:
        return getattr(self.data, "written", None) or logical

    def check(self, spec: TensorSpec) -> None:
        self.data.check(spec)
        if not spec.dtype.is_float and math.isinf(self.fill or 0):
            raise Error(f"a tensor of {spec.dtype} cannot be padded with {self.data.fill}")

    def placement(self, shape: Shape) -> Placement:
        return _placement(self.data.storage(shape), self.data.space, self.data.memory_layout)

    @property
    def fill(self) -> float | None:
        return _FILLS[self.data.fill]


@irdl_attr_definition
class MetalLayoutAttr(_GridLayout):
    name = "ttcore.metal_layout"


@irdl_attr_definition
class OldLayoutAttr(_GridLayout):
    """`#tt.layout`. A tensor that has one is read as having the other."""

    name = "ttcore.layout"
