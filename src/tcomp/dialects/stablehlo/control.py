"""Loops, branches, calls and tuples."""

from typing import Self

from xdsl.dialects.builtin import (
    BoolAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    TupleType,
)
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.traits import IsTerminator

from tcomp.core.dtypes import DType, TensorSpec
from tcomp.dialects.stablehlo.base import PREDICATE, OneResult, Op, Signature, specs_of
from tcomp.dialects.stablehlo.syntax import (
    CustomSyntax,
    Properties,
    Types,
    integer,
    parse_clause,
    parse_types,
)
from tcomp.ir.attributes import i32, i32_array, plain
from tcomp.ir.functions import function_named
from tcomp.ir.syntax import peek


class Return(CustomSyntax):
    values = var_operand_def()
    traits = traits_def(IsTerminator())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return super().parse(parser) if peek(parser)[:1] == "%" else cls.create()

    @classmethod
    def expand_types(cls, types: Types, count: int) -> tuple[Types, Types]:
        return types, ()


class ReturnOp(Return):
    name = "stablehlo.return"

    def verify_(self) -> None:
        if self.next_op is not None:
            raise self.error("must be the last op of its block")


class WhileOp(Op):
    name = "stablehlo.while"
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    cond = region_def()
    body = region_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        """`(%i = %zero, ...) : TYPES cond {...} do {...}`"""

        def binding() -> tuple[Parser.UnresolvedArgument, UnresolvedOperand]:
            name = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            return name, parser.parse_unresolved_operand()

        bindings = parser.parse_comma_separated_list(parser.Delimiter.PAREN, binding)
        start, operands = parser.pos, [operand for _, operand in bindings]
        types = parse_types(parser) if parser.parse_optional_punctuation(":") else []
        parser.resolve_operands(operands, types, start)
        named = parser.parse_optional_attr_dict_with_keyword()
        arguments = [name.resolve(type_) for (name, _), type_ in zip(bindings, types, strict=True)]
        regions = []
        for keyword in ("cond", "do"):
            parser.parse_keyword(keyword)
            regions.append(parser.parse_region(arguments))
        attributes = dict(named.data) if named else {}
        return cls.assemble(parser, operands, types, types, attributes, start, regions)

    def infer(self) -> list[TensorSpec]:
        carried = specs_of(self.inputs)
        self.require_region("the condition", self.cond, Signature(carried, [PREDICATE]))
        self.require_region("the body", self.body, Signature(carried, carried))
        return carried


class ScanOp(Op):
    """Steps along one axis of its inputs, and stacks what the body gives along the same.

    Operands, results, and the body's arguments and results all end in the values that it carries.
    """

    name = "chlo.scan"
    inputs = var_operand_def(TensorType)
    inits = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    dimension = prop_def(IntegerAttr)
    is_reverse = opt_prop_def(BoolAttr)
    is_associative = opt_prop_def(BoolAttr)
    scan_dim_size = opt_prop_def(IntegerAttr)
    result_segments = opt_prop_def(prop_name="resultSegmentSizes")
    body = region_def()

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        """`(%x) inits (%zero) dimension = 0 [attributes {...}] {...} : TYPE`"""
        inputs = parser.parse_op_args_list()
        parser.parse_keyword("inits")
        inits = parser.parse_op_args_list()
        named = parse_clause(parser, {"dimension": integer("dimension")})
        named["operandSegmentSizes"] = i32_array((len(inputs), len(inits)))
        named |= given.data if (given := parser.parse_optional_attr_dict_with_keyword()) else {}
        body = parser.parse_region()
        parser.parse_punctuation(":")
        start, signature = parser.pos, parser.parse_function_type()
        takes, gives = signature.inputs.data, signature.outputs.data
        return cls.assemble(parser, inputs + inits, takes, gives, named, start, [body])

    def stacked(self) -> list[TensorSpec]:
        return specs_of(self.outputs[: len(self.outputs) - len(self.inits)])

    def length(self) -> int:
        specs = specs_of(self.inputs) + self.stacked()
        lengths = {spec.shape[self.axis("dimension", spec.rank)] for spec in specs}
        lengths |= {plain(self.scan_dim_size)} - {None}
        if len(lengths) != 1:
            raise self.error(f"the inputs and outputs need one length, got {sorted(lengths)}")
        return lengths.pop()

    def infer(self) -> list[TensorSpec]:
        self.length()
        axis, carried = plain(self.dimension), specs_of(self.inits)
        takes, gives = (
            [TensorSpec(shape[:axis] + shape[axis + 1 :], dtype) for shape, dtype in specs]
            for specs in (specs_of(self.inputs), self.stacked())
        )
        self.require_region("the body", self.body, Signature(takes + carried, gives + carried))
        return self.stacked() + carried


