"""Ops that apply one function at every position."""

import re
from typing import ClassVar

from xdsl.dialects.builtin import IntegerAttr, TensorType
from xdsl.irdl import operand_def, opt_prop_def, prop_def
from xdsl.parser import Parser, UnresolvedOperand

from tcomp.core.dtypes import DType, Shape, TensorSpec
from tcomp.dialects.stablehlo.attributes import Choice, Direction, Order
from tcomp.dialects.stablehlo.base import BOOLEANS, FLOATS, INTEGERS, SIGNED, OneResult
from tcomp.dialects.stablehlo.syntax import Properties, Types
from tcomp.ir.attributes import i32, plain
from tcomp.ir.types import spec_of


class Elementwise(OneResult):
    DTYPES: ClassVar[tuple[DType, ...]] = tuple(DType)
    """What the operands may hold."""
    FUNCTION: ClassVar[str] = ""
    """The function's name in a formula, if it is not the op's."""

    @classmethod
    def function_name(cls) -> str:
        return cls.FUNCTION or cls.name.partition(".")[2].removeprefix("broadcast_")

    def function(self) -> str:
        return self.function_name()

    def parameters(self) -> Shape:
        """What else the function depends on."""
        return ()

    def infer_shape(self) -> Shape:
        return self.common_shape(*self.operands)

    def infer_dtype(self) -> DType:
        self.require_dtype("the operands", self.operands[0], self.DTYPES)
        return self.common_dtype(*self.operands)

    def infer(self) -> TensorSpec:
        return TensorSpec(self.infer_shape(), self.infer_dtype())


class Unary(Elementwise):
    operand = operand_def(TensorType)


class FloatUnary(Unary):
    DTYPES: ClassVar = FLOATS


class Approximated(FloatUnary):
    """Always computed as accurately as its type allows, so any `result_accuracy` is met."""

    result_accuracy = opt_prop_def()


class FloatTest(FloatUnary):
    def infer_dtype(self) -> DType:
        super().infer_dtype()
        return DType.BOOL


class Binary(Elementwise):
    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)


class AbsOp(Unary):
    name = "stablehlo.abs"
    DTYPES: ClassVar = SIGNED


class SignOp(Unary):
    name = "stablehlo.sign"
    DTYPES: ClassVar = SIGNED


class NegateOp(Unary):
    name = "stablehlo.negate"
    DTYPES: ClassVar = INTEGERS + FLOATS


class NotOp(Unary):
    name = "stablehlo.not"
    DTYPES: ClassVar = BOOLEANS + INTEGERS


class PopulationCountOp(Unary):
    name = "stablehlo.popcnt"
    DTYPES: ClassVar = INTEGERS


class CountLeadingZerosOp(Unary):
    name = "stablehlo.count_leading_zeros"
    DTYPES: ClassVar = INTEGERS


class FloorOp(FloatUnary):
    name = "stablehlo.floor"


class CeilOp(FloatUnary):
    name = "stablehlo.ceil"


class RoundAwayOp(FloatUnary):
    name = "stablehlo.round_nearest_afz"


class RoundEvenOp(FloatUnary):
    name = "stablehlo.round_nearest_even"


class RealOp(FloatUnary):
    name = "stablehlo.real"
    FUNCTION: ClassVar = "convert"


class ImagOp(FloatUnary):
    name = "stablehlo.imag"


class IsFiniteOp(FloatTest):
    name = "stablehlo.is_finite"


class SqrtOp(Approximated):
    name = "stablehlo.sqrt"


class RsqrtOp(Approximated):
    name = "stablehlo.rsqrt"


class CbrtOp(Approximated):
    name = "stablehlo.cbrt"


class ExpOp(Approximated):
    name = "stablehlo.exponential"


class Expm1Op(Approximated):
    name = "stablehlo.exponential_minus_one"


class LogOp(Approximated):
    name = "stablehlo.log"


class Log1pOp(Approximated):
    name = "stablehlo.log_plus_one"


class LogisticOp(Approximated):
    name = "stablehlo.logistic"


class SineOp(Approximated):
    name = "stablehlo.sine"


class CosineOp(Approximated):
    name = "stablehlo.cosine"


class TanOp(Approximated):
    name = "stablehlo.tan"


class TanhOp(Approximated):
    name = "stablehlo.tanh"


class AddOp(Binary):
    name = "stablehlo.add"


class SubtractOp(Binary):
    name = "stablehlo.subtract"
    DTYPES: ClassVar = INTEGERS + FLOATS


class MultiplyOp(Binary):
    name = "stablehlo.multiply"


class DivideOp(Binary):
    name = "stablehlo.divide"
    DTYPES: ClassVar = INTEGERS + FLOATS


class RemainderOp(Binary):
    name = "stablehlo.remainder"
    DTYPES: ClassVar = INTEGERS + FLOATS


class PowerOp(Binary):
    name = "stablehlo.power"
    DTYPES: ClassVar = INTEGERS + FLOATS


class Atan2Op(Binary):
    name = "stablehlo.atan2"
    DTYPES: ClassVar = FLOATS


class MaximumOp(Binary):
    name = "stablehlo.maximum"


