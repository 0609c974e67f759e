"""Functions of two numbers."""

from tcomp.dialects.ops.elementwise import Binary, BinaryPredicate, Extremum, FloatBinary


class AddOp(Binary):
    name = "ttir.add"

    class TTNN(Binary):
        name = "ttnn.add"


class SubtractOp(Binary):
    name = "ttir.subtract"

    class TTNN(Binary):
        name = "ttnn.subtract"


class MultiplyOp(Binary):
    name = "ttir.multiply"

    class TTNN(Binary):
        name = "ttnn.multiply"


class DivOp(Binary):
    """Integers truncate toward zero, and give all ones when divided by zero, as in XLA."""

    name = "ttir.div"

    class TTNN(Binary):
        name = "ttnn.divide"


class PowOp(Binary):
    """An integer to a negative power is 0 unless it is 1 or -1, as in XLA."""

    name = "ttir.pow"

    class TTNN(Binary):
        name = "ttnn.pow_tensor"


class RemainderOp(Binary):
    """Has the sign of `lhs`, as in C. An integer divided by zero leaves itself, as in XLA."""

    name = "ttir.remainder"


class TTNNRemainderOp(Binary):
    """Has the sign of `rhs`, as in Python: no twin of TTIR's, which has that of `lhs`."""

    name = "ttnn.remainder"


class Atan2Op(FloatBinary):
    name = "ttir.atan2"

    class TTNN(FloatBinary):
        name = "ttnn.atan2"


class MaximumOp(Extremum):
    name = "ttir.maximum"

    class TTNN(Extremum):
        name = "ttnn.maximum"


class MinimumOp(Extremum):
    name = "ttir.minimum"

    class TTNN(Extremum):
        name = "ttnn.minimum"


class EqualOp(BinaryPredicate):
    name = "ttir.eq"

    class TTNN(BinaryPredicate):
        name = "ttnn.eq"


class NotEqualOp(BinaryPredicate):
    name = "ttir.ne"

    class TTNN(BinaryPredicate):
        name = "ttnn.ne"


class LessThanOp(BinaryPredicate):
    name = "ttir.lt"

    class TTNN(BinaryPredicate):
        name = "ttnn.lt"


class LessEqualOp(BinaryPredicate):
    name = "ttir.le"

    class TTNN(BinaryPredicate):
        name = "ttnn.le"


class GreaterThanOp(BinaryPredicate):
    name = "ttir.gt"

    class TTNN(BinaryPredicate):
        name = "ttnn.gt"


class GreaterEqualOp(BinaryPredicate):
    name = "ttir.ge"

    class TTNN(BinaryPredicate):
        name = "ttnn.ge"


class LogicalAndOp(BinaryPredicate):
    name = "ttir.logical_and"

    class TTNN(BinaryPredicate):
        name = "ttnn.logical_and"


class LogicalOrOp(BinaryPredicate):
    name = "ttir.logical_or"

    class TTNN(BinaryPredicate):
        name = "ttnn.logical_or"


class LogicalXorOp(BinaryPredicate):
    name = "ttir.logical_xor"

    class TTNN(BinaryPredicate):
        name = "ttnn.logical_xor"
