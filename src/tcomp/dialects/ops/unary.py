"""Functions of one number."""

from xdsl.dialects.builtin import FloatAttr
from xdsl.ir import SSAValue
from xdsl.irdl import prop_def

from tcomp.dialects.ops.base import TensorOp, twin_of
from tcomp.dialects.ops.elementwise import ExactUnary, FloatUnary, Unary, UnaryPredicate
from tcomp.ir.attributes import f32


class AbsOp(ExactUnary):
    name = "ttir.abs"


@twin_of(AbsOp)
class TTNNAbsOp(ExactUnary):
    name = "ttnn.abs"


class NegOp(ExactUnary):
    name = "ttir.neg"


@twin_of(NegOp)
class TTNNNegOp(ExactUnary):
    name = "ttnn.neg"


class SignOp(ExactUnary):
    name = "ttir.sign"


@twin_of(SignOp)
class TTNNSignOp(ExactUnary):
    name = "ttnn.sign"


class FloorOp(ExactUnary):
    name = "ttir.floor"


@twin_of(FloorOp)
class TTNNFloorOp(ExactUnary):
    name = "ttnn.floor"


class CeilOp(ExactUnary):
    name = "ttir.ceil"


@twin_of(CeilOp)
class TTNNCeilOp(ExactUnary):
    name = "ttnn.ceil"


class ReluOp(ExactUnary):
    name = "ttir.relu"


@twin_of(ReluOp)
class TTNNReluOp(ExactUnary):
    name = "ttnn.relu"


class ExpOp(FloatUnary):
    name = "ttir.exp"


@twin_of(ExpOp)
class TTNNExpOp(FloatUnary):
    name = "ttnn.exp"


class Expm1Op(FloatUnary):
    name = "ttir.expm1"


@twin_of(Expm1Op)
class TTNNExpm1Op(FloatUnary):
    name = "ttnn.expm1"


class LogOp(FloatUnary):
    name = "ttir.log"


@twin_of(LogOp)
class TTNNLogOp(FloatUnary):
    name = "ttnn.log"


class Log1pOp(FloatUnary):
    name = "ttir.log1p"


@twin_of(Log1pOp)
class TTNNLog1pOp(FloatUnary):
    name = "ttnn.log1p"


class SqrtOp(FloatUnary):
    name = "ttir.sqrt"


@twin_of(SqrtOp)
class TTNNSqrtOp(FloatUnary):
    name = "ttnn.sqrt"


class RsqrtOp(FloatUnary):
    name = "ttir.rsqrt"


@twin_of(RsqrtOp)
class TTNNRsqrtOp(FloatUnary):
    name = "ttnn.rsqrt"


class ReciprocalOp(FloatUnary):
    name = "ttir.reciprocal"


@twin_of(ReciprocalOp)
class TTNNReciprocalOp(FloatUnary):
    name = "ttnn.reciprocal"


class SinOp(FloatUnary):
    name = "ttir.sin"


@twin_of(SinOp)
class TTNNSinOp(FloatUnary):
    name = "ttnn.sin"


class CosOp(FloatUnary):
    name = "ttir.cos"


@twin_of(CosOp)
class TTNNCosOp(FloatUnary):
    name = "ttnn.cos"


class TanOp(FloatUnary):
    name = "ttir.tan"


@twin_of(TanOp)
class TTNNTanOp(FloatUnary):
    name = "ttnn.tan"


class TanhOp(FloatUnary):
    name = "ttir.tanh"


@twin_of(TanhOp)
class TTNNTanhOp(FloatUnary):
    name = "ttnn.tanh"


class ErfOp(FloatUnary):
    name = "ttir.erf"


@twin_of(ErfOp)
class TTNNErfOp(FloatUnary):
    name = "ttnn.erf"


class AsinOp(FloatUnary):
    name = "ttir.asin"


@twin_of(AsinOp)
class TTNNAsinOp(FloatUnary):
    name = "ttnn.asin"


class AcosOp(FloatUnary):
    name = "ttir.acos"


@twin_of(AcosOp)
class TTNNAcosOp(FloatUnary):
    name = "ttnn.acos"


class AtanOp(FloatUnary):
    name = "ttir.atan"


@twin_of(AtanOp)
class TTNNAtanOp(FloatUnary):
    name = "ttnn.atan"


