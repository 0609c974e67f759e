"""Ops on the bits of integers."""

from tcomp.core.dtypes import DType
from tcomp.dialects.ops.base import InOperandType
from tcomp.dialects.ops.elementwise import Binary, Elementwise, Unary
from tcomp.ir.types import spec_of


class Bitwise(Elementwise, InOperandType):
    def verify_(self) -> None:
        for name, value in zip(("left operand", "right operand"), self.operands, strict=False):
            self.require_integers(name if len(self.operands) > 1 else "operand", value)
        self.require_integers("result", self.result)
        if self.operand_dtype().is_float:
            types = " and ".join(spec_of(value).dtype for value in self.operands)
            raise self.error(f"no integer type holds both {types}; cast one of them first")
        super().verify_()

    def depends_on_width(self) -> bool:
        return self.operand_dtype() is DType.BOOL


class BitwiseUnary(Bitwise, Unary):
    pass


class BitwiseNotOp(BitwiseUnary):
    name = "ttir.bitwise_not"

    class TTNN(BitwiseUnary):
        name = "ttnn.bitwise_not"


class BitwiseBinary(Bitwise, Binary):
    pass


class BitwiseAndOp(BitwiseBinary):
    name = "ttir.bitwise_and"

    class TTNN(BitwiseBinary):
        name = "ttnn.bitwise_and"


class BitwiseOrOp(BitwiseBinary):
    name = "ttir.bitwise_or"

    class TTNN(BitwiseBinary):
        name = "ttnn.bitwise_or"


class BitwiseXorOp(BitwiseBinary):
    name = "ttir.bitwise_xor"

    class TTNN(BitwiseBinary):
        name = "ttnn.bitwise_xor"


class Shift(BitwiseBinary):
    """In the type of `lhs`. As in XLA, a negative or too large amount shifts every bit out."""

    def verify_(self) -> None:
        super().verify_()
        if self.operand_dtype() is DType.BOOL:
            raise self.error("i1 has no bits to shift; cast it to a wider integer first")
        if (amount := spec_of(self.rhs).dtype).bits > self.operand_dtype().bits:
            raise self.error(
                f"an amount of type {amount} is wider than the {self.operand_dtype()} "
                "that it shifts; cast one of them first"
            )

    def operand_dtype(self) -> DType:
        return spec_of(self.lhs).dtype


class LogicalLeftShiftOp(Shift):
    name = "ttir.logical_left_shift"

    class TTNN(Shift):
        name = "ttnn.logical_left_shift"


class RightShiftOp(Shift):
    """Shifts copies of the top bit in, if the type is signed."""

    name = "ttir.right_shift"


class LogicalRightShift(Shift):
    def depends_on_width(self) -> bool:
        return self.operand_dtype().is_signed


class LogicalRightShiftOp(LogicalRightShift):
    """Shifts zeros in."""

    name = "ttir.logical_right_shift"

    class TTNN(LogicalRightShift):
        name = "ttnn.logical_right_shift"
