"""bfp: the one op that stands for a block-float weight until it has a layout to be packed in."""

from typing import ClassVar

from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import operand_def, prop_def

from tcomp.core.blockfloat import FORMATS
from tcomp.core.dtypes import DType, Shape
from tcomp.dialects.ops.base import Precision, TensorOp, shape_of


class RoundOp(TensorOp):
    """The values that survive being stored as `format`. `weight` names them in reports."""

    name = "bfp.round"
    PRECISION: ClassVar = Precision.EXACT

    input = operand_def(TensorType)
    format = prop_def(StringAttr)
    weight = prop_def(StringAttr)

    def __init__(self, input: SSAValue, format: str, weight: str) -> None:
        super().__init__(input, format=StringAttr(format), weight=StringAttr(weight))

    def infer_shape(self) -> Shape:
        if self.format.data not in FORMATS or self.operand_dtype() not in (DType.F32, DType.BF16):
            got = f"{self.operand_dtype()} to {self.format.data}"
            raise self.error(f"rounds f32 or bf16 to {' or '.join(FORMATS)}, not {got}")
        return shape_of(self.input)


BFP = Dialect("bfp", [RoundOp])
