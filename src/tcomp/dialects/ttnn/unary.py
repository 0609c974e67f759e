"""TTNN's functions of one number."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from tcomp.dialects import ttir
from tcomp.dialects.signatures.elementwise import (
    ExactUnary,
    FloatUnary,
    LeakyRelu,
    UnaryPredicate,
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
class AsinOp(FloatUnary):
    name = "ttnn.asin"
    TWIN: ClassVar = ttir.AsinOp


@irdl_op_definition
class AcosOp(FloatUnary):
    name = "ttnn.acos"
    TWIN: ClassVar = ttir.AcosOp


@irdl_op_definition
class AtanOp(FloatUnary):
    name = "ttnn.atan"
    TWIN: ClassVar = ttir.AtanOp


@irdl_op_definition
class AsinhOp(FloatUnary):
    name = "ttnn.asinh"
    TWIN: ClassVar = ttir.AsinhOp


@irdl_op_definition
class CbrtOp(FloatUnary):
    name = "ttnn.cbrt"
    TWIN: ClassVar = ttir.CbrtOp


@irdl_op_definition
class ErfcOp(FloatUnary):
    name = "ttnn.erfc"
    TWIN: ClassVar = ttir.ErfcOp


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
class GeluTanhOp(FloatUnary):
    name = "ttnn.gelu_tanh"
    TWIN: ClassVar = ttir.GeluTanhOp


@irdl_op_definition
class Relu6Op(ExactUnary):
    name = "ttnn.relu6"
    TWIN: ClassVar = ttir.Relu6Op


@irdl_op_definition
class LeakyReluOp(LeakyRelu):
    name = "ttnn.leaky_relu"
    TWIN: ClassVar = ttir.LeakyReluOp


@irdl_op_definition
class HardsigmoidOp(FloatUnary):
    name = "ttnn.hardsigmoid"
    TWIN: ClassVar = ttir.HardsigmoidOp


@irdl_op_definition
class MishOp(FloatUnary):
    name = "ttnn.mish"
    TWIN: ClassVar = ttir.MishOp


@irdl_op_definition
class LogicalNotOp(UnaryPredicate):
    name = "ttnn.logical_not"
    TWIN: ClassVar = ttir.LogicalNotOp


@irdl_op_definition
class IsFiniteOp(UnaryPredicate):
    name = "ttnn.isfinite"
    TWIN: ClassVar = ttir.IsFiniteOp
