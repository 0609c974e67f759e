"""StableHLO: broadcasts, reshapes and elementwise arithmetic, in custom and generic syntax."""

from enum import StrEnum
from typing import Self

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Data, Dialect, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, operand_def, opt_prop_def, prop_def
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer

from tcomp.dialects.collect import ops_named
from tcomp.dialects.signatures.base import TensorOp, shape_of
from tcomp.dialects.signatures.creation import Constant
from tcomp.dialects.signatures.elementwise import Binary, BinaryPredicate, Typecast
from tcomp.dialects.signatures.movement import Movement
from tcomp.dtypes import DType, Shape, format_shape
from tcomp.ir.attributes import IntList, i64_array
from tcomp.ir.dense import DenseAttr
from tcomp.ir.types import spec_of, tensor_type


class Direction(StrEnum):
    EQ = "EQ"
    NE = "NE"
    LT = "LT"
    LE = "LE"
    GT = "GT"
    GE = "GE"


@irdl_attr_definition
class DirectionAttr(Data[Direction], SpacedOpaqueSyntaxAttribute):
    name = "stablehlo.comparison_direction"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Direction:
        return Direction(parser.parse_keyword_in(set(Direction)))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)


@irdl_attr_definition
class OrderAttr(Data[str], SpacedOpaqueSyntaxAttribute):
    name = "stablehlo.comparison_type"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parser.parse_keyword_in({"NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"})

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)


class CustomSyntax(TensorOp):
    """Reads `OPERANDS[, name = [...]] : TYPES`. Prints in generic syntax, which MLIR reads too."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        operands = cls.parse_arguments(parser, properties)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        start = parser.pos
        if signature := parser.parse_optional_function_type():
            inputs, outputs = signature.inputs.data, signature.outputs.data
        else:
            outputs = (parser.parse_type(),)
            inputs = outputs * len(operands)
        return cls.create(
            operands=parser.resolve_operands(operands, inputs, start),
            result_types=outputs,
            properties=properties,
            attributes=attributes,
        )

    @classmethod
    def parse_arguments(
        cls, parser: Parser, properties: dict[str, Attribute]
    ) -> list[UnresolvedOperand]:
        return parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )

    def require_like_operands(self) -> None:
        first, second = map(spec_of, self.operands)
        if first != second:
            raise self.error(f"operands must have one type, got {first} and {second}")


class Arithmetic(CustomSyntax, Binary):
    def verify_(self) -> None:
        self.require_like_operands()
        if self.spec != spec_of(self.lhs):
            raise self.error(f"the result must be {spec_of(self.lhs)}, but is declared {self.spec}")


@irdl_op_definition
class AddOp(Arithmetic):
    name = "stablehlo.add"


@irdl_op_definition
class SubtractOp(Arithmetic):
    name = "stablehlo.subtract"


@irdl_op_definition
class MultiplyOp(Arithmetic):
    name = "stablehlo.multiply"


@irdl_op_definition
class DivideOp(Arithmetic):
    name = "stablehlo.divide"


@irdl_op_definition
class MaximumOp(Arithmetic):
    name = "stablehlo.maximum"


@irdl_op_definition
class MinimumOp(Arithmetic):
    name = "stablehlo.minimum"


@irdl_op_definition
class CompareOp(CustomSyntax, BinaryPredicate):
    name = "stablehlo.compare"
    comparison_direction = prop_def(DirectionAttr)
    compare_type = opt_prop_def(OrderAttr)

    @classmethod
    def parse_arguments(
        cls, parser: Parser, properties: dict[str, Attribute]
    ) -> list[UnresolvedOperand]:
        properties["comparison_direction"] = DirectionAttr(DirectionAttr.parse_parameter(parser))
        operands = []
        for _ in range(2):
            parser.parse_punctuation(",")
            operands.append(parser.parse_unresolved_operand())
        if parser.parse_optional_punctuation(","):
            properties["compare_type"] = OrderAttr(OrderAttr.parse_parameter(parser))
        return operands

    def verify_(self) -> None:
        self.require_like_operands()
        super().verify_()
        if self.spec.dtype is not DType.BOOL:
            raise self.error(f"the result must be of i1, but is declared {self.spec}")
        dtype = self.operand_dtype()
        usual = "FLOAT" if dtype.is_float else "SIGNED" if dtype.is_signed else "UNSIGNED"
        if self.compare_type and self.compare_type.data not in (usual, "NOTYPE"):
            raise self.error(
                f"{dtype} is compared as {usual}; {self.compare_type.data} is not supported"
            )


@irdl_op_definition
class ConvertOp(CustomSyntax, Typecast):
    name = "stablehlo.convert"


@irdl_op_definition
class ReshapeOp(CustomSyntax, Movement):
    name = "stablehlo.reshape"
    operand = operand_def(TensorType)

    def infer_shape(self) -> Shape:
        source = spec_of(self.operand)
        if source.size != self.spec.size:
            raise self.error(
                f"{source} has {source.size:,} elements, and {self.spec} {self.spec.size:,}"
            )
        return self.spec.shape


@irdl_op_definition
class BroadcastInDimOp(CustomSyntax, Movement):
    """Axis i of the operand becomes axis `dims[i]` of the result."""

    name = "stablehlo.broadcast_in_dim"
    operand = operand_def(TensorType)
    broadcast_dimensions = prop_def(IntList)

    @classmethod
    def parse_arguments(
        cls, parser: Parser, properties: dict[str, Attribute]
    ) -> list[UnresolvedOperand]:
        operand = parser.parse_unresolved_operand()
        for text in (",", "dims", "="):
            parser.parse_characters(text)
        dims = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        properties["broadcast_dimensions"] = i64_array(dims)
        return [operand]

    def infer_shape(self) -> Shape:
        dims, shape = self.per_axis("dims", self.broadcast_dimensions), self.spec.shape
        if len(set(dims)) != len(dims) or not set(dims) <= set(range(len(shape))):
            raise self.error(f"dims {list(dims)} must be distinct axes of {format_shape(shape)}")
        for axis, (size, dim) in enumerate(zip(shape_of(self.operand), dims, strict=True)):
            if size not in (1, shape[dim]):
                raise self.error(
                    f"the operand's dimension {axis} must be 1 or {shape[dim]}, "
                    f"the result's dimension {dim}, but is {size}"
                )
        return shape


@irdl_op_definition
class ConstantOp(Constant):
    name = "stablehlo.constant"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, value = parser.parse_optional_attr_dict(), parser.parse_attribute()
        if not isinstance(value, DenseAttr):
            parser.raise_error("expected a dense constant")
        result = tensor_type(value.data.spec)
        return cls.create(result_types=[result], properties={"value": value}, attributes=attributes)


StableHLO = Dialect("stablehlo", ops_named("stablehlo", globals()), [DirectionAttr, OrderAttr])
