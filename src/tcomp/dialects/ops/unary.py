"""Functions of one number."""

from xdsl.dialects.builtin import FloatAttr
from xdsl.ir import SSAValue
from xdsl.irdl import prop_def

from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ops.elementwise import ExactUnary, FloatUnary, Unary, UnaryPredicate
from tcomp.ir.attributes import f32


class AbsOp(ExactUnary):
    name = "ttir.abs"

    class TTNN(ExactUnary):
        name = "ttnn.abs"


class NegOp(ExactUnary):
    name = "ttir.neg"

    class TTNN(ExactUnary):
        name = "ttnn.neg"


class SignOp(ExactUnary):
    name = "ttir.sign"

    class TTNN(ExactUnary):
        name = "ttnn.sign"


class FloorOp(ExactUnary):
    name = "ttir.floor"

    class TTNN(ExactUnary):
        name = "ttnn.floor"


class CeilOp(ExactUnary):
    name = "ttir.ceil"

    class TTNN(ExactUnary):
        name = "ttnn.ceil"


class ReluOp(ExactUnary):
    name = "ttir.relu"

    class TTNN(ExactUnary):
        name = "ttnn.relu"


class ExpOp(FloatUnary):
    name = "ttir.exp"

    class TTNN(FloatUnary):
        name = "ttnn.exp"


class Expm1Op(FloatUnary):
    name = "ttir.expm1"

    class TTNN(FloatUnary):
        name = "ttnn.expm1"


class LogOp(FloatUnary):
    name = "ttir.log"

    class TTNN(FloatUnary):
        name = "ttnn.log"


class Log1pOp(FloatUnary):
    name = "ttir.log1p"

    class TTNN(FloatUnary):
        name = "ttnn.log1p"


class SqrtOp(FloatUnary):
    name = "ttir.sqrt"

    class TTNN(FloatUnary):
        name = "ttnn.sqrt"


class RsqrtOp(FloatUnary):
    name = "ttir.rsqrt"

    class TTNN(FloatUnary):
        name = "ttnn.rsqrt"


class ReciprocalOp(FloatUnary):
    name = "ttir.reciprocal"

    class TTNN(FloatUnary):
        name = "ttnn.reciprocal"


class SinOp(FloatUnary):
    name = "ttir.sin"

    class TTNN(FloatUnary):
        name = "ttnn.sin"


class CosOp(FloatUnary):
    name = "ttir.cos"

    class TTNN(FloatUnary):
        name = "ttnn.cos"


class TanOp(FloatUnary):
    name = "ttir.tan"

    class TTNN(FloatUnary):
        name = "ttnn.tan"


class TanhOp(FloatUnary):
    name = "ttir.tanh"

    class TTNN(FloatUnary):
        name = "ttnn.tanh"


class ErfOp(FloatUnary):
    name = "ttir.erf"

    class TTNN(FloatUnary):
        name = "ttnn.erf"


class AsinOp(FloatUnary):
    name = "ttir.asin"

    class TTNN(FloatUnary):
        name = "ttnn.asin"


class AcosOp(FloatUnary):
    name = "ttir.acos"

    class TTNN(FloatUnary):
        name = "ttnn.acos"


class AtanOp(FloatUnary):
    name = "ttir.atan"

    class TTNN(FloatUnary):
        name = "ttnn.atan"


class AsinhOp(FloatUnary):
    name = "ttir.asinh"

    class TTNN(FloatUnary):
        name = "ttnn.asinh"


class CbrtOp(FloatUnary):
    name = "ttir.cbrt"

    class TTNN(FloatUnary):
        name = "ttnn.cbrt"


class ErfcOp(FloatUnary):
    name = "ttir.erfc"

    class TTNN(FloatUnary):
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

    class TTNN(FloatUnary):
        name = "ttnn.sigmoid"


class SiluOp(FloatUnary):
    name = "ttir.silu"

    class TTNN(FloatUnary):
        name = "ttnn.silu"


class GeluOp(FloatUnary):
    """The exact form, with erf."""

    name = "ttir.gelu"

    class TTNN(FloatUnary):
        name = "ttnn.gelu"


class GeluTanhOp(FloatUnary):
    """GELU's approximation by tanh. In text, a `gelu` marked `approximate = "tanh"`."""

    name = "ttir.gelu_tanh"

    class TTNN(FloatUnary):
        name = "ttnn.gelu_tanh"


class Relu6Op(ExactUnary):
    name = "ttir.relu6"

    class TTNN(ExactUnary):
        name = "ttnn.relu6"


class LeakyRelu(FloatUnary):
    """`parameter` is the slope below zero."""

    parameter = prop_def(FloatAttr)

    def __init__(self, input: SSAValue, parameter: float) -> None:
        TensorOp.__init__(self, input, parameter=f32(parameter))


class LeakyReluOp(LeakyRelu):
    name = "ttir.leaky_relu"

    class TTNN(LeakyRelu):
        name = "ttnn.leaky_relu"


class HardsigmoidOp(FloatUnary):
    """`(x + 3) / 6`, kept between 0 and 1."""

    name = "ttir.hardsigmoid"

    class TTNN(FloatUnary):
        name = "ttnn.hardsigmoid"


class MishOp(FloatUnary):
    """`x * tanh(log(1 + exp(x)))`."""

    name = "ttir.mish"

    class TTNN(FloatUnary):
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

    class TTNN(UnaryPredicate):
        name = "ttnn.logical_not"


class IsFiniteOp(UnaryPredicate):
    name = "ttir.isfinite"

    class TTNN(UnaryPredicate):
        name = "ttnn.isfinite"


class SignbitOp(UnaryPredicate):
    """True for -0.0 too."""

    name = "ttir.signbit"
