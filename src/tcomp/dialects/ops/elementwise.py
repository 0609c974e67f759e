"""Ops that apply one function at every position. Their operands broadcast as in numpy.

Here are the signatures, and the ops that clamp, select and convert. The others are in `unary`,
`binary` and `bitwise`.
"""

from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_prop_def, prop_def

from tcomp.core.dtypes import Array, DType, Shape, TensorSpec, convert
from tcomp.dialects.ops.base import InOperandType, Precision, TensorOp, shape_of
from tcomp.ir.attributes import Number, f32, i32, plain
from tcomp.ir.types import spec_of


class Elementwise(TensorOp):
    def infer_shape(self) -> Shape:
        return self.broadcast(*map(shape_of, self.operands))


class Predicate(Elementwise, InOperandType):
    """True or false at each position: 1 or 0, if the result is declared as numbers."""

    def infer_dtype(self) -> DType:
        return DType.BOOL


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


class ClampScalarOp(ClampScalar):
    name = "ttir.clamp_scalar"

    class TTNN(ClampScalar):
        name = "ttnn.clamp_scalar"


class ClampTensor(Elementwise):
    """`minimum(maximum(input, min), max)`."""

    PRECISION: ClassVar = Precision.COPIES

    input = operand_def(TensorType)
    min = operand_def(TensorType)
    max = operand_def(TensorType)

    def __init__(self, input: SSAValue, min: SSAValue, max: SSAValue) -> None:
        super().__init__(input, min, max)


class ClampTensorOp(ClampTensor):
    name = "ttir.clamp_tensor"

    class TTNN(ClampTensor):
        name = "ttnn.clamp_tensor"


class Where(Elementwise):
    """`second` where `first` is not zero, and `third` elsewhere."""

    PRECISION: ClassVar = Precision.COPIES
    SELECTOR: ClassVar = 0

    first = operand_def(TensorType)
    second = operand_def(TensorType)
    third = operand_def(TensorType)

    def __init__(self, condition: SSAValue, if_true: SSAValue, if_false: SSAValue) -> None:
        super().__init__(condition, if_true, if_false)


class WhereOp(Where):
    name = "ttir.where"

    class TTNN(Where):
        name = "ttnn.where"


class Conversion(Elementwise, InOperandType):
    """To the element type that the result declares."""

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, dtype: DType) -> None:
        super().__init__(input, declared=TensorSpec(spec_of(input).shape, dtype))

    def infer_dtype(self) -> DType:
        return self.spec.dtype


class Typecast(Conversion):
    """Converts as `dtypes.convert` does."""


SATURATING = "tcomp.saturating"
"""Marks a cast by which a finite value past the end of the range becomes that end."""


class TypecastOp(Typecast):
    name = "ttir.typecast"
    conservative_folding = opt_prop_def(BoolAttr)

    class TTNN(Typecast):
        name = "ttnn.typecast"


class ToLayoutOp(TensorOp):
    """The same values, stored as the result's type says. `output` lends nothing but that type."""

    name = "ttir.to_layout"
    TWIN: ClassVar = TypecastOp
    PRECISION: ClassVar = Precision.EXACT

    input = operand_def(TensorType)
    output = operand_def(TensorType)
    assembly_format = (
        "$input `,` $output attr-dict `:` type($input) `into` type($output) `->` type($result)"
    )

    def infer_shape(self) -> Shape:
        if self.output.type != self.result.type:
            raise self.error(f"the result must have the destination's type, {self.output.type}")
        return shape_of(self.input)

    def infer_dtype(self) -> DType:
        return spec_of(self.output).dtype

    def compute_dtype(self) -> DType:
        return spec_of(self.input).dtype

    def slots(self) -> list[SSAValue | None]:
        return [self.input]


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


class BitcastConvertOp(Bitcast):
    name = "ttir.bitcast_convert"

    class TTNN(Bitcast):
        name = "ttnn.bitcast_convert"
