"""TTIR's elementwise ops on several tensors, and the cast."""

from xdsl.dialects.builtin import BoolAttr
from xdsl.irdl import opt_prop_def

from tcomp.dialects.ops.elementwise import (
    Binary,
    BinaryPredicate,
    ClampScalar,
    ClampTensor,
    Extremum,
    FloatBinary,
    Typecast,
    Where,
)
from tcomp.ir.definition import op_definition


@op_definition
class AddOp(Binary):
    name = "ttir.add"


@op_definition
class SubtractOp(Binary):
    name = "ttir.subtract"


@op_definition
class MultiplyOp(Binary):
    name = "ttir.multiply"


@op_definition
class DivOp(Binary):
    """Integers truncate toward zero, and give all ones when divided by zero, as in XLA."""

    name = "ttir.div"


@op_definition
class PowOp(Binary):
    """An integer to a negative power is 0 unless it is 1 or -1, as in XLA."""

    name = "ttir.pow"


@op_definition
class RemainderOp(Binary):
    """Has the sign of `lhs`, as in C. An integer divided by zero leaves itself, as in XLA."""

    name = "ttir.remainder"


@op_definition
class Atan2Op(FloatBinary):
    name = "ttir.atan2"


@op_definition
class MaximumOp(Extremum):
    name = "ttir.maximum"


@op_definition
class MinimumOp(Extremum):
    name = "ttir.minimum"


@op_definition
class ClampScalarOp(ClampScalar):
    name = "ttir.clamp_scalar"


@op_definition
class ClampTensorOp(ClampTensor):
    name = "ttir.clamp_tensor"


@op_definition
class EqualOp(BinaryPredicate):
    name = "ttir.eq"


@op_definition
class NotEqualOp(BinaryPredicate):
    name = "ttir.ne"


@op_definition
class LessThanOp(BinaryPredicate):
    name = "ttir.lt"


@op_definition
class LessEqualOp(BinaryPredicate):
    name = "ttir.le"


@op_definition
class GreaterThanOp(BinaryPredicate):
    name = "ttir.gt"


@op_definition
class GreaterEqualOp(BinaryPredicate):
    name = "ttir.ge"


@op_definition
class LogicalAndOp(BinaryPredicate):
    name = "ttir.logical_and"


@op_definition
class LogicalOrOp(BinaryPredicate):
    name = "ttir.logical_or"


@op_definition
class LogicalXorOp(BinaryPredicate):
    name = "ttir.logical_xor"


@op_definition
class WhereOp(Where):
    name = "ttir.where"


SATURATING = "tcomp.saturating"
"""Marks a cast by which a finite value past the end of the range becomes that end."""


@op_definition
class TypecastOp(Typecast):
    name = "ttir.typecast"
    conservative_folding = opt_prop_def(BoolAttr)
