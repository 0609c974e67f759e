"""TTNN's elementwise ops on several tensors, and the cast."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from tcomp.dialects import ttir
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
    name = "ttnn.add"
    TWIN: ClassVar = ttir.AddOp


@irdl_op_definition
class SubtractOp(Binary):
    name = "ttnn.subtract"
    TWIN: ClassVar = ttir.SubtractOp


@irdl_op_definition
class MultiplyOp(Binary):
    name = "ttnn.multiply"
    TWIN: ClassVar = ttir.MultiplyOp


@irdl_op_definition
class DivideOp(Binary):
    name = "ttnn.divide"
    TWIN: ClassVar = ttir.DivOp


@irdl_op_definition
class PowTensorOp(Binary):
    name = "ttnn.pow_tensor"
    TWIN: ClassVar = ttir.PowOp


@irdl_op_definition
class RemainderOp(Binary):
    """Has the sign of `rhs`, as in Python: no twin of TTIR's, which has that of `lhs`."""

    name = "ttnn.remainder"


@irdl_op_definition
class Atan2Op(FloatBinary):
    name = "ttnn.atan2"
    TWIN: ClassVar = ttir.Atan2Op


@irdl_op_definition
class MaximumOp(Extremum):
    name = "ttnn.maximum"
    TWIN: ClassVar = ttir.MaximumOp


@irdl_op_definition
class MinimumOp(Extremum):
    name = "ttnn.minimum"
    TWIN: ClassVar = ttir.MinimumOp


@irdl_op_definition
class ClampScalarOp(ClampScalar):
    name = "ttnn.clamp_scalar"
    TWIN: ClassVar = ttir.ClampScalarOp


@irdl_op_definition
class ClampTensorOp(ClampTensor):
    name = "ttnn.clamp_tensor"
    TWIN: ClassVar = ttir.ClampTensorOp


@irdl_op_definition
class EqualOp(BinaryPredicate):
    name = "ttnn.eq"
    TWIN: ClassVar = ttir.EqualOp


@irdl_op_definition
class NotEqualOp(BinaryPredicate):
    name = "ttnn.ne"
    TWIN: ClassVar = ttir.NotEqualOp


@irdl_op_definition
class LessThanOp(BinaryPredicate):
    name = "ttnn.lt"
    TWIN: ClassVar = ttir.LessThanOp


@irdl_op_definition
class LessEqualOp(BinaryPredicate):
    name = "ttnn.le"
    TWIN: ClassVar = ttir.LessEqualOp


@irdl_op_definition
class GreaterThanOp(BinaryPredicate):
    name = "ttnn.gt"
    TWIN: ClassVar = ttir.GreaterThanOp


@irdl_op_definition
class GreaterEqualOp(BinaryPredicate):
    name = "ttnn.ge"
    TWIN: ClassVar = ttir.GreaterEqualOp


@irdl_op_definition
class LogicalAndOp(BinaryPredicate):
    name = "ttnn.logical_and"
    TWIN: ClassVar = ttir.LogicalAndOp


@irdl_op_definition
class LogicalOrOp(BinaryPredicate):
    name = "ttnn.logical_or"
    TWIN: ClassVar = ttir.LogicalOrOp


@irdl_op_definition
class LogicalXorOp(BinaryPredicate):
    name = "ttnn.logical_xor"
    TWIN: ClassVar = ttir.LogicalXorOp


@irdl_op_definition
class WhereOp(Where):
    name = "ttnn.where"
    TWIN: ClassVar = ttir.WhereOp


@irdl_op_definition
class TypecastOp(Typecast):
    name = "ttnn.typecast"
    TWIN: ClassVar = ttir.TypecastOp
