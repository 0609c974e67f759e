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
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.base import DialectOp, PureOp
from tcomp.dialects.linalg import syntax
from tcomp.dialects.linalg.scalar import element_of
from tcomp.dialects.linalg.structured import extents
from tcomp.dialects.syntax import write
from tcomp.ir.attributes import i64, plain
from tcomp.ir.definition import initialize


class EmptyOp(PureOp):
    """A tensor whose contents do not matter. Here they are zeros."""

    name = "tensor.empty"
    result = result_def(TensorType)
    assembly_format = "`(` `)` attr-dict `:` type($result)"

    def __init__(self, type_: Attribute) -> None:
        initialize(self, result_types=[type_])


@lru_cache(maxsize=4096)
def _reassociation(groups: tuple[Shape, ...]) -> Attribute:
    return ArrayAttr(ArrayAttr(map(i64, group)) for group in groups)


class InGroups(DialectOp):
    """A reshape in which each axis of one side is a group of neighbouring axes of the other."""

    reassociation = prop_def(ArrayAttr[ArrayAttr[IntegerAttr]])

    @property
    def groups(self) -> tuple[Shape, ...]:
        """For each axis of the side with fewer, the axes of the other side that it stands for."""
        return tuple(plain(self.reassociation))

    def print(self, printer: Printer) -> None:
        (source,), (result,) = self.operands, self.results
        write(printer, " ", source, f" {list(map(list, self.groups))}")
        if self.name.endswith("expand_shape"):
            printer.print_string(f" output_shape {list(extents(result))}")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", source.type, " into ", result.type)


class Regrouping(InGroups, PureOp):
    source = operand_def(TensorType)
    result = result_def(TensorType)

    def __init__(self, source: SSAValue, groups: Sequence[Sequence[int]], type_: Attribute) -> None:
        written = _reassociation(tuple(map(tuple, groups)))
        initialize(
            self, operands=[source], result_types=[type_], properties={"reassociation": written}
        )

    def check(self, coarse: Shape, fine: Shape) -> None:
        if element_of(self.source) != element_of(self.result):
            raise self.error(f"cannot convert {self.source.type} to {self.result.type}")
        groups = self.groups
        in_order = all(groups) and [a for g in groups for a in g] == list(range(len(fine)))
        if groups:
            fits = in_order and coarse == tuple(math.prod(fine[a] for a in g) for g in groups)
        else:
            fits = not coarse and math.prod(fine) == 1
        if not fits:
            raise self.error(
                f"the groups {list(map(list, groups))} of {format_shape(fine)} must hold each "
                f"axis once, in order, and multiply to {format_shape(coarse)}"
            )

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
