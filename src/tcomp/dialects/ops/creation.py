"""Ops that make a tensor from nothing."""

from typing import ClassVar

from xdsl.ir import Attribute
from xdsl.irdl import prop_def

from tcomp.core.dtypes import Array, DType, Shape, convert
from tcomp.dialects.ops.base import Precision, TensorOp
from tcomp.ir.attributes import Number, f32, i32, plain
from tcomp.ir.dense import DenseAttr


class Creation(TensorOp):
    PRECISION: ClassVar = Precision.EXACT

    def infer_dtype(self) -> DType:
        return self.spec.dtype

    def compute_dtype(self) -> DType:
        return self.spec.dtype


class Constant(Creation):
    value = prop_def(DenseAttr)

    def infer_shape(self) -> Shape:
        return self.value.data.spec.shape

    def verify_(self) -> None:
        if (held := self.value.data.spec) != self.spec:
            raise self.error(f"the value is {held}, but the result is declared {self.spec}")


class Full(Creation):
    """`fill_value` everywhere, converted to the result's type."""

    fill_value = prop_def(Number)

    def infer_shape(self) -> Shape:
        shape: Shape = plain(self.properties["shape"])
        return shape

    def element(self) -> Array:
        return convert(plain(self.fill_value), self.spec.dtype)


def fill_attribute(element: Array) -> Attribute | None:
    """`element` as a `fill_value`, which is an f32 or an i32; None if it is neither."""
    if DType.of(element.dtype).is_float:
        single = convert(element, DType.F32)
        return f32(float(single)) if single == element or element != element else None
    return i32(int(element)) if -(2**31) <= int(element) < 2**31 else None
