"""Ops that put a tensor into a layout, take it out of one, or move it between two."""

from collections.abc import Sequence
from functools import partial
from typing import Self

from xdsl.dialects.builtin import DenseArrayBase, IndexType, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import (
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.base import PureOp
from tcomp.dialects.encoding.attributes import LayoutAttr, Tiled, encoding_of, with_encoding
from tcomp.dialects.linalg import element_of
from tcomp.dialects.syntax import write
from tcomp.ir.attributes import i64_array, plain
from tcomp.ir.definition import initialize
from tcomp.layout.swizzle import Packing


class Recoding(PureOp):
    source = operand_def(TensorType)
    encoding_dims = var_operand_def(IndexType)
    """The encoding's iteration sizes that are `?`. No layout depends on them."""
    result = result_def(TensorType)

    def check(self, bare: SSAValue, encoded: SSAValue) -> None:
        if encoding_of(encoded) is None or with_encoding(encoded.type, None) != bare.type:
            raise self.error(
                f"the two types must differ only in that the "
                f"{'result' if encoded is self.result else 'source'} has an encoding, "
                f"got {self.source.type} -> {self.result.type}"
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, dims = parser.parse_unresolved_operand(), list[SSAValue]()
        if parser.parse_optional_keyword("encoding_dims"):
            size = partial(parser.parse_operand, IndexType())
            dims = parser.parse_comma_separated_list(parser.Delimiter.BRACES, size)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        source = parser.resolve_operand(name, parser.parse_type())
        parser.parse_punctuation("->")
        return cls.create(
            operands=[source, *dims], result_types=[parser.parse_type()], attributes=attributes
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.source)
        if self.encoding_dims:
            with printer.delimited(" encoding_dims{", "}"):
                printer.print_list(self.encoding_dims, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.source.type, " -> ", self.result.type)


class SetEncodingOp(Recoding):
    name = "iree_encoding.set_encoding"

    def __init__(self, source: SSAValue, encoding: Tiled) -> None:
        initialize(self, [source], [with_encoding(source.type, encoding)])

    def verify_(self) -> None:
        self.check(self.source, self.result)


class UnsetEncodingOp(Recoding):
    name = "iree_encoding.unset_encoding"

    def __init__(self, source: SSAValue) -> None:
        initialize(self, [source], [with_encoding(source.type, None)])

    def verify_(self) -> None:
        self.check(self.result, self.source)


class RepackOp(PureOp):
    """One copy from a packed tensor to another, with no plain one between.

    It reads none of the source's padding, and the result's is zero.
    """

    name = "tcomp.repack"
    source = operand_def(TensorType)
    shape = prop_def(DenseArrayBase)
    before = prop_def(LayoutAttr)
    after = prop_def(LayoutAttr)
    result = result_def(TensorType)

    def __init__(self, source: SSAValue, shape: Shape, before: Packing, after: Packing) -> None:
        layouts = {"before": LayoutAttr.of(before), "after": LayoutAttr.of(after)}
        stored = TensorType(element_of(source), after.stored_shape(shape))
        initialize(self, [source], [stored], {"shape": i64_array(shape), **layouts})

    @property
    def logical_shape(self) -> Shape:
        return tuple(plain(self.shape))

    def packings(self) -> Sequence[Packing]:
        return [layout.packing(len(self.logical_shape)) for layout in (self.before, self.after)]

    def verify_(self) -> None:
        for value, packing in zip((self.source, self.result), self.packings(), strict=True):
            stored = packing.stored_shape(self.logical_shape)
            if value.type != (wanted := TensorType(element_of(self.source), stored)):
                shape = format_shape(self.logical_shape)
                raise self.error(f"{shape} in {packing} is {wanted}, not {value.type}")
