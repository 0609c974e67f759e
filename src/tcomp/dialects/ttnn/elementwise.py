"""TTNN's elementwise ops on several tensors, and the cast."""

from typing import ClassVar

from tcomp.dialects import ttir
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
    name = "ttnn.add"
    TWIN: ClassVar = ttir.AddOp


@op_definition
class SubtractOp(Binary):
    name = "ttnn.subtract"
    TWIN: ClassVar = ttir.SubtractOp


@op_definition
class MultiplyOp(Binary):
    name = "ttnn.multiply"
    TWIN: ClassVar = ttir.MultiplyOp


@op_definition
class DivideOp(Binary):
    name = "ttnn.divide"
    TWIN: ClassVar = ttir.DivOp


@op_definition
class PowTensorOp(Binary):
    name = "ttnn.pow_tensor"
    TWIN: ClassVar = ttir.PowOp


@op_definition
class RemainderOp(Binary):
    """Has the sign of `rhs`, as in Python: no twin of TTIR's, which has that of `lhs`."""

    name = "ttnn.remainder"


@op_definition
class Atan2Op(FloatBinary):
    name = "ttnn.atan2"
    TWIN: ClassVar = ttir.Atan2Op


@op_definition
class MaximumOp(Extremum):
    name = "ttnn.maximum"
    TWIN: ClassVar = ttir.MaximumOp


@op_definition
class MinimumOp(Extremum):
    name = "ttnn.minimum"
    TWIN: ClassVar = ttir.MinimumOp


@op_definition
class ClampScalarOp(ClampScalar):
    name = "ttnn.clamp_scalar"
    TWIN: ClassVar = ttir.ClampScalarOp


@op_definition
class ClampTensorOp(ClampTensor):
    name = "ttnn.clamp_tensor"
    TWIN: ClassVar = ttir.ClampTensorOp


@op_definition
class EqualOp(BinaryPredicate):
    name = "ttnn.eq"
    TWIN: ClassVar = ttir.EqualOp


@op_definition
class NotEqualOp(BinaryPredicate):
    name = "ttnn.ne"
    TWIN: ClassVar = ttir.NotEqualOp


@op_definition
class LessThanOp(BinaryPredicate):
    name = "ttnn.lt"
    TWIN: ClassVar = ttir.LessThanOp


@op_definition
class LessEqualOp(BinaryPredicate):
    name = "ttnn.le"
    TWIN: ClassVar = ttir.LessEqualOp


@op_definition
class GreaterThanOp(BinaryPredicate):
    name = "ttnn.gt"
    TWIN: ClassVar = ttir.GreaterThanOp


@op_definition
class GreaterEqualOp(BinaryPredicate):
    name = "ttnn.ge"
    TWIN: ClassVar = ttir.GreaterEqualOp


@op_definition
class LogicalAndOp(BinaryPredicate):
    name = "ttnn.logical_and"
    TWIN: ClassVar = ttir.LogicalAndOp


@op_definition
class LogicalOrOp(BinaryPredicate):
    name = "ttnn.logical_or"
    TWIN: ClassVar = ttir.LogicalOrOp


@op_definition
class LogicalXorOp(BinaryPredicate):
    name = "ttnn.logical_xor"
    TWIN: ClassVar = ttir.LogicalXorOp


@op_definition
class WhereOp(Where):
    name = "ttnn.where"
    TWIN: ClassVar = ttir.WhereOp


@op_definition
class TypecastOp(Typecast):
    name = "ttnn.typecast"
    TWIN: ClassVar = ttir.TypecastOp
