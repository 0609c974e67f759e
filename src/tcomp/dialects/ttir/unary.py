"""TTIR's functions of one number."""

from xdsl.dialects.builtin import FloatAttr
from xdsl.ir import SSAValue
from xdsl.irdl import prop_def

from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ops.elementwise import ExactUnary, FloatUnary, LeakyRelu, Unary, UnaryPredicate
from tcomp.ir.attributes import f32
from tcomp.ir.definition import op_definition


@op_definition
class AbsOp(ExactUnary):
    name = "ttir.abs"


@op_definition
class NegOp(ExactUnary):
    name = "ttir.neg"


@op_definition
class SignOp(ExactUnary):
    name = "ttir.sign"


@op_definition
class FloorOp(ExactUnary):
    name = "ttir.floor"


@op_definition
class CeilOp(ExactUnary):
    name = "ttir.ceil"


@op_definition
class ReluOp(ExactUnary):
    name = "ttir.relu"


@op_definition
class ExpOp(FloatUnary):
    name = "ttir.exp"


@op_definition
class Expm1Op(FloatUnary):
    name = "ttir.expm1"


@op_definition
class LogOp(FloatUnary):
    name = "ttir.log"


@op_definition
class Log1pOp(FloatUnary):
    name = "ttir.log1p"


@op_definition
class SqrtOp(FloatUnary):
    name = "ttir.sqrt"


@op_definition
class RsqrtOp(FloatUnary):
    name = "ttir.rsqrt"


@op_definition
class ReciprocalOp(FloatUnary):
    name = "ttir.reciprocal"


@op_definition
class SinOp(FloatUnary):
    name = "ttir.sin"


@op_definition
class CosOp(FloatUnary):
    name = "ttir.cos"


@op_definition
class TanOp(FloatUnary):
    name = "ttir.tan"


@op_definition
class TanhOp(FloatUnary):
    name = "ttir.tanh"


@op_definition
class ErfOp(FloatUnary):
    name = "ttir.erf"


@op_definition
class AsinOp(FloatUnary):
    name = "ttir.asin"


@op_definition
class AcosOp(FloatUnary):
    name = "ttir.acos"


@op_definition
class AtanOp(FloatUnary):
    name = "ttir.atan"


@op_definition
class AsinhOp(FloatUnary):
    name = "ttir.asinh"


@op_definition
class CbrtOp(FloatUnary):
    name = "ttir.cbrt"


@op_definition
class ErfcOp(FloatUnary):
    name = "ttir.erfc"


@op_definition
class Exp2Op(FloatUnary):
    name = "ttir.exp2"


@op_definition
class TruncOp(ExactUnary):
    name = "ttir.trunc"


@op_definition
class FracOp(ExactUnary):
    """`x - trunc(x)`."""

    name = "ttir.frac"


@op_definition
class SquareOp(Unary):
    name = "ttir.square"


@op_definition
class SigmoidOp(FloatUnary):
    name = "ttir.sigmoid"


@op_definition
class SiluOp(FloatUnary):
    name = "ttir.silu"


@op_definition
class GeluOp(FloatUnary):
    """The exact form, with erf."""

    name = "ttir.gelu"


@op_definition
class GeluTanhOp(FloatUnary):
    """GELU's approximation by tanh. In text, a `gelu` marked `approximate = "tanh"`."""

    name = "ttir.gelu_tanh"


@op_definition
class Relu6Op(ExactUnary):
    name = "ttir.relu6"


@op_definition
class LeakyReluOp(LeakyRelu):
    name = "ttir.leaky_relu"


@op_definition
class HardsigmoidOp(FloatUnary):
    """`(x + 3) / 6`, kept between 0 and 1."""

    name = "ttir.hardsigmoid"


@op_definition
class MishOp(FloatUnary):
    """`x * tanh(log(1 + exp(x)))`."""

    name = "ttir.mish"


@op_definition
class SoftsignOp(FloatUnary):
    """`x / (1 + abs(x))`."""

    name = "ttir.softsign"


@op_definition
class SeluOp(FloatUnary):
    """`scale * x` above zero, and `scale * alpha * expm1(x)` elsewhere."""

    name = "ttir.selu"
    scale = prop_def(FloatAttr, default_value=FloatAttr(1.0507009873554805, 32))
    alpha = prop_def(FloatAttr, default_value=FloatAttr(1.6732632423543772, 32))

    def __init__(self, input: SSAValue, scale: float, alpha: float) -> None:
        TensorOp.__init__(self, input, scale=f32(scale), alpha=f32(alpha))


@op_definition
class LogicalNotOp(UnaryPredicate):
    name = "ttir.logical_not"


@op_definition
class IsFiniteOp(UnaryPredicate):
    name = "ttir.isfinite"


@op_definition
class SignbitOp(UnaryPredicate):
    """True for -0.0 too."""

    name = "ttir.signbit"
