"""TTNN's ops on bits."""

from typing import ClassVar

from tcomp.dialects import ttir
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
    name = "ttnn.bitwise_not"
    TWIN: ClassVar = ttir.BitwiseNotOp


@op_definition
class BitwiseAndOp(BitwiseBinary):
    name = "ttnn.bitwise_and"
    TWIN: ClassVar = ttir.BitwiseAndOp


@op_definition
class BitwiseOrOp(BitwiseBinary):
    name = "ttnn.bitwise_or"
    TWIN: ClassVar = ttir.BitwiseOrOp


@op_definition
class BitwiseXorOp(BitwiseBinary):
    name = "ttnn.bitwise_xor"
    TWIN: ClassVar = ttir.BitwiseXorOp


@op_definition
class LogicalLeftShiftOp(Shift):
    name = "ttnn.logical_left_shift"
    TWIN: ClassVar = ttir.LogicalLeftShiftOp


@op_definition
class LogicalRightShiftOp(LogicalRightShift):
    name = "ttnn.logical_right_shift"
    TWIN: ClassVar = ttir.LogicalRightShiftOp


@op_definition
class BitcastConvertOp(Bitcast):
    name = "ttnn.bitcast_convert"
    TWIN: ClassVar = ttir.BitcastConvertOp