class Branching(Op):
    outputs = var_result_def(TensorType)

    def branch_results(self) -> list[TensorSpec]:
        if not self.regions:
            raise self.error("needs at least 1 branch")
        _, results = self.region_type("branch 0", self.regions[0])
        for index, region in enumerate(self.regions):
            self.require_region(f"branch {index}", region, Signature([], results))
        return results


class IfOp(Branching):
    name = "stablehlo.if"
    pred = operand_def(TensorType)
    true_branch = region_def()
    false_branch = region_def()

    def infer(self) -> list[TensorSpec]:
        self.require("the predicate", self.pred, PREDICATE)
        return self.branch_results()


class CaseOp(Branching):
    """An index out of range takes the last branch."""

    name = "stablehlo.case"
    index = operand_def(TensorType)
    branches = var_region_def()

    def infer(self) -> list[TensorSpec]:
        self.require("the index", self.index, TensorSpec((), DType.I32))
        return self.branch_results()


class CompositeOp(Op):
    """A call that also says what the callee computes."""

    name = "stablehlo.composite"
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    label = prop_def(StringAttr, prop_name="name")
    decomposition = prop_def(SymbolRefAttr)
    composite_attributes = opt_prop_def()
    version = opt_prop_def(IntegerAttr)

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        properties["name"] = StringAttr(parser.parse_str_literal())
        return super().parse_arguments(parser, properties)

    def infer(self) -> list[TensorSpec]:
        wanted = Signature(specs_of(self.inputs), specs_of(self.outputs))
        require_function(self, self.decomposition, wanted)
        return wanted.gives


def require_function(op: Op, callee: SymbolRefAttr, wanted: Signature) -> None:
    function = function_named(callee, op)
    if function is None or function.is_declaration:
        raise op.error(f"{callee} is not defined in this module")
    takes, gives = function.function_type.inputs, function.function_type.outputs
    op.require_signature(str(callee), Signature(specs_of(takes), specs_of(gives)), wanted)


class DeviceId(OneResult):
    def infer(self) -> TensorSpec:
        return TensorSpec((), DType.U32)


class ReplicaIdOp(DeviceId):
    name = "stablehlo.replica_id"


class PartitionIdOp(DeviceId):
    name = "stablehlo.partition_id"


class TupleOp(CustomSyntax):
    name = "stablehlo.tuple"
    values = var_operand_def()
    result = result_def(TupleType)

    @classmethod
    def expand_types(cls, types: Types, count: int) -> tuple[Types, Types]:
        return (types[0].types.data if types and isinstance(types[0], TupleType) else types), types

    def verify_(self) -> None:
        if tuple(self.operand_types) != self.result.type.types.data:
            given = ", ".join(map(str, self.operand_types))
            raise self.error(f"({given}) do not make a {self.result.type}")


class GetTupleElementOp(CustomSyntax):
    name = "stablehlo.get_tuple_element"
    operand = operand_def(TupleType)
    index = prop_def(IntegerAttr)
    result = result_def()

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        operand = parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            properties["index"] = i32(parser.parse_integer())
        return [operand]

    def verify_(self) -> None:
        whole, index = self.operand.type, plain(self.index)
        assert isinstance(whole, TupleType)
        if index < 0 or whole.types.data[index : index + 1] != (self.result.type,):
            raise self.error(f"{whole} has no {self.result.type} at index {index}")
