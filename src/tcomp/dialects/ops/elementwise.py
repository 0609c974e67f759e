"""Ops that apply one function at every position. Their operands broadcast as in numpy."""

from typing import ClassVar

from xdsl.dialects.builtin import FloatAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, prop_def

from tcomp.core.dtypes import Array, DType, Shape, TensorSpec, convert
from tcomp.dialects.ops.base import Precision, TensorOp, shape_of
from tcomp.ir.attributes import Number, f32, i32, plain
from tcomp.ir.types import spec_of


class Elementwise(TensorOp):
    def infer_shape(self) -> Shape:
        return self.broadcast(*map(shape_of, self.operands))


class Predicate(Elementwise):
    """True or false at each position: 1 or 0, if the result is declared as numbers."""

    PRECISION: ClassVar = Precision.EXACT

    def infer_dtype(self) -> DType:
        return DType.BOOL

    def compute_dtype(self) -> DType:
        return self.operand_dtype()


class Unary(Elementwise):
    input = operand_def(TensorType)

    def __init__(self, input: SSAValue) -> None:
        super().__init__(input)


class FloatUnary(Unary):
    FLOAT_ONLY: ClassVar = True


class ExactUnary(Unary):
    PRECISION: ClassVar = Precision.EXACT


class UnaryPredicate(Predicate, Unary):
    pass


class Binary(Elementwise):
    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        super().__init__(lhs, rhs)


class FloatBinary(Binary):
    FLOAT_ONLY: ClassVar = True


class Extremum(Binary):
    PRECISION: ClassVar = Precision.COPIES


class BinaryPredicate(Predicate, Binary):
    pass


class LeakyRelu(FloatUnary):
    """`parameter` is the slope below zero."""

    parameter = prop_def(FloatAttr)

    def __init__(self, input: SSAValue, parameter: float) -> None:
        TensorOp.__init__(self, input, parameter=f32(parameter))


class ClampScalar(ExactUnary):
    """`minimum(maximum(input, min), max)`."""

    min = prop_def(Number)
    max = prop_def(Number)

    def __init__(self, input: SSAValue, min: float, max: float) -> None:
        TensorOp.__init__(self, input, min=_number(min), max=_number(max))

    def bounds(self) -> tuple[Array, Array]:
        """The nearest values that the input's type has."""
        low, high = (convert(float(plain(v)), self.compute_dtype()) for v in (self.min, self.max))
        return low, high


def _number(value: float) -> Attribute:
    return i32(value) if isinstance(value, int) and -(2**31) <= value < 2**31 else f32(value)


class ClampTensor(Elementwise):
    """`minimum(maximum(input, min), max)`."""

    PRECISION: ClassVar = Precision.COPIES

    input = operand_def(TensorType)
    min = operand_def(TensorType)
    max = operand_def(TensorType)

    def __init__(self, input: SSAValue, min: SSAValue, max: SSAValue) -> None:
        super().__init__(input, min, max)


class Bitwise(Elementwise):
    PRECISION: ClassVar = Precision.EXACT

    def verify_(self) -> None:
        for name, value in zip(("left operand", "right operand"), self.operands, strict=False):
            self.require_integers(name if len(self.operands) > 1 else "operand", value)
        self.require_integers("result", self.result)
        if self.operand_dtype().is_float:
            types = " and ".join(spec_of(value).dtype for value in self.operands)
            raise self.error(f"no integer type holds both {types}; cast one of them first")
        super().verify_()

    def compute_dtype(self) -> DType:
        return self.operand_dtype()

    def depends_on_width(self) -> bool:
        return self.operand_dtype() is DType.BOOL


class BitwiseUnary(Bitwise, Unary):
    pass


class BitwiseBinary(Bitwise, Binary):
    pass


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


class LogicalRightShift(Shift):
    def depends_on_width(self) -> bool:
        return self.operand_dtype().is_signed


class Where(Elementwise):
    """`second` where `first` is not zero, and `third` elsewhere."""

    PRECISION: ClassVar = Precision.COPIES
    SELECTOR: ClassVar = 0

    first = operand_def(TensorType)
    second = operand_def(TensorType)
    third = operand_def(TensorType)

    def __init__(self, condition: SSAValue, if_true: SSAValue, if_false: SSAValue) -> None:
        super().__init__(condition, if_true, if_false)


class Conversion(Elementwise):
    """To the element type that the result declares."""

    PRECISION: ClassVar = Precision.EXACT

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, dtype: DType) -> None:
        super().__init__(input, declared=TensorSpec(spec_of(input).shape, dtype))

    def infer_dtype(self) -> DType:
        return self.spec.dtype

    def compute_dtype(self) -> DType:
        return self.operand_dtype()


class Typecast(Conversion):
    """Converts as `dtypes.convert` does."""


class Bitcast(Conversion):
    """The same bits, read as another type."""

    def verify_(self) -> None:
        super().verify_()
        if (source := self.operand_dtype()).bits != (target := self.spec.dtype).bits:
            raise self.error(
                f"the types must be equally wide, but {source} has {source.bits} bits "
                f"and {target} has {target.bits}"
            )

    def depends_on_width(self) -> bool:
        return True
