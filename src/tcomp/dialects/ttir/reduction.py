"""TTIR's reductions and normalizations."""

from collections.abc import Sequence

from xdsl.dialects.builtin import FloatAttr, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, prop_def

from tcomp.core.dtypes import Shape
from tcomp.dialects.ops.reduction import (
    ArgMax,
    BatchNorm,
    ExtremeReduction,
    GroupNorm,
    LogicalReduction,
    Mean,
    Reduction,
    Scan,
    Softmax,
    TrailingNorm,
)
from tcomp.ir.attributes import IntList, f32, i32, i64, i64_array, plain
from tcomp.ir.definition import op_definition
from tcomp.ir.types import spec_of


@op_definition
class SumOp(Reduction):
    name = "ttir.sum"


@op_definition
class ProdOp(Reduction):
    name = "ttir.prod"


@op_definition
class MeanOp(Mean):
    name = "ttir.mean"


@op_definition
class MaxOp(ExtremeReduction):
    name = "ttir.max"


@op_definition
class MinOp(ExtremeReduction):
    name = "ttir.min"


@op_definition
class ReduceOrOp(LogicalReduction):
    name = "ttir.reduce_or"


@op_definition
class ReduceAndOp(LogicalReduction):
    name = "ttir.reduce_and"


@op_definition
class ArgMaxOp(ArgMax, Reduction):
    name = "ttir.argmax"


@op_definition
class CumSumOp(Scan):
    name = "ttir.cumsum"


@op_definition
class CumProdOp(Scan):
    name = "ttir.cumprod"


@op_definition
class SoftmaxOp(Softmax):
    name = "ttir.softmax"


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


@op_definition
class LayerNormOp(ShapedNorm):
    name = "ttir.layer_norm"


@op_definition
class RMSNormOp(ShapedNorm):
    name = "ttir.rms_norm"


@op_definition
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


@op_definition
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
