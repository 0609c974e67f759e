"""TTNN's elementwise ops."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from tcomp.dialects import ttir
from tcomp.dialects.signatures.elementwise import (
    Binary,
    BinaryPredicate,
    ExactUnary,
    Extremum,
    FloatUnary,
    Typecast,
    UnaryPredicate,
    Where,
)


@irdl_op_definition
class AbsOp(ExactUnary):
    name = "ttnn.abs"
    TWIN: ClassVar = ttir.AbsOp


@irdl_op_definition
class NegOp(ExactUnary):
    name = "ttnn.neg"
    TWIN: ClassVar = ttir.NegOp


@irdl_op_definition
class SignOp(ExactUnary):
    name = "ttnn.sign"
    TWIN: ClassVar = ttir.SignOp


@irdl_op_definition
class FloorOp(ExactUnary):
    name = "ttnn.floor"
    TWIN: ClassVar = ttir.FloorOp


@irdl_op_definition
class CeilOp(ExactUnary):
    name = "ttnn.ceil"
    TWIN: ClassVar = ttir.CeilOp


@irdl_op_definition
class ReluOp(ExactUnary):
    name = "ttnn.relu"
    TWIN: ClassVar = ttir.ReluOp


@irdl_op_definition
class ExpOp(FloatUnary):
    name = "ttnn.exp"
    TWIN: ClassVar = ttir.ExpOp


@irdl_op_definition
class Expm1Op(FloatUnary):
    name = "ttnn.expm1"
    TWIN: ClassVar = ttir.Expm1Op


@irdl_op_definition
class LogOp(FloatUnary):
    name = "ttnn.log"
    TWIN: ClassVar = ttir.LogOp


@irdl_op_definition
class Log1pOp(FloatUnary):
    name = "ttnn.log1p"
    TWIN: ClassVar = ttir.Log1pOp


@irdl_op_definition
class SqrtOp(FloatUnary):
    name = "ttnn.sqrt"
    TWIN: ClassVar = ttir.SqrtOp


@irdl_op_definition
class RsqrtOp(FloatUnary):
    name = "ttnn.rsqrt"
    TWIN: ClassVar = ttir.RsqrtOp


@irdl_op_definition
class ReciprocalOp(FloatUnary):
    name = "ttnn.reciprocal"
    TWIN: ClassVar = ttir.ReciprocalOp


@irdl_op_definition
class SinOp(FloatUnary):
    name = "ttnn.sin"
    TWIN: ClassVar = ttir.SinOp


@irdl_op_definition
class CosOp(FloatUnary):
    name = "ttnn.cos"
    TWIN: ClassVar = ttir.CosOp


@irdl_op_definition
class TanOp(FloatUnary):
    name = "ttnn.tan"
    TWIN: ClassVar = ttir.TanOp


@irdl_op_definition
class TanhOp(FloatUnary):
    name = "ttnn.tanh"
    TWIN: ClassVar = ttir.TanhOp


@irdl_op_definition
class ErfOp(FloatUnary):
    name = "ttnn.erf"
    TWIN: ClassVar = ttir.ErfOp


@irdl_op_definition
class SigmoidOp(FloatUnary):
    name = "ttnn.sigmoid"
    TWIN: ClassVar = ttir.SigmoidOp


@irdl_op_definition
class SiluOp(FloatUnary):
    name = "ttnn.silu"
    TWIN: ClassVar = ttir.SiluOp


@irdl_op_definition
class GeluOp(FloatUnary):
    name = "ttnn.gelu"
    TWIN: ClassVar = ttir.GeluOp


@irdl_op_definition
class LogicalNotOp(UnaryPredicate):
    name = "ttnn.logical_not"
    TWIN: ClassVar = ttir.LogicalNotOp


@irdl_op_definition
class IsFiniteOp(UnaryPredicate):
    name = "ttnn.isfinite"
    TWIN: ClassVar = ttir.IsFiniteOp


@irdl_op_definition
class AddOp(Binary):
    name = "ttnn.add"
    TWIN: ClassVar = ttir.AddOp


@irdl_op_definition
class SubtractOp(Binary):
    name = "ttnn.subtract"
    TWIN: ClassVar = ttir.SubtractOp


@irdl_op_definition
class MultiplyOp(Binary):
    name = "ttnn.multiply"
    TWIN: ClassVar = ttir.MultiplyOp


@irdl_op_definition
class DivideOp(Binary):
    name = "ttnn.divide"
    TWIN: ClassVar = ttir.DivOp


@irdl_op_definition
class PowTensorOp(Binary):
    name = "ttnn.pow_tensor"
    TWIN: ClassVar = ttir.PowOp


@irdl_op_definition
class MaximumOp(Extremum):
    name = "ttnn.maximum"
    TWIN: ClassVar = ttir.MaximumOp


@irdl_op_definition
class MinimumOp(Extremum):
    name = "ttnn.minimum"
    TWIN: ClassVar = ttir.MinimumOp


@irdl_op_definition
class EqualOp(BinaryPredicate):
    name = "ttnn.eq"
    TWIN: ClassVar = ttir.EqualOp


@irdl_op_definition
class NotEqualOp(BinaryPredicate):
    name = "ttnn.ne"
    TWIN: ClassVar = ttir.NotEqualOp


@irdl_op_definition
class LessThanOp(BinaryPredicate):
    name = "ttnn.lt"
    TWIN: ClassVar = ttir.LessThanOp


@irdl_op_definition
class LessEqualOp(BinaryPredicate):
    name = "ttnn.le"
    TWIN: ClassVar = ttir.LessEqualOp


@irdl_op_definition
class GreaterThanOp(BinaryPredicate):
    name = "ttnn.gt"
    TWIN: ClassVar = ttir.GreaterThanOp


@irdl_op_definition
class GreaterEqualOp(BinaryPredicate):
    name = "ttnn.ge"
    TWIN: ClassVar = ttir.GreaterEqualOp


@irdl_op_definition
class LogicalAndOp(BinaryPredicate):
    name = "ttnn.logical_and"
    TWIN: ClassVar = ttir.LogicalAndOp


@irdl_op_definition
class LogicalOrOp(BinaryPredicate):
    name = "ttnn.logical_or"
    TWIN: ClassVar = ttir.LogicalOrOp


@irdl_op_definition
class LogicalXorOp(BinaryPredicate):
    name = "ttnn.logical_xor"
    TWIN: ClassVar = ttir.LogicalXorOp


@irdl_op_definition
class WhereOp(Where):
    name = "ttnn.where"
    TWIN: ClassVar = ttir.WhereOp


@irdl_op_definition
class TypecastOp(Typecast):
    name = "ttnn.typecast"
    TWIN: ClassVar = ttir.TypecastOp
