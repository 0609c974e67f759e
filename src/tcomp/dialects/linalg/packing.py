"""Cutting a tensor into tiles, and putting it together again.

The packed operand has one outer axis for each axis of the plain one, in the order
`outer_dims_perm`, and then the tiles of the axes `inner_dims_pos`.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import DenseArrayBase, MemRefType, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import (
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from tcomp.core.dtypes import Shape, format_shape
from tcomp.core.errors import Error
from tcomp.dialects.base import DialectOp
from tcomp.dialects.linalg import syntax
from tcomp.dialects.linalg.scalar import element_of
from tcomp.dialects.linalg.structured import extents
from tcomp.dialects.syntax import write
from tcomp.ir.attributes import i64_array, plain
from tcomp.ir.definition import initialize
from tcomp.ir.rewrite import PureOnTensors
from tcomp.ir.types import is_tensor
from tcomp.layout.swizzle import Packing


def parse_tiling(parser: Parser) -> tuple[list[int], list[int], list[int], SSAValue | None]:
    """What stands between the two operands, in the order that `Tiling` takes it."""
    padding = next(iter(syntax.parse_group(parser, "padding_value")), None)
    order: list[int] = []
    if parser.parse_optional_keyword("outer_dims_perm"):
        parser.parse_punctuation("=")
        order = syntax.parse_integers(parser)
    axes = syntax.parse_assigned(parser, "inner_dims_pos")
    tiles = syntax.parse_assigned(parser, "inner_tiles")
    parser.parse_keyword("into")
    return axes, tiles, order, padding


class Tiling(DialectOp):
    source = operand_def(TensorType | MemRefType)
    dest = operand_def(TensorType | MemRefType)
    padding_value = opt_operand_def()
    outer_dims_perm = opt_prop_def(DenseArrayBase)
    inner_dims_pos = prop_def(DenseArrayBase)
    static_inner_tiles = prop_def(DenseArrayBase)
    segments = opt_prop_def(DenseArrayBase, prop_name="operandSegmentSizes")
    """Only in MLIR's generic syntax, and never read."""

    traits = traits_def(PureOnTensors())
    result = opt_result_def(TensorType)

    def __init__(
        self,
        source: SSAValue,
        dest: SSAValue,
        inner_dims_pos: Sequence[int],
        inner_tiles: Sequence[int],
        outer_dims_perm: Sequence[int] = (),
        padding_value: SSAValue | None = None,
    ) -> None:
        initialize(
            self,
            operands=[source, dest, *filter(None, [padding_value])],
            result_types=[dest.type] if is_tensor(dest) else [],
            properties={
                **({"outer_dims_perm": i64_array(outer_dims_perm)} if outer_dims_perm else {}),
                "inner_dims_pos": i64_array(inner_dims_pos),
                "static_inner_tiles": i64_array(inner_tiles),
            },
        )

    @abstractmethod
    def sides(self) -> tuple[SSAValue, SSAValue]:
        """The plain operand, and the packed one."""

    @property
    def tiled_axes(self) -> Shape:
        return tuple(plain(self.inner_dims_pos))

    @property
    def tiles(self) -> Shape:
        return tuple(plain(self.static_inner_tiles))

    @property
    def outer_order(self) -> Shape:
        return tuple(plain(self.outer_dims_perm) or range(len(extents(self.sides()[0]))))

    def packing(self) -> Packing:
        return Packing.tiled(self.tiled_axes, self.tiles, self.outer_order)

    def verify_(self) -> None:
        if is_tensor(self.source) != is_tensor(self.dest):
            raise self.error("takes two tensors or two memrefs, but has one of each")
        if list(self.result_types) != [self.dest.type] * is_tensor(self.dest):
            raise self.error("has a result of the destination's type on tensors, else none")
        if len(types := dict.fromkeys(map(element_of, self.operands))) > 1:
            raise self.error(f"cannot convert element types, but has {syntax.listed(types)}")
        whole, packed = map(extents, self.sides())
        try:
            wanted = self.packing().stored_shape(whole)
        except Error as error:
            raise self.error(error.message) from None
        if packed != wanted:
            raise self.error(
                f"{format_shape(whole)} in tiles of {list(self.tiles)} is {format_shape(wanted)}, "
                f"but the packed operand is {format_shape(packed)}"
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, tiling = parser.parse_unresolved_operand(), parse_tiling(parser)
        dest, attributes = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        first = parser.resolve_operand(source, parser.parse_type())
        parser.parse_punctuation("->")
        op = cls(first, parser.resolve_operand(dest, parser.parse_type()), *tiling)
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.source)
        syntax.print_group(printer, "padding_value", self.operands[2:])
        if self.outer_dims_perm is not None:
            printer.print_string(f" outer_dims_perm = {list(self.outer_order)}")
        printer.print_string(f" inner_dims_pos = {list(self.tiled_axes)}")
        write(printer, f" inner_tiles = {list(self.tiles)} into ", self.dest)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.source.type, " -> ", self.dest.type)


class PackOp(Tiling):
    """What the last tiles have beyond the source is `padding_value`."""

    name = "linalg.pack"

    def sides(self) -> tuple[SSAValue, SSAValue]:
        return self.source, self.dest

    def verify_(self) -> None:
        super().verify_()
        for axis, tile in zip(self.tiled_axes, self.tiles, strict=True):
            if self.padding_value is None and (size := extents(self.source)[axis]) % tile:
                raise self.error(
                    f"in dimension {axis}, the tile size {tile} does not divide "
                    f"the tensor size {size}, and there is no padding_value"
                )


class UnpackOp(Tiling):
    """Drops the padding."""

    name = "linalg.unpack"

    def sides(self) -> tuple[SSAValue, SSAValue]:
        return self.dest, self.source

    def verify_(self) -> None:
        if self.padding_value is not None:
            raise self.error("takes no padding_value")
        super().verify_()
