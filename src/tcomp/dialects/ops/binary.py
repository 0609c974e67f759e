"""Functions of two numbers."""

from tcomp.dialects.ops.base import twin_of
from tcomp.dialects.ops.elementwise import Binary, BinaryPredicate, Extremum, FloatBinary
from tcomp.ir.definition import op_definition


@op_definition
class AddOp(Binary):
    name = "ttir.add"


@twin_of(AddOp)
class TTNNAddOp(Binary):
    name = "ttnn.add"


@op_definition
class SubtractOp(Binary):
    name = "ttir.subtract"


@twin_of(SubtractOp)
class TTNNSubtractOp(Binary):
    name = "ttnn.subtract"


@op_definition
class MultiplyOp(Binary):
    name = "ttir.multiply"


@twin_of(MultiplyOp)
class TTNNMultiplyOp(Binary):
    name = "ttnn.multiply"


@op_definition
class DivOp(Binary):
    """Integers truncate toward zero, and give all ones when divided by zero, as in XLA."""

    name = "ttir.div"


@twin_of(DivOp)
class TTNNDivideOp(Binary):
    name = "ttnn.divide"


@op_definition
class PowOp(Binary):
    """An integer to a negative power is 0 unless it is 1 or -1, as in XLA."""

    name = "ttir.pow"


@twin_of(PowOp)
class TTNNPowTensorOp(Binary):
    name = "ttnn.pow_tensor"


@op_definition
class RemainderOp(Binary):
    """Has the sign of `lhs`, as in C. An integer divided by zero leaves itself, as in XLA."""

    name = "ttir.remainder"


@op_definition
class TTNNRemainderOp(Binary):
    """Has the sign of `rhs`, as in Python: no twin of TTIR's, which has that of `lhs`."""

    name = "ttnn.remainder"


@op_definition
class Atan2Op(FloatBinary):
    name = "ttir.atan2"


@twin_of(Atan2Op)
class TTNNAtan2Op(FloatBinary):
    name = "ttnn.atan2"


@op_definition
class MaximumOp(Extremum):
    name = "ttir.maximum"


@twin_of(MaximumOp)
class TTNNMaximumOp(Extremum):
    name = "ttnn.maximum"


@op_definition
class MinimumOp(Extremum):
    name = "ttir.minimum"


@twin_of(MinimumOp)
class TTNNMinimumOp(Extremum):
    name = "ttnn.minimum"


@op_definition
class EqualOp(BinaryPredicate):
    name = "ttir.eq"


@twin_of(EqualOp)
class TTNNEqualOp(BinaryPredicate):
    name = "ttnn.eq"


@op_definition
class NotEqualOp(BinaryPredicate):
    name = "ttir.ne"


@twin_of(NotEqualOp)
class TTNNNotEqualOp(BinaryPredicate):
    name = "ttnn.ne"


@op_definition
class LessThanOp(BinaryPredicate):
    name = "ttir.lt"


@twin_of(LessThanOp)
class TTNNLessThanOp(BinaryPredicate):
    name = "ttnn.lt"


@op_definition
class LessEqualOp(BinaryPredicate):
    name = "ttir.le"


@twin_of(LessEqualOp)
class TTNNLessEqualOp(BinaryPredicate):
    name = "ttnn.le"


@op_definition
class GreaterThanOp(BinaryPredicate):
    name = "ttir.gt"


@twin_of(GreaterThanOp)
class TTNNGreaterThanOp(BinaryPredicate):
    name = "ttnn.gt"


@op_definition
class GreaterEqualOp(BinaryPredicate):
    name = "ttir.ge"


@twin_of(GreaterEqualOp)
class TTNNGreaterEqualOp(BinaryPredicate):
    name = "ttnn.ge"


@op_definition
class LogicalAndOp(BinaryPredicate):
    name = "ttir.logical_and"


@twin_of(LogicalAndOp)
class TTNNLogicalAndOp(BinaryPredicate):
    name = "ttnn.logical_and"


@op_definition
class LogicalOrOp(BinaryPredicate):
    name = "ttir.logical_or"


@twin_of(LogicalOrOp)
class TTNNLogicalOrOp(BinaryPredicate):
    name = "ttnn.logical_or"


@op_definition
class LogicalXorOp(BinaryPredicate):
    name = "ttir.logical_xor"


@twin_of(LogicalXorOp)
class TTNNLogicalXorOp(BinaryPredicate):
    name = "ttnn.logical_xor"
