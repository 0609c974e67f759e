"""The tensor ops that linalg needs around it."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IntegerAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.linalg import syntax
from tcomp.dialects.linalg.scalar import element_of
from tcomp.dialects.linalg.structured import extents
from tcomp.ir.attributes import i64, plain
from tcomp.ir.definition import BaseOp, initialize
from tcomp.ir.verify import error_at


class EmptyOp(BaseOp):
    """A tensor whose contents do not matter. Here they are zeros."""

    name = "tensor.empty"
    result = result_def(TensorType)
    traits = traits_def(Pure())
    assembly_format = "`(` `)` attr-dict `:` type($result)"

    def __init__(self, type_: Attribute) -> None:
        initialize(self, result_types=[type_])


@lru_cache(maxsize=4096)
def _reassociation(groups: tuple[Shape, ...]) -> Attribute:
    return ArrayAttr(ArrayAttr(map(i64, group)) for group in groups)


class Regrouping(BaseOp):
    """A reshape in which each axis of one side is a group of neighbouring axes of the other."""

    source = operand_def(TensorType)
    reassociation = prop_def(ArrayAttr[ArrayAttr[IntegerAttr]])
    result = result_def(TensorType)
    traits = traits_def(Pure())

    def __init__(self, source: SSAValue, groups: Sequence[Sequence[int]], type_: Attribute) -> None:
        written = _reassociation(tuple(map(tuple, groups)))
        initialize(
            self, operands=[source], result_types=[type_], properties={"reassociation": written}
        )

    def check(self, coarse: Shape, fine: Shape) -> None:
        if element_of(self.source) != element_of(self.result):
            raise error_at(self, f"cannot convert {self.source.type} to {self.result.type}")
        groups = plain(self.reassociation)
        in_order = all(groups) and [a for g in groups for a in g] == list(range(len(fine)))
        if groups:
            fits = in_order and coarse == tuple(math.prod(fine[a] for a in g) for g in groups)
        else:
            fits = not coarse and math.prod(fine) == 1
        if not fits:
            raise error_at(
                self,
                f"the groups {self._groups()} of {format_shape(fine)} must hold each axis once, "
                f"in order, and multiply to {format_shape(coarse)}",
            )

    def _groups(self) -> str:
        return syntax.listed(map(syntax.listed, plain(self.reassociation)))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, square = parser.parse_unresolved_operand(), parser.Delimiter.SQUARE
        groups = parser.parse_comma_separated_list(square, lambda: syntax.parse_integers(parser))
        start, stated = parser.pos, parser.parse_optional_keyword("output_shape")
        shape = syntax.parse_integers(parser) if stated else None
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        source = parser.resolve_operand(name, parser.parse_type())
        parser.parse_keyword("into")
        op = cls(source, groups, parser.parse_type())
        if shape not in (None, list(extents(op.result))):
            parser.raise_error(f"output_shape {shape} is not that of {op.result.type}", start)
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.source)
        printer.print_string(f" {self._groups()}")
        if isinstance(self, ExpandShapeOp):
            printer.print_string(f" output_shape {list(extents(self.result))}")
        printer.print_op_attributes(self.attributes)
        syntax.print_types(printer, self.source.type, "into", self.result.type)


class ExpandShapeOp(Regrouping):
    name = "tensor.expand_shape"
    static_output_shape = opt_prop_def(DenseArrayBase)
    """Only in MLIR's generic syntax, and never read."""

    def verify_(self) -> None:
        self.check(extents(self.source), extents(self.result))


class CollapseShapeOp(Regrouping):
    name = "tensor.collapse_shape"

    def verify_(self) -> None:
        self.check(extents(self.result), extents(self.source))
