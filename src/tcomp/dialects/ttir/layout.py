"""TTIR's one op that speaks of storage."""

from typing import ClassVar

from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def

from tcomp.core.dtypes import DType, Shape
from tcomp.dialects.ops.base import Precision, TensorOp, shape_of
from tcomp.dialects.ttir.elementwise import TypecastOp
from tcomp.ir.definition import op_definition
from tcomp.ir.types import spec_of


@op_definition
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
