"""Ops that combine the elements along some axes, and those that normalize by such a combination."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import (
    BoolAttr,
    FloatAttr,
    IntegerAttr,
    TensorType,
)
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
)

from tcomp.core.dtypes import DType, Shape, format_shape
from tcomp.dialects.ops.base import Precision, TensorOp, shape_of
from tcomp.ir.attributes import (
    IntList,
    boolean,
    i32_list,
    i64,
    plain,
    si32,
)
from tcomp.ir.types import spec_of


class Reducing(TensorOp):
    input = operand_def(TensorType)
    keep_dim = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))

    @abstractmethod
    def dimensions(self) -> Sequence[int] | None:
        """As written. None means all of them, and an empty list none."""

    def axes(self) -> tuple[int, ...]:
        rank, written = spec_of(self.input).rank, self.dimensions()
        if written is None:
            return tuple(range(rank))
        axes = sorted({self.axis(dimension, rank) for dimension in written})
        if len(axes) != len(written):
            raise self.error(f"dimensions {list(written)} name an axis twice")
        return tuple(axes)

    def count(self) -> int:
        """How many elements go into each one of the result."""
        return math.prod(shape_of(self.input)[axis] for axis in self.axes())

    def infer_shape(self) -> Shape:
        axes, sizes = self.axes(), enumerate(shape_of(self.input))
        if plain(self.keep_dim):
            return tuple(1 if axis in axes else size for axis, size in sizes)
        return tuple(size for axis, size in sizes if axis not in axes)


class Reduction(Reducing):
    ADDS_TERMS: ClassVar = True

    dim_arg = opt_prop_def(IntList)

    def __init__(self, input: SSAValue, dims: Sequence[int] | None, keep_dim: bool) -> None:
        dim_arg = None if dims is None else i32_list(dims)
        super().__init__(input, dim_arg=dim_arg, keep_dim=boolean(keep_dim))

    def dimensions(self) -> Sequence[int] | None:
        dimensions: Sequence[int] | None = plain(self.dim_arg)
        return dimensions


class Mean(Reduction):
    FLOAT_ONLY: ClassVar = True


class ExtremeReduction(Reduction):
    """NaN wins. Over no elements, the result is the end of the type's range that always loses."""

    PRECISION: ClassVar = Precision.COPIES


class LogicalReduction(Reduction):
    PRECISION: ClassVar = Precision.EXACT

    def infer_dtype(self) -> DType:
        return DType.BOOL

    def compute_dtype(self) -> DType:
        return DType.BOOL


class ArgMax(Reducing):
    """Where the first largest element is, counted in row-major order over the reduced axes."""

    PRECISION: ClassVar = Precision.EXACT

    def infer_shape(self) -> Shape:
        if self.count() == 0:
            raise self.error(f"{spec_of(self.input)} has no element to choose")
        return super().infer_shape()

    def infer_dtype(self) -> DType:
        return DType.I32

    def verify_(self) -> None:
        super().verify_()
        self.require_countable(self.result, self.count())

    def compute_dtype(self) -> DType:
        return self.operand_dtype()


class Scan(TensorOp):
    """Each element combined with all before it along `dim`."""

    input = operand_def(TensorType)
    dim = prop_def(IntegerAttr)

    def __init__(self, input: SSAValue, dim: int) -> None:
        super().__init__(input, dim=i64(dim))

    def infer_shape(self) -> Shape:
        self.axis(plain(self.dim), spec_of(self.input).rank)
        return shape_of(self.input)


class Normalization(TensorOp):
    FLOAT_ONLY: ClassVar = True


class Softmax(Normalization):
    """Always computed stably: `numericStable` only chooses the device's method."""

    input = operand_def(TensorType)
    dimension = prop_def(IntegerAttr)
    numeric_stable = opt_prop_def(BoolAttr, prop_name="numericStable")

    def __init__(self, input: SSAValue, dimension: int) -> None:
        super().__init__(input, dimension=si32(dimension), numericStable=boolean(True))

    def infer_shape(self) -> Shape:
        self.axis(plain(self.dimension), spec_of(self.input).rank)
        return shape_of(self.input)


class TrailingNorm(Normalization):
    """Normalizes over the last axes, then applies the optional weight and bias."""

    input = operand_def(TensorType)
    weight = opt_operand_def(TensorType)
    bias = opt_operand_def(TensorType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @abstractmethod
    def normalized(self) -> Shape: ...

    def infer_shape(self) -> Shape:
        shape, normalized = shape_of(self.input), self.normalized()
        if not normalized or shape[-len(normalized) :] != normalized:
            raise self.error(
                f"the normalized shape {list(normalized)} must be the last dimensions "
                f"of the input, {format_shape(shape)}"
            )
        for name, operand in (("weight", self.weight), ("bias", self.bias)):
            if operand is not None and shape_of(operand) != normalized:
                raise self.error(
                    f"the {name} must have the normalized shape {format_shape(normalized)}, "
                    f"got {format_shape(shape_of(operand))}"
                )
        return shape


class BatchNorm(Normalization):
    """`(x - mean) / sqrt(variance + epsilon) * scale + offset`, with one of each per channel."""

    epsilon = prop_def(FloatAttr, default_value=FloatAttr(1e-5, 32))

    @abstractmethod
    def channel_axis(self) -> int: ...

    def statistics(self) -> Sequence[SSAValue]:
        """Scale, offset, mean and variance."""
        return self.operands[1:]

    def infer_shape(self) -> Shape:
        image, *statistics = self.operands
        channels = shape_of(image)[self.channel_axis()]
        for spec in map(spec_of, statistics):
            if spec.size != channels or max(spec.shape, default=1) < channels:
                raise self.error(
                    f"{format_shape(shape_of(image))} has {channels} channels, so each statistic "
                    f"needs as many values on one axis, got {format_shape(spec.shape)}"
                )
        return shape_of(image)


class GroupNorm(Normalization):
    """Normalizes each group of channels of each sample, then scales and shifts each channel.

    `input_mask` only helps the device to find the groups, and is never read.
    """

    input = operand_def(TensorType)
    input_mask = opt_operand_def(TensorType)
    weight = opt_operand_def(TensorType)
    bias = opt_operand_def(TensorType)
    num_groups = prop_def(IntegerAttr)
    epsilon = prop_def(FloatAttr, default_value=FloatAttr(1e-12, 32))

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @abstractmethod
    def channel_axis(self) -> int: ...

    def is_data(self, position: int) -> bool:
        return position != 1 or self.input_mask is None

    def infer_shape(self) -> Shape:
        self.require_rank("input", self.input, 4)
        shape, groups = shape_of(self.input), plain(self.num_groups)
        channels = shape[self.channel_axis()]
        if groups < 1 or channels % groups:
            raise self.error(f"num_groups must divide the {channels} channels, got {groups}")
        for name, operand in (("weight", self.weight), ("bias", self.bias)):
            if operand is not None and shape_of(operand) != (channels,):
                raise self.error(
                    f"the {name} must be a vector of {channels}, one for each channel, "
                    f"got {format_shape(shape_of(operand))}"
                )
        return shape
