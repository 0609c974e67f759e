"""What named ops share, and those that only move or convert elements."""

from abc import ABC
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import DenseArrayBase
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from tcomp.core.errors import Error, plural
from tcomp.dialects.linalg import syntax
from tcomp.dialects.linalg.attributes import TypeFnAttr
from tcomp.dialects.linalg.scalar import Scalars, check_scalar_op, element_of
from tcomp.dialects.linalg.structured import Structured, YieldOp, extents, map_of
from tcomp.dialects.syntax import write
from tcomp.ir.attributes import i32_array, i64_array, plain
from tcomp.ir.types import is_tensor

_UNSIGNED = TypeFnAttr("cast_unsigned")


class Named(Structured, ABC):
    """An op with one output, whose name implies its maps and body."""

    def arity(self) -> int:
        return 1

    def compute(self, scalars: Scalars, *elements: SSAValue) -> SSAValue:
        """From an element of each operand, the output's last. By default, a copy of the first."""
        return self.converted(scalars, elements[0])

    def body(self) -> Block:
        block = Block(arg_types=map(element_of, self.operands))
        block.add_op(YieldOp(self.compute(Scalars(block), *block.args)))
        return block

    def converted(self, scalars: Scalars, element: SSAValue) -> SSAValue:
        """To the output's type."""
        unsigned = self.attributes.get("cast") == _UNSIGNED
        return scalars.cast(element, element_of(self.outputs[0]), unsigned)

    def verify_(self) -> None:
        if (len(self.inputs), len(self.outputs)) != (self.arity(), 1):
            raise self.error(
                f"takes {plural(self.arity(), 'input')} and 1 output, "
                f"got {len(self.inputs)} and {len(self.outputs)}"
            )
        super().verify_()
        *ops, end = self.body().ops
        types = syntax.listed(map(element_of, self.operands))
        if end.operands[0].type != element_of(self.outputs[0]):
            raise self.error(f"does not convert between element types, but has {types}")
        try:
            for op in ops:
                check_scalar_op(op)
        except Error:
            raise self.error(f"is not defined on the element types {types}") from None

    @classmethod
    def create(cls, **parts: Any) -> Self:
        """MLIR's generic syntax spells out the implied body, and has `cast` as a property."""
        properties, attributes = (dict(parts.get(key, {})) for key in ("properties", "attributes"))
        properties.setdefault("operandSegmentSizes", i32_array([len(parts["operands"]) - 1, 1]))
        if "cast" in properties:
            attributes["cast"] = properties.pop("cast")
        parts |= {"properties": properties, "attributes": attributes, "regions": ()}
        return super().create(**parts)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_with(parser, {})

    @classmethod
    def parse_with(cls, parser: Parser, properties: dict[str, Attribute]) -> Self:
        properties |= syntax.parse_maps(parser)
        attributes = parser.parse_optional_attr_dict()
        operands = [syntax.parse_group(parser, "ins"), syntax.parse_group(parser, "outs")]
        attributes |= parser.parse_optional_attr_dict()
        if "indexing_maps" in attributes:
            properties["indexing_maps"] = attributes.pop("indexing_maps")
        return cls.build(
            operands=operands,
            properties=properties,
            attributes=attributes,
            result_types=[syntax.parse_results(parser)],
        )

    def print(self, printer: Printer) -> None:
        if (maps := self.properties.get("indexing_maps")) is not None:
            write(printer, " indexing_maps = ", maps)
        printer.print_op_attributes(self.attributes)
        syntax.print_group(printer, "ins", self.inputs)
        syntax.print_group(printer, "outs", self.outputs)
        syntax.print_results(printer, self.result_types)


class Pointwise(Named, ABC):
    def maps(self) -> list[AffineMap]:
        return [AffineMap.identity(len(extents(self.outputs[0])))] * len(self.operands)


class CopyOp(Pointwise):
    name = "linalg.copy"


class FillOp(Named):
    name = "linalg.fill"

    def maps(self) -> list[AffineMap]:
        rank = len(extents(self.outputs[0]))
        return [map_of(rank, ()), map_of(rank, range(rank))]


class Rearranging(Named, ABC):
    """Written `ins(...) outs(...) KEYWORD = [1, 0]`, with no result type."""

    KEYWORD: ClassVar[str]

    def __init__(self, input: SSAValue, output: SSAValue, axes: Sequence[int]) -> None:
        super().__init__([input], [output], (), **{self.KEYWORD: i64_array(axes)})

    def compute(self, scalars: Scalars, *elements: SSAValue) -> SSAValue:
        return elements[0]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        inputs, outputs = syntax.parse_group(parser, "ins"), syntax.parse_group(parser, "outs")
        return cls.build(
            operands=[inputs, outputs],
            properties={cls.KEYWORD: i64_array(syntax.parse_assigned(parser, cls.KEYWORD))},
            attributes=parser.parse_optional_attr_dict(),
            result_types=[[value.type for value in outputs if is_tensor(value)]],
        )

    def print(self, printer: Printer) -> None:
        syntax.print_group(printer, "ins", self.inputs)
        syntax.print_group(printer, "outs", self.outputs)
        axes = syntax.listed(plain(self.properties[self.KEYWORD]))
        printer.print_string(f" {self.KEYWORD} = {axes}")
        printer.print_op_attributes(self.attributes)


class TransposeOp(Rearranging):
    """Axis i of the output is axis `permutation[i]` of the input."""

    name = "linalg.transpose"
    KEYWORD: ClassVar = "permutation"
    permutation = prop_def(DenseArrayBase)

    def maps(self) -> list[AffineMap]:
        order, rank = plain(self.permutation), len(extents(self.outputs[0]))
        if sorted(order) != list(range(rank)):
            raise self.error(f"{list(order)} is not a permutation of {rank} axes")
        return [map_of(rank, map(order.index, range(rank))), map_of(rank, range(rank))]


class BroadcastOp(Rearranging):
    """`dimensions` are the axes of the output that the input lacks."""

    name = "linalg.broadcast"
    KEYWORD: ClassVar = "dimensions"
    dimensions = prop_def(DenseArrayBase)

    def maps(self) -> list[AffineMap]:
        added, rank = plain(self.dimensions), len(extents(self.outputs[0]))
        kept = [axis for axis in range(rank) if axis not in added]
        if len(kept) + len(added) != rank:
            raise self.error(f"{list(added)} must be distinct axes of an output of rank {rank}")
        return [map_of(rank, kept), map_of(rank, range(rank))]
