"""TTIR's functions of one number."""

from xdsl.dialects.builtin import FloatAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def

from tcomp.dialects.signatures.base import TensorOp
from tcomp.dialects.signatures.elementwise import (
    ExactUnary,
    FloatUnary,
    LeakyRelu,
    Unary,
    UnaryPredicate,
)
from tcomp.ir.attributes import f32


@irdl_op_definition
class AbsOp(ExactUnary):
    name = "ttir.abs"


@irdl_op_definition
class NegOp(ExactUnary):
    name = "ttir.neg"


@irdl_op_definition
class SignOp(ExactUnary):
    name = "ttir.sign"


@irdl_op_definition
class FloorOp(ExactUnary):
    name = "ttir.floor"


@irdl_op_definition
class CeilOp(ExactUnary):
    name = "ttir.ceil"


@irdl_op_definition
class ReluOp(ExactUnary):
    name = "ttir.relu"


@irdl_op_definition
class ExpOp(FloatUnary):
    name = "ttir.exp"


@irdl_op_definition
class Expm1Op(FloatUnary):
    name = "ttir.expm1"


@irdl_op_definition
class LogOp(FloatUnary):
    name = "ttir.log"


@irdl_op_definition
class Log1pOp(FloatUnary):
    name = "ttir.log1p"


@irdl_op_definition
class SqrtOp(FloatUnary):
    name = "ttir.sqrt"


@irdl_op_definition
class RsqrtOp(FloatUnary):
    name = "ttir.rsqrt"


@irdl_op_definition
class ReciprocalOp(FloatUnary):
    name = "ttir.reciprocal"


@irdl_op_definition
class SinOp(FloatUnary):
    name = "ttir.sin"


@irdl_op_definition
class CosOp(FloatUnary):
    name = "ttir.cos"


@irdl_op_definition
class TanOp(FloatUnary):
    name = "ttir.tan"


@irdl_op_definition
class TanhOp(FloatUnary):
    name = "ttir.tanh"


@irdl_op_definition
class ErfOp(FloatUnary):
    name = "ttir.erf"


@irdl_op_definition
class AsinOp(FloatUnary):
    name = "ttir.asin"


@irdl_op_definition
class AcosOp(FloatUnary):
    name = "ttir.acos"


@irdl_op_definition
class AtanOp(FloatUnary):
    name = "ttir.atan"


@irdl_op_definition
class AsinhOp(FloatUnary):
    name = "ttir.asinh"


@irdl_op_definition
class CbrtOp(FloatUnary):
    name = "ttir.cbrt"


@irdl_op_definition
class ErfcOp(FloatUnary):
    name = "ttir.erfc"


@irdl_op_definition
class Exp2Op(FloatUnary):
    name = "ttir.exp2"


@irdl_op_definition
class TruncOp(ExactUnary):
    name = "ttir.trunc"


@irdl_op_definition
class FracOp(ExactUnary):
    """`x - trunc(x)`."""

    name = "ttir.frac"


@irdl_op_definition
class SquareOp(Unary):
    name = "ttir.square"


@irdl_op_definition
class SigmoidOp(FloatUnary):
    name = "ttir.sigmoid"


@irdl_op_definition
class SiluOp(FloatUnary):
    name = "ttir.silu"


@irdl_op_definition
class GeluOp(FloatUnary):
    """The exact form, with erf."""

    name = "ttir.gelu"


@irdl_op_definition
class GeluTanhOp(FloatUnary):
    """GELU's approximation by tanh. In text, a `gelu` marked `approximate = "tanh"`."""

    name = "ttir.gelu_tanh"


@irdl_op_definition
class Relu6Op(ExactUnary):
    name = "ttir.relu6"


@irdl_op_definition
class LeakyReluOp(LeakyRelu):
    name = "ttir.leaky_relu"


@irdl_op_definition
class HardsigmoidOp(FloatUnary):
    """`(x + 3) / 6`, kept between 0 and 1."""

    name = "ttir.hardsigmoid"


@irdl_op_definition
class MishOp(FloatUnary):
    """`x * tanh(log(1 + exp(x)))`."""

    name = "ttir.mish"


@irdl_op_definition
class SoftsignOp(FloatUnary):
    """`x / (1 + abs(x))`."""

    name = "ttir.softsign"


@irdl_op_definition
class SeluOp(FloatUnary):
    """`scale * x` above zero, and `scale * alpha * expm1(x)` elsewhere."""

    name = "ttir.selu"
    scale = prop_def(FloatAttr, default_value=FloatAttr(1.0507009873554805, 32))
    alpha = prop_def(FloatAttr, default_value=FloatAttr(1.6732632423543772, 32))

    def __init__(self, input: SSAValue, scale: float, alpha: float) -> None:
        TensorOp.__init__(self, input, scale=f32(scale), alpha=f32(alpha))


@irdl_op_definition
class LogicalNotOp(UnaryPredicate):
    name = "ttir.logical_not"


@irdl_op_definition
class IsFiniteOp(UnaryPredicate):
    name = "ttir.isfinite"


@irdl_op_definition
class SignbitOp(UnaryPredicate):
    """True for -0.0 too."""

    name = "ttir.signbit"
