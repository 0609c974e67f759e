"""TTNN's functions of one number."""

from typing import ClassVar

from tcomp.dialects import ttir
from tcomp.dialects.ops.elementwise import ExactUnary, FloatUnary, LeakyRelu, UnaryPredicate
from tcomp.ir.definition import op_definition


@op_definition
class AbsOp(ExactUnary):
    name = "ttnn.abs"
    TWIN: ClassVar = ttir.AbsOp


@op_definition
class NegOp(ExactUnary):
    name = "ttnn.neg"
    TWIN: ClassVar = ttir.NegOp


@op_definition
class SignOp(ExactUnary):
    name = "ttnn.sign"
    TWIN: ClassVar = ttir.SignOp


@op_definition
class FloorOp(ExactUnary):
    name = "ttnn.floor"
    TWIN: ClassVar = ttir.FloorOp


@op_definition
class CeilOp(ExactUnary):
    name = "ttnn.ceil"
    TWIN: ClassVar = ttir.CeilOp


@op_definition
class ReluOp(ExactUnary):
    name = "ttnn.relu"
    TWIN: ClassVar = ttir.ReluOp


@op_definition
class ExpOp(FloatUnary):
    name = "ttnn.exp"
    TWIN: ClassVar = ttir.ExpOp


@op_definition
class Expm1Op(FloatUnary):
    name = "ttnn.expm1"
    TWIN: ClassVar = ttir.Expm1Op


@op_definition
class LogOp(FloatUnary):
    name = "ttnn.log"
    TWIN: ClassVar = ttir.LogOp


@op_definition
class Log1pOp(FloatUnary):
    name = "ttnn.log1p"
    TWIN: ClassVar = ttir.Log1pOp


@op_definition
class SqrtOp(FloatUnary):
    name = "ttnn.sqrt"
    TWIN: ClassVar = ttir.SqrtOp


@op_definition
class RsqrtOp(FloatUnary):
    name = "ttnn.rsqrt"
    TWIN: ClassVar = ttir.RsqrtOp


@op_definition
class ReciprocalOp(FloatUnary):
    name = "ttnn.reciprocal"
    TWIN: ClassVar = ttir.ReciprocalOp


@op_definition
class SinOp(FloatUnary):
    name = "ttnn.sin"
    TWIN: ClassVar = ttir.SinOp


@op_definition
class CosOp(FloatUnary):
    name = "ttnn.cos"
    TWIN: ClassVar = ttir.CosOp


@op_definition
class TanOp(FloatUnary):
    name = "ttnn.tan"
    TWIN: ClassVar = ttir.TanOp


@op_definition
class TanhOp(FloatUnary):
    name = "ttnn.tanh"
    TWIN: ClassVar = ttir.TanhOp


@op_definition
class ErfOp(FloatUnary):
    name = "ttnn.erf"
    TWIN: ClassVar = ttir.ErfOp


@op_definition
class AsinOp(FloatUnary):
    name = "ttnn.asin"
    TWIN: ClassVar = ttir.AsinOp


@op_definition
class AcosOp(FloatUnary):
    name = "ttnn.acos"
    TWIN: ClassVar = ttir.AcosOp


@op_definition
class AtanOp(FloatUnary):
    name = "ttnn.atan"
    TWIN: ClassVar = ttir.AtanOp


@op_definition
class AsinhOp(FloatUnary):
    name = "ttnn.asinh"
    TWIN: ClassVar = ttir.AsinhOp


@op_definition
class CbrtOp(FloatUnary):
    name = "ttnn.cbrt"
    TWIN: ClassVar = ttir.CbrtOp


@op_definition
class ErfcOp(FloatUnary):
    name = "ttnn.erfc"
    TWIN: ClassVar = ttir.ErfcOp


@op_definition
class SigmoidOp(FloatUnary):
    name = "ttnn.sigmoid"
    TWIN: ClassVar = ttir.SigmoidOp


@op_definition
class SiluOp(FloatUnary):
    name = "ttnn.silu"
    TWIN: ClassVar = ttir.SiluOp


@op_definition
class GeluOp(FloatUnary):
    name = "ttnn.gelu"
    TWIN: ClassVar = ttir.GeluOp


@op_definition
class GeluTanhOp(FloatUnary):
    name = "ttnn.gelu_tanh"
    TWIN: ClassVar = ttir.GeluTanhOp


@op_definition
class Relu6Op(ExactUnary):
    name = "ttnn.relu6"
    TWIN: ClassVar = ttir.Relu6Op


@op_definition
class LeakyReluOp(LeakyRelu):
    name = "ttnn.leaky_relu"
    TWIN: ClassVar = ttir.LeakyReluOp


@op_definition
class HardsigmoidOp(FloatUnary):
    name = "ttnn.hardsigmoid"
    TWIN: ClassVar = ttir.HardsigmoidOp


@op_definition
class MishOp(FloatUnary):
    name = "ttnn.mish"
    TWIN: ClassVar = ttir.MishOp


@op_definition
class LogicalNotOp(UnaryPredicate):
    name = "ttnn.logical_not"
    TWIN: ClassVar = ttir.LogicalNotOp


@op_definition
class IsFiniteOp(UnaryPredicate):
    name = "ttnn.isfinite"
    TWIN: ClassVar = ttir.IsFiniteOp
