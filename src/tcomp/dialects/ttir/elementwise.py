"""TTIR's elementwise ops on several tensors, and the cast."""

from xdsl.dialects.builtin import BoolAttr
from xdsl.irdl import irdl_op_definition, opt_prop_def

from tcomp.dialects.signatures.elementwise import (
    Binary,
    BinaryPredicate,
    ClampScalar,
    ClampTensor,
    Extremum,
    FloatBinary,
    Typecast,
    Where,
)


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
class RemainderOp(Binary):
    """Has the sign of `lhs`, as in C. An integer divided by zero leaves itself, as in XLA."""

    name = "ttir.remainder"


@irdl_op_definition
class Atan2Op(FloatBinary):
    name = "ttir.atan2"


@irdl_op_definition
class MaximumOp(Extremum):
    name = "ttir.maximum"


@irdl_op_definition
class MinimumOp(Extremum):
    name = "ttir.minimum"


@irdl_op_definition
class ClampScalarOp(ClampScalar):
    name = "ttir.clamp_scalar"


@irdl_op_definition
class ClampTensorOp(ClampTensor):
    name = "ttir.clamp_tensor"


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
