"""TTIR's ops on bits."""

from xdsl.irdl import irdl_op_definition

from tcomp.dialects.signatures.elementwise import (
    Bitcast,
    BitwiseBinary,
    BitwiseUnary,
    LogicalRightShift,
    Shift,
)


@irdl_op_definition
class BitwiseNotOp(BitwiseUnary):
    name = "ttir.bitwise_not"


@irdl_op_definition
class BitwiseAndOp(BitwiseBinary):
    name = "ttir.bitwise_and"


@irdl_op_definition
class BitwiseOrOp(BitwiseBinary):
    name = "ttir.bitwise_or"


@irdl_op_definition
class BitwiseXorOp(BitwiseBinary):
    name = "ttir.bitwise_xor"


@irdl_op_definition
class LogicalLeftShiftOp(Shift):
    name = "ttir.logical_left_shift"


@irdl_op_definition
class LogicalRightShiftOp(LogicalRightShift):
    """Shifts zeros in."""

    name = "ttir.logical_right_shift"


@irdl_op_definition
class RightShiftOp(Shift):
    """Shifts copies of the top bit in, if the type is signed."""

    name = "ttir.right_shift"


@irdl_op_definition
class BitcastConvertOp(Bitcast):
    name = "ttir.bitcast_convert"
