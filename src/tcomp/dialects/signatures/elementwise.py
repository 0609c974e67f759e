"""Ops that apply one function at every position. Their operands broadcast as in numpy."""

from typing import ClassVar

from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def

from tcomp.dialects.signatures.base import Precision, TensorOp, shape_of
from tcomp.dtypes import DType, Shape, TensorSpec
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


class Extremum(Binary):
    PRECISION: ClassVar = Precision.COPIES


class BinaryPredicate(Predicate, Binary):
    pass


class Where(Elementwise):
    """`second` where `first` is not zero, and `third` elsewhere."""

    PRECISION: ClassVar = Precision.COPIES
    SELECTOR: ClassVar = 0

    first = operand_def(TensorType)
    second = operand_def(TensorType)
    third = operand_def(TensorType)

    def __init__(self, condition: SSAValue, if_true: SSAValue, if_false: SSAValue) -> None:
        super().__init__(condition, if_true, if_false)


class Typecast(Elementwise):
    """Converts as `dtypes.convert` does."""

    PRECISION: ClassVar = Precision.EXACT

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, dtype: DType) -> None:
        super().__init__(input, declared=TensorSpec(spec_of(input).shape, dtype))

    def infer_dtype(self) -> DType:
        return self.spec.dtype

    def compute_dtype(self) -> DType:
        return self.operand_dtype()
