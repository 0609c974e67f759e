"""TTIR's ops on bits."""

from tcomp.dialects.ops.elementwise import (
    Bitcast,
    BitwiseBinary,
    BitwiseUnary,
    LogicalRightShift,
    Shift,
)
from tcomp.ir.definition import op_definition


@op_definition
class BitwiseNotOp(BitwiseUnary):
    name = "ttir.bitwise_not"


@op_definition
class BitwiseAndOp(BitwiseBinary):
    name = "ttir.bitwise_and"


@op_definition
class BitwiseOrOp(BitwiseBinary):
    name = "ttir.bitwise_or"


@op_definition
class BitwiseXorOp(BitwiseBinary):
    name = "ttir.bitwise_xor"


@op_definition
class LogicalLeftShiftOp(Shift):
    name = "ttir.logical_left_shift"


@op_definition
class LogicalRightShiftOp(LogicalRightShift):
    """Shifts zeros in."""

    name = "ttir.logical_right_shift"


@op_definition
class RightShiftOp(Shift):
    """Shifts copies of the top bit in, if the type is signed."""

    name = "ttir.right_shift"


@op_definition
class BitcastConvertOp(Bitcast):
    name = "ttir.bitcast_convert"
