"""Ops that make a tensor from nothing."""

import math
from abc import abstractmethod
from typing import ClassVar

from xdsl.dialects.builtin import FloatAttr, IntegerAttr, IntegerType, Signedness, TensorType
from xdsl.ir import Attribute
from xdsl.irdl import operand_def, opt_operand_def, prop_def

from tcomp.core.dtypes import Array, DType, Shape, TensorSpec, convert
from tcomp.dialects.ops.attributes import DeviceType, ShapeAttr
from tcomp.dialects.ops.base import (
    Precision,
    TensorOp,
    resized,
    shape_of,
    signed,
)
from tcomp.ir.attributes import IntList, Number, f32, i32, i64, plain
from tcomp.ir.dense import DenseAttr, Elements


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


class ConstantOp(Constant):
    name = "ttir.constant"

    def __init__(self, array: Array) -> None:
        elements = Elements(array)
        super().__init__(declared=elements.spec, value=DenseAttr(elements))

    class TTNN(Constant):
        name = "ttnn.constant"
        device = opt_operand_def(DeviceType)

        def __init__(self, value: DenseAttr) -> None:
            super().__init__(None, declared=value.data.spec, value=value)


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


class FullOp(Full):
    name = "ttir.full"
    shape = prop_def(IntList)

    class TTNN(Full):
        name = "ttnn.full"
        device = opt_operand_def(DeviceType)
        shape = prop_def(ShapeAttr)

        def __init__(self, spec: TensorSpec, fill_value: Attribute) -> None:
            super().__init__(
                None, declared=spec, shape=ShapeAttr(spec.shape), fill_value=fill_value
            )


class Uniform(Creation):
    shape = prop_def(IntList)

    def infer_shape(self) -> Shape:
        return tuple(plain(self.shape))


class ZerosOp(Uniform):
    name = "ttir.zeros"


class OnesOp(Uniform):
    name = "ttir.ones"


class EmptyOp(Creation):
    """A tensor whose contents do not matter. Here they are zeros."""

    name = "ttir.empty"
    assembly_format = "`(` `)` attr-dict `:` type($result)"

    def infer_shape(self) -> Shape:
        return self.spec.shape


class Arange(Creation):
    """`start`, `start + step`, ... along one axis, and the same across the others."""

    start = prop_def(IntegerAttr)
    end = prop_def(IntegerAttr)
    step = prop_def(IntegerAttr)

    @abstractmethod
    def along(self) -> int: ...

    def infer_shape(self) -> Shape:
        start, end, step = map(plain, (self.start, self.end, self.step))
        if step == 0:
            raise self.error("the step cannot be 0")
        # tt-mlir leaves out a last value that is less than a step from the end, and numpy keeps it.
        fewest, most = (end - start) // step, -((start - end) // step)
        if most < 1:
            raise self.error(f"{start} to {end} in steps of {step} gives no values")
        size = self.spec.shape[self.along()]
        return resized(self.spec.shape, self.along(), size if size == fewest else most)


class ArangeOp(Arange):
    name = "ttir.arange"
    arange_dimension = prop_def(IntegerAttr)

    def __init__(self, spec: TensorSpec, dimension: int, start: int = 0, step: int = 1) -> None:
        end = start + spec.shape[dimension] * step
        first, last, stride = (signed(n, 64) for n in (start, end, step))
        super().__init__(
            declared=spec, start=first, end=last, step=stride, arange_dimension=i64(dimension)
        )

    def along(self) -> int:
        return self.axis(plain(self.arange_dimension), self.spec.rank)


class Rand(Creation):
    """Uniform from `low` up to `high`. The seed, even 0, decides the values: runs repeat them."""

    low = prop_def(FloatAttr, default_value=FloatAttr(0.0, 32))
    high = prop_def(FloatAttr, default_value=FloatAttr(1.0, 32))
    seed = prop_def(IntegerAttr, default_value=IntegerAttr(0, IntegerType(32, Signedness.UNSIGNED)))

    def infer_shape(self) -> Shape:
        if not -math.inf < (low := plain(self.low)) < (high := plain(self.high)) < math.inf:
            raise self.error(f"low must be less than high, and both finite, got {low} and {high}")
        if plain(self.seed) < 0:
            raise self.error(f"the seed cannot be negative, got {plain(self.seed)}")
        return tuple(plain(self.properties["size"]))


class RandOp(Rand):
    name = "ttir.rand"
    size = prop_def(IntList)


class GetDimensionSizeOp(Creation):
    name = "ttir.get_dimension_size"
    SELECTOR: ClassVar = 0
    operand = operand_def(TensorType)
    dimension = prop_def(IntegerAttr)

    def measured(self) -> int:
        shape = shape_of(self.operand)
        return shape[self.axis(plain(self.dimension), len(shape))]

    def infer_shape(self) -> Shape:
        self.measured()
        return (1,) * self.spec.rank