class MinimumOp(Binary):
    name = "stablehlo.minimum"


class AndOp(Binary):
    name = "stablehlo.and"
    DTYPES: ClassVar = BOOLEANS + INTEGERS


class OrOp(Binary):
    name = "stablehlo.or"
    DTYPES: ClassVar = BOOLEANS + INTEGERS


class XorOp(Binary):
    name = "stablehlo.xor"
    DTYPES: ClassVar = BOOLEANS + INTEGERS


class ShiftLeftOp(Binary):
    name = "stablehlo.shift_left"
    DTYPES: ClassVar = INTEGERS


class ShiftRightArithmeticOp(Binary):
    name = "stablehlo.shift_right_arithmetic"
    DTYPES: ClassVar = INTEGERS


class ShiftRightLogicalOp(Binary):
    name = "stablehlo.shift_right_logical"
    DTYPES: ClassVar = INTEGERS


class Comparison(Binary):
    comparison_direction = prop_def(Choice)
    compare_type = opt_prop_def(Choice)

    def function(self) -> str:
        """`lt`, say, or `total_lt` in IEEE's total order, where -NaN < -0 < 0 < NaN."""
        prefix = "total_" if plain(self.compare_type) == "TOTALORDER" else ""
        return prefix + self.comparison_direction.data.lower()

    def infer_dtype(self) -> DType:
        dtype, order = super().infer_dtype(), plain(self.compare_type)
        if self.comparison_direction.data not in Direction.WORDS:
            raise self.error(f"{self.comparison_direction.data} is no direction of comparison")
        whole = ("SIGNED",) if dtype.is_signed else ("UNSIGNED",)
        orders = ("FLOAT", "TOTALORDER") if dtype.is_float else whole
        if order not in (*orders, "NOTYPE", None):
            raise self.error(f"{dtype} is compared as {' or '.join(orders)}, not {order}")
        return DType.BOOL


class CompareOp(Comparison):
    name = "stablehlo.compare"

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        properties["comparison_direction"] = Direction.read(parser)
        operands = []
        for _ in range(2):
            parser.parse_punctuation(",")
            operands.append(parser.parse_unresolved_operand())
        if parser.parse_optional_punctuation(","):
            properties["compare_type"] = Order.read(parser)
        return operands


class Selection(Elementwise):
    pred = operand_def(TensorType)
    on_true = operand_def(TensorType)
    on_false = operand_def(TensorType)

    def infer_dtype(self) -> DType:
        self.require_dtype("the predicate", self.pred, BOOLEANS)
        return self.common_dtype(self.on_true, self.on_false)


class SelectOp(Selection):
    name = "stablehlo.select"

    @classmethod
    def expand_types(cls, types: Types, count: int) -> tuple[Types, Types]:
        return [*types, *types[1:]], types[1:]

    def infer_shape(self) -> Shape:
        return self.common_shape(*self.operands[not spec_of(self.pred).rank :])


class ClampOp(Elementwise):
    name = "stablehlo.clamp"
    min = operand_def(TensorType)
    operand = operand_def(TensorType)
    max = operand_def(TensorType)

    def infer_shape(self) -> Shape:
        bounds = (bound for bound in (self.min, self.max) if spec_of(bound).rank)
        return self.common_shape(self.operand, *bounds)


class ConvertOp(Unary):
    name = "stablehlo.convert"

    def infer_dtype(self) -> DType:
        return self.spec.dtype


class Bitcast(Unary):
    """To a narrower type it adds a last axis, with the low bits first; to a wider, it takes one."""

    def infer_dtype(self) -> DType:
        return self.spec.dtype

    def infer_shape(self) -> Shape:
        source, target = spec_of(self.operand), self.spec.dtype
        if source.dtype.bits == target.bits:
            return source.shape
        if source.dtype.bits > target.bits:
            return (*source.shape, source.dtype.bits // target.bits)
        if source.shape[-1:] != (parts := target.bits // source.dtype.bits,):
            raise self.error(f"one {target} needs a last dimension of {parts}, got {source}")
        return source.shape[:-1]


class BitcastConvertOp(Bitcast):
    name = "stablehlo.bitcast_convert"


def _format(parser: Parser) -> Properties:
    start, match = parser.pos, re.fullmatch(r"e(\d{1,9})m(\d{1,9})", parser.parse_identifier())
    if match is None:
        parser.raise_error("expected bits of exponent and mantissa, as in e8m7", start)
    return {"exponent_bits": i32(int(match[1])), "mantissa_bits": i32(int(match[2]))}


class ReducePrecisionOp(FloatUnary):
    """Rounds to a smaller format that has no subnormals, and keeps the type."""

    name = "stablehlo.reduce_precision"
    CLAUSES: ClassVar = {"format": _format}
    exponent_bits = prop_def(IntegerAttr)
    mantissa_bits = prop_def(IntegerAttr)

    def parameters(self) -> Shape:
        return plain(self.exponent_bits), plain(self.mantissa_bits)

    def infer_dtype(self) -> DType:
        exponent, mantissa = self.parameters()
        if exponent < 1 or mantissa < 0:
            raise self.error(f"a format has at least e1m0, got e{exponent}m{mantissa}")
        return super().infer_dtype()