class AsinhOp(FloatUnary):
    name = "ttir.asinh"


@twin_of(AsinhOp)
class TTNNAsinhOp(FloatUnary):
    name = "ttnn.asinh"


class CbrtOp(FloatUnary):
    name = "ttir.cbrt"


@twin_of(CbrtOp)
class TTNNCbrtOp(FloatUnary):
    name = "ttnn.cbrt"


class ErfcOp(FloatUnary):
    name = "ttir.erfc"


@twin_of(ErfcOp)
class TTNNErfcOp(FloatUnary):
    name = "ttnn.erfc"


class Exp2Op(FloatUnary):
    name = "ttir.exp2"


class TruncOp(ExactUnary):
    name = "ttir.trunc"


class FracOp(ExactUnary):
    """`x - trunc(x)`."""

    name = "ttir.frac"


class SquareOp(Unary):
    name = "ttir.square"


class SigmoidOp(FloatUnary):
    name = "ttir.sigmoid"


@twin_of(SigmoidOp)
class TTNNSigmoidOp(FloatUnary):
    name = "ttnn.sigmoid"


class SiluOp(FloatUnary):
    name = "ttir.silu"


@twin_of(SiluOp)
class TTNNSiluOp(FloatUnary):
    name = "ttnn.silu"


class GeluOp(FloatUnary):
    """The exact form, with erf."""

    name = "ttir.gelu"


@twin_of(GeluOp)
class TTNNGeluOp(FloatUnary):
    name = "ttnn.gelu"


class GeluTanhOp(FloatUnary):
    """GELU's approximation by tanh. In text, a `gelu` marked `approximate = "tanh"`."""

    name = "ttir.gelu_tanh"


@twin_of(GeluTanhOp)
class TTNNGeluTanhOp(FloatUnary):
    name = "ttnn.gelu_tanh"


class Relu6Op(ExactUnary):
    name = "ttir.relu6"


@twin_of(Relu6Op)
class TTNNRelu6Op(ExactUnary):
    name = "ttnn.relu6"


class LeakyRelu(FloatUnary):
    """`parameter` is the slope below zero."""

    parameter = prop_def(FloatAttr)

    def __init__(self, input: SSAValue, parameter: float) -> None:
        TensorOp.__init__(self, input, parameter=f32(parameter))


class LeakyReluOp(LeakyRelu):
    name = "ttir.leaky_relu"


@twin_of(LeakyReluOp)
class TTNNLeakyReluOp(LeakyRelu):
    name = "ttnn.leaky_relu"


class HardsigmoidOp(FloatUnary):
    """`(x + 3) / 6`, kept between 0 and 1."""

    name = "ttir.hardsigmoid"


@twin_of(HardsigmoidOp)
class TTNNHardsigmoidOp(FloatUnary):
    name = "ttnn.hardsigmoid"


class MishOp(FloatUnary):
    """`x * tanh(log(1 + exp(x)))`."""

    name = "ttir.mish"


@twin_of(MishOp)
class TTNNMishOp(FloatUnary):
    name = "ttnn.mish"


class SoftsignOp(FloatUnary):
    """`x / (1 + abs(x))`."""

    name = "ttir.softsign"


class SeluOp(FloatUnary):
    """`scale * x` above zero, and `scale * alpha * expm1(x)` elsewhere."""

    name = "ttir.selu"
    scale = prop_def(FloatAttr, default_value=FloatAttr(1.0507009873554805, 32))
    alpha = prop_def(FloatAttr, default_value=FloatAttr(1.6732632423543772, 32))

    def __init__(self, input: SSAValue, scale: float, alpha: float) -> None:
        TensorOp.__init__(self, input, scale=f32(scale), alpha=f32(alpha))


class LogicalNotOp(UnaryPredicate):
    name = "ttir.logical_not"


@twin_of(LogicalNotOp)
class TTNNLogicalNotOp(UnaryPredicate):
    name = "ttnn.logical_not"


class IsFiniteOp(UnaryPredicate):
    name = "ttir.isfinite"


@twin_of(IsFiniteOp)
class TTNNIsFiniteOp(UnaryPredicate):
    name = "ttnn.isfinite"


class SignbitOp(UnaryPredicate):
    """True for -0.0 too."""

    name = "ttir.signbit"
