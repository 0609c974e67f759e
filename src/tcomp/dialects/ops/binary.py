"""Functions of two numbers."""

from tcomp.dialects.ops.base import twin_of
from tcomp.dialects.ops.elementwise import Binary, BinaryPredicate, Extremum, FloatBinary


class AddOp(Binary):
    name = "ttir.add"


@twin_of(AddOp)
class TTNNAddOp(Binary):
    name = "ttnn.add"


class SubtractOp(Binary):
    name = "ttir.subtract"


@twin_of(SubtractOp)
class TTNNSubtractOp(Binary):
    name = "ttnn.subtract"


class MultiplyOp(Binary):
    name = "ttir.multiply"


@twin_of(MultiplyOp)
class TTNNMultiplyOp(Binary):
    name = "ttnn.multiply"


class DivOp(Binary):
    """Integers truncate toward zero, and give all ones when divided by zero, as in XLA."""

    name = "ttir.div"


@twin_of(DivOp)
class TTNNDivideOp(Binary):
    name = "ttnn.divide"


class PowOp(Binary):
    """An integer to a negative power is 0 unless it is 1 or -1, as in XLA."""

    name = "ttir.pow"


@twin_of(PowOp)
class TTNNPowTensorOp(Binary):
    name = "ttnn.pow_tensor"


class RemainderOp(Binary):
    """Has the sign of `lhs`, as in C. An integer divided by zero leaves itself, as in XLA."""

    name = "ttir.remainder"


class TTNNRemainderOp(Binary):
    """Has the sign of `rhs`, as in Python: no twin of TTIR's, which has that of `lhs`."""

    name = "ttnn.remainder"


class Atan2Op(FloatBinary):
    name = "ttir.atan2"


@twin_of(Atan2Op)
class TTNNAtan2Op(FloatBinary):
    name = "ttnn.atan2"


class MaximumOp(Extremum):
    name = "ttir.maximum"


@twin_of(MaximumOp)
class TTNNMaximumOp(Extremum):
    name = "ttnn.maximum"


class MinimumOp(Extremum):
    name = "ttir.minimum"


@twin_of(MinimumOp)
class TTNNMinimumOp(Extremum):
    name = "ttnn.minimum"


class EqualOp(BinaryPredicate):
    name = "ttir.eq"


@twin_of(EqualOp)
class TTNNEqualOp(BinaryPredicate):
    name = "ttnn.eq"


class NotEqualOp(BinaryPredicate):
    name = "ttir.ne"


@twin_of(NotEqualOp)
class TTNNNotEqualOp(BinaryPredicate):
    name = "ttnn.ne"


class LessThanOp(BinaryPredicate):
    name = "ttir.lt"


@twin_of(LessThanOp)
class TTNNLessThanOp(BinaryPredicate):
    name = "ttnn.lt"


class LessEqualOp(BinaryPredicate):
    name = "ttir.le"


@twin_of(LessEqualOp)
class TTNNLessEqualOp(BinaryPredicate):
    name = "ttnn.le"


class GreaterThanOp(BinaryPredicate):
    name = "ttir.gt"


@twin_of(GreaterThanOp)
class TTNNGreaterThanOp(BinaryPredicate):
    name = "ttnn.gt"


class GreaterEqualOp(BinaryPredicate):
    name = "ttir.ge"


@twin_of(GreaterEqualOp)
class TTNNGreaterEqualOp(BinaryPredicate):
    name = "ttnn.ge"


class LogicalAndOp(BinaryPredicate):
    name = "ttir.logical_and"


@twin_of(LogicalAndOp)
class TTNNLogicalAndOp(BinaryPredicate):
    name = "ttnn.logical_and"


class LogicalOrOp(BinaryPredicate):
    name = "ttir.logical_or"


@twin_of(LogicalOrOp)
class TTNNLogicalOrOp(BinaryPredicate):
    name = "ttnn.logical_or"


class LogicalXorOp(BinaryPredicate):
    name = "ttir.logical_xor"


@twin_of(LogicalXorOp)
class TTNNLogicalXorOp(BinaryPredicate):
    name = "ttnn.logical_xor"
