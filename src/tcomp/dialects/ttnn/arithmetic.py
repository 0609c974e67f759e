"""TTNN's ops on elements, and along axes, that our own lowering has no use for."""

from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, FloatAttr, IntegerAttr
from xdsl.irdl import opt_prop_def, prop_def

from tcomp.dialects.ops import bitwise, movement, pooling, reduction
from tcomp.dialects.ops.elementwise import ExactUnary, Unary
from tcomp.ir.attributes import Number, plain
from tcomp.targets.ttnn.needs import FLOATS


class PowScalarOp(Unary):
    name = "ttnn.pow_scalar"
    rhs = prop_def(Number)

    def verify_(self) -> None:
        super().verify_()
        if not self.compute_dtype().is_float and plain(self.rhs) % 1:
            raise self.error(f"integers take a whole exponent, got {plain(self.rhs)}")


class RoundOp(ExactUnary):
    """Halves go to the even neighbour."""

    name = "ttnn.round"


class ReducePrecisionOp(ExactUnary):
    """As StableHLO's."""

    name = "ttnn.reduce_precision"
    exponent_bits = prop_def(IntegerAttr)
    mantissa_bits = prop_def(IntegerAttr)

    def verify_(self) -> None:
        super().verify_()
        exponent, mantissa = plain(self.exponent_bits), plain(self.mantissa_bits)
        keeps_type = self.spec.dtype is self.operand_dtype() and self.spec.dtype in FLOATS
        if exponent < 1 or mantissa < 0 or not keeps_type:
            raise self.error(
                f"keeps a float's type, and at least e1m0 of it, got e{exponent}m{mantissa} of "
                f"{self.operand_dtype()} as {self.spec.dtype}"
            )


class MulHiOp(bitwise.BitwiseBinary):
    """The upper half of the full product."""

    name = "ttnn.mulhi"


class BitwiseRightShiftOp(bitwise.Shift):
    name = "ttnn.bitwise_right_shift"
    TWIN: ClassVar = bitwise.RightShiftOp


class ReduceBitwiseAndOp(reduction.BitwiseReduction):
    name = "ttnn.reduce_bitwise_and"
    TWIN: ClassVar = reduction.ReduceBitwiseAndOp


class ReduceBitwiseOrOp(reduction.BitwiseReduction):
    name = "ttnn.reduce_bitwise_or"
    TWIN: ClassVar = reduction.ReduceBitwiseOrOp


class ReduceBitwiseXorOp(reduction.BitwiseReduction):
    name = "ttnn.reduce_bitwise_xor"
    TWIN: ClassVar = reduction.ReduceBitwiseXorOp


class CumulativeOp(reduction.Cumulative):
    name = "ttnn.cumulative"
    TWIN: ClassVar = reduction.CumulativeOp


class TransposeOp(movement.Transpose):
    """Read as a `permute`."""

    name = "ttnn.transpose"


class GlobalAvgPool2dOp(pooling.GlobalAverage):
    """Read as a `mean`."""

    name = "ttnn.global_avg_pool2d"


class DropoutOp(ExactUnary):
    """Read as an `assign`, which is what it is in inference."""

    name = "ttnn.dropout"
    prob = prop_def(FloatAttr, default_value=FloatAttr(0.0, 32))
    scale = prop_def(FloatAttr, default_value=FloatAttr(1.0, 32))
    seed = opt_prop_def(IntegerAttr)
    use_per_device_seed = opt_prop_def(BoolAttr)

    def verify_(self) -> None:
        super().verify_()
        if (prob := plain(self.prob), scale := plain(self.scale)) != (0, 1):
            raise self.error(
                f"training is not supported: prob must be 0 and scale 1, got {prob:g} and {scale:g}"
            )
