"""Softmax and the norms."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, FloatAttr, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import AttrSizedOperandSegments, operand_def, opt_operand_def, opt_prop_def, prop_def

from tcomp.core.dtypes import TILE, Shape, format_shape
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.ir.attributes import IntList, boolean, f32, i32, i64, i64_array, plain, si32
from tcomp.ir.types import spec_of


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


class SoftmaxOp(Softmax):
    name = "ttir.softmax"

    class TTNN(Softmax):
        name = "ttnn.softmax"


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


class ShapedNorm(TrailingNorm):
    normalized_shape = prop_def(IntList)
    epsilon = prop_def(FloatAttr, default_value=FloatAttr(1e-5, 32))

    def __init__(
        self,
        input: SSAValue,
        weight: SSAValue | None,
        bias: SSAValue | None,
        normalized_shape: Sequence[int],
        epsilon: float,
    ) -> None:
        super().__init__(
            input, weight, bias, normalized_shape=i64_array(normalized_shape), epsilon=f32(epsilon)
        )

    def normalized(self) -> Shape:
        return tuple(plain(self.normalized_shape))


class LastAxisNorm(TrailingNorm):
    epsilon = prop_def(FloatAttr, default_value=FloatAttr(1e-12, 32))

    def __init__(
        self, input: SSAValue, weight: SSAValue | None, bias: SSAValue | None, epsilon: float
    ) -> None:
        super().__init__(input, weight, bias, epsilon=f32(epsilon))

    def normalized(self) -> Shape:
        return shape_of(self.input)[-1:]


class LayerNormOp(ShapedNorm):
    name = "ttir.layer_norm"

    class TTNN(LastAxisNorm):
        name = "ttnn.layer_norm"


class RMSNormOp(ShapedNorm):
    name = "ttir.rms_norm"

    class TTNN(LastAxisNorm):
        name = "ttnn.rms_norm"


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


class BatchNormInferenceOp(BatchNorm):
    name = "ttir.batch_norm_inference"
    operand = operand_def(TensorType)
    scale = operand_def(TensorType)
    offset = operand_def(TensorType)
    mean = operand_def(TensorType)
    variance = operand_def(TensorType)
    dimension = prop_def(IntegerAttr)

    def __init__(
        self,
        operand: SSAValue,
        scale: SSAValue,
        offset: SSAValue,
        mean: SSAValue,
        variance: SSAValue,
        epsilon: float,
        dimension: int,
    ) -> None:
        super().__init__(
            operand, scale, offset, mean, variance, epsilon=f32(epsilon), dimension=i32(dimension)
        )

    def channel_axis(self) -> int:
        return self.axis(plain(self.dimension), spec_of(self.operand).rank)

    def verify_(self) -> None:
        self.require_rank("input", self.operand, 2, 5)
        if (dimension := plain(self.dimension)) < 0:
            raise self.error(f"the dimension of the channels cannot be negative, got {dimension}")
        super().verify_()


class TTNNBatchNormInferenceOp(BatchNorm):
    """On Batch x Channels x Height x Width. The library's operands are optional; we need all."""

    name = "ttnn.batch_norm_inference"
    input = operand_def(TensorType)
    running_mean = operand_def(TensorType)
    running_var = operand_def(TensorType)
    weight = operand_def(TensorType)
    bias = operand_def(TensorType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        input: SSAValue,
        mean: SSAValue,
        variance: SSAValue,
        weight: SSAValue,
        bias: SSAValue,
        epsilon: float,
    ) -> None:
        super().__init__(input, mean, variance, weight, bias, epsilon=f32(epsilon))

    def statistics(self) -> Sequence[SSAValue]:
        return self.weight, self.bias, self.running_mean, self.running_var

    def channel_axis(self) -> int:
        self.of_rank("input", self.input, 4)
        return 1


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

    def vector_shapes(self, channels: int) -> list[Shape]:
        return [(channels,)]

    def is_data(self, position: int) -> bool:
        return position != 1 or self.input_mask is None

    def infer_shape(self) -> Shape:
        self.require_rank("input", self.input, 4)
        shape, groups = shape_of(self.input), plain(self.num_groups)
        channels = shape[self.channel_axis()]
        if groups < 1 or channels % groups:
            raise self.error(f"num_groups must divide the {channels} channels, got {groups}")
        for name, operand in (("weight", self.weight), ("bias", self.bias)):
            if operand is not None and shape_of(operand) not in self.vector_shapes(channels):
                raise self.error(
                    f"the {name} must be a vector of {channels}, one for each channel, "
                    f"got {format_shape(shape_of(operand))}"
                )
        return shape


class GroupNormOp(GroupNorm):
    name = "ttir.group_norm"
    channel_dim = prop_def(IntegerAttr, default_value=IntegerAttr(3, 64))

    def __init__(
        self,
        input: SSAValue,
        weight: SSAValue | None,
        bias: SSAValue | None,
        groups: int,
        epsilon: float,
        channel_dim: int,
    ) -> None:
        super().__init__(
            input,
            None,
            weight,
            bias,
            num_groups=i64(groups),
            epsilon=f32(epsilon),
            channel_dim=i64(channel_dim),
        )

    def channel_axis(self) -> int:
        axis, rank = int(plain(self.channel_dim)), spec_of(self.input).rank
        if not 1 <= axis < rank:
            raise self.error(
                f"channel_dim must be from 1 to {rank - 1}, after the batch, got {axis}"
            )
        return axis

    class TTNN(GroupNorm):
        """On Batch x 1 x Pixels x Channels."""

        name = "ttnn.group_norm"

        def __init__(self, like: "GroupNormOp", input: SSAValue) -> None:
            super().__init__(
                input,
                None,
                like.weight,
                like.bias,
                num_groups=like.num_groups,
                epsilon=like.epsilon,
            )

        def channel_axis(self) -> int:
            self.of_rank("input", self.input, 4)
            return 3

        def vector_shapes(self, channels: int) -> list[Shape]:
            """The device takes them in rows as wide as a tile."""
            return [(channels,), *[(1, 1, channels // TILE, TILE)] * (channels % TILE == 0)]
