"""TTIR's elementwise ops."""

from xdsl.dialects.builtin import BoolAttr
from xdsl.irdl import irdl_op_definition, opt_prop_def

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
class LogicalNotOp(UnaryPredicate):
    name = "ttir.logical_not"


@irdl_op_definition
class IsFiniteOp(UnaryPredicate):
    name = "ttir.isfinite"


@irdl_op_definition
class AddOp(Binary):
    name = "ttir.add"


@irdl_op_definition
class SubtractOp(Binary):
    name = "ttir.subtract"


@irdl_op_definition
class MultiplyOp(Binary):
    name = "ttir.multiply"


@irdl_op_definition
class DivOp(Binary):
    """Integers truncate toward zero, and give all ones when divided by zero, as in XLA."""

    name = "ttir.div"


@irdl_op_definition
class PowOp(Binary):
    """An integer to a negative power is 0 unless it is 1 or -1, as in XLA."""

    name = "ttir.pow"


@irdl_op_definition
class MaximumOp(Extremum):
    name = "ttir.maximum"


@irdl_op_definition
class MinimumOp(Extremum):
    name = "ttir.minimum"


@irdl_op_definition
class EqualOp(BinaryPredicate):
    name = "ttir.eq"


@irdl_op_definition
class NotEqualOp(BinaryPredicate):
    name = "ttir.ne"


@irdl_op_definition
class LessThanOp(BinaryPredicate):
    name = "ttir.lt"


@irdl_op_definition
class LessEqualOp(BinaryPredicate):
    name = "ttir.le"


@irdl_op_definition
class GreaterThanOp(BinaryPredicate):
    name = "ttir.gt"


@irdl_op_definition
class GreaterEqualOp(BinaryPredicate):
    name = "ttir.ge"


@irdl_op_definition
class LogicalAndOp(BinaryPredicate):
    name = "ttir.logical_and"


@irdl_op_definition
class LogicalOrOp(BinaryPredicate):
    name = "ttir.logical_or"


@irdl_op_definition
class LogicalXorOp(BinaryPredicate):
    name = "ttir.logical_xor"


@irdl_op_definition
class WhereOp(Where):
    name = "ttir.where"


@irdl_op_definition
class TypecastOp(Typecast):
    name = "ttir.typecast"
    conservative_folding = opt_prop_def(BoolAttr)
