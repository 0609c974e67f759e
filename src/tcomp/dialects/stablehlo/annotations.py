"""Ops that compute nothing: barriers, and the assertions of StableHLO's own tests."""

from typing import ClassVar, NamedTuple, Self

from xdsl.dialects.builtin import FloatAttr, IntegerAttr, TensorType, f64
from xdsl.irdl import (
    operand_def,
    prop_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser

from tcomp.core.dtypes import TensorSpec
from tcomp.dialects.stablehlo.base import FLOATS, Op
from tcomp.dialects.stablehlo.syntax import (
    Properties,
    Types,
    integer,
    parse_clause,
    parse_types,
)
from tcomp.ir.attributes import plain
from tcomp.ir.dense import DenseAttr
from tcomp.ir.types import spec_of, tensor_type


class Identity(Op):
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)

    def infer(self) -> list[TensorSpec]:
        return list(map(spec_of, self.inputs))


class OptimizationBarrierOp(Identity):
    name = "stablehlo.optimization_barrier"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        named, start = parser.parse_optional_attr_dict(), parser.pos
        if parser.parse_optional_punctuation("("):
            parser.parse_punctuation(")")
            return cls.create(attributes=named)
        operands = cls.parse_arguments(parser, named)
        parser.parse_punctuation(":")
        types = parse_types(parser)
        return cls.assemble(parser, operands, types, types, named, start)


class Expectation(NamedTuple):
    """How far each element must be from the expected one."""

    measure: str
    """`equal`; or `ulps` or `absolute`, by which NaN matches NaN and infinities only themselves."""
    most: float = 0
    least: float = 0

    def verify(self, op: Op, expected: TensorSpec) -> None:
        op.require("the actual value, like the expected one,", op.operands[0], expected)
        if self.measure != "equal":
            op.require_dtype("an approximate check", op.operands[0], FLOATS)


class Expect(Op):
    """Compares its first operand with its second, or with a constant `value`."""

    def expectation(self) -> Expectation:
        return Expectation("equal")

    @classmethod
    def expand_types(cls, types: Types, count: int) -> tuple[Types, Types]:
        return [*types] * count if len(types) == 1 else types, ()

    def infer(self) -> list[TensorSpec]:
        value = self.properties.get("value")
        expected = value.data.spec if isinstance(value, DenseAttr) else spec_of(self.operands[1])
        self.expectation().verify(self, expected)
        return []


class ExpectTensor(Expect):
    actual = operand_def(TensorType)
    expected = operand_def(TensorType)


class ExpectConstant(Expect):
    actual = operand_def(TensorType)
    value = prop_def(DenseAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, operand = parser.pos, parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        if not isinstance(value := parser.parse_attribute(), DenseAttr):
            parser.raise_error("expected a dense constant")
        named = parse_clause(parser, cls.CLAUSES) if parser.parse_optional_punctuation(",") else {}
        named |= {"value": value, **parser.parse_optional_attr_dict()}
        return cls.assemble(parser, [operand], [tensor_type(value.data.spec)], [], named, start)


def _tolerance(parser: Parser) -> Properties:
    return {"tolerance": FloatAttr(float(parser.parse_number()), f64)}


class Almost(Expect):
    CLAUSES: ClassVar = {"tolerance": _tolerance}
    tolerance = prop_def(FloatAttr, default_value=FloatAttr(1e-4, f64))

    def expectation(self) -> Expectation:
        return Expectation("absolute", plain(self.tolerance))


class ExpectEqOp(ExpectTensor):
    name = "check.expect_eq"


class ExpectEqConstOp(ExpectConstant):
    name = "check.expect_eq_const"


class ExpectAlmostEqOp(Almost, ExpectTensor):
    name = "check.expect_almost_eq"


class ExpectAlmostEqConstOp(Almost, ExpectConstant):
    name = "check.expect_almost_eq_const"


class ExpectCloseOp(ExpectTensor):
    name = "check.expect_close"
    CLAUSES: ClassVar = {key: integer(key) for key in ("max_ulp_difference", "min_ulp_difference")}
    max_ulp_difference = prop_def(IntegerAttr, default_value=IntegerAttr(1, 64))
    min_ulp_difference = prop_def(IntegerAttr, default_value=IntegerAttr(0, 64))

    def expectation(self) -> Expectation:
        return Expectation("ulps", plain(self.max_ulp_difference), plain(self.min_ulp_difference))
