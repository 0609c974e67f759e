"""TTNN's reductions and normalizations."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import FloatAttr, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_prop_def,
    prop_def,
)

from tcomp.core.dtypes import Shape
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.reduction import (
    ArgMax,
    BatchNorm,
    ExtremeReduction,
    GroupNorm,
    Mean,
    Reducing,
    Reduction,
    Scan,
    Softmax,
    TrailingNorm,
)
from tcomp.ir.attributes import boolean, f32, plain, si32
from tcomp.ir.definition import op_definition


@op_definition
class SumOp(Reduction):
    name = "ttnn.sum"
    TWIN: ClassVar = ttir.SumOp


@op_definition
class MeanOp(Mean):
    name = "ttnn.mean"
    TWIN: ClassVar = ttir.MeanOp


@op_definition
class MaxOp(ExtremeReduction):
    name = "ttnn.max"
    TWIN: ClassVar = ttir.MaxOp


@op_definition
class MinOp(ExtremeReduction):
    name = "ttnn.min"
    TWIN: ClassVar = ttir.MinOp


@op_definition
class ArgMaxOp(ArgMax):
    name = "ttnn.argmax"
    TWIN: ClassVar = ttir.ArgMaxOp
    dim = opt_prop_def(IntegerAttr)

    def __init__(self, input: SSAValue, dim: int, keep_dim: bool) -> None:
        super().__init__(input, dim=si32(dim), keep_dim=boolean(keep_dim))

    def dimensions(self) -> Sequence[int] | None:
        return None if self.dim is None else [plain(self.dim)]


@op_definition
class ProdOp(Reducing):
    name = "ttnn.prod"
    TWIN: ClassVar = ttir.ProdOp
    dim_arg = opt_prop_def(IntegerAttr)

    def dimensions(self) -> Sequence[int] | None:
        return None if self.dim_arg is None else [plain(self.dim_arg)]


@op_definition
class CumSumOp(Scan):
    name = "ttnn.cumsum"
    TWIN: ClassVar = ttir.CumSumOp


@op_definition
class CumProdOp(Scan):
    name = "ttnn.cumprod"
    TWIN: ClassVar = ttir.CumProdOp


@op_definition
class SoftmaxOp(Softmax):
    name = "ttnn.softmax"
    TWIN: ClassVar = ttir.SoftmaxOp


class LastAxisNorm(TrailingNorm):
    epsilon = prop_def(FloatAttr, default_value=FloatAttr(1e-12, 32))

    def __init__(
        self, input: SSAValue, weight: SSAValue | None, bias: SSAValue | None, epsilon: float
    ) -> None:
        super().__init__(input, weight, bias, epsilon=f32(epsilon))

    def normalized(self) -> Shape:
        return shape_of(self.input)[-1:]


@op_definition
class LayerNormOp(LastAxisNorm):
    name = "ttnn.layer_norm"
    TWIN: ClassVar = ttir.LayerNormOp


@op_definition
class RMSNormOp(LastAxisNorm):
    name = "ttnn.rms_norm"
    TWIN: ClassVar = ttir.RMSNormOp


@op_definition
class BatchNormInferenceOp(BatchNorm):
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


@op_definition
class GroupNormOp(GroupNorm):
    """On Batch x 1 x Pixels x Channels."""

    name = "ttnn.group_norm"
    TWIN: ClassVar = ttir.GroupNormOp

    def __init__(self, like: ttir.GroupNormOp, input: SSAValue) -> None:
        super().__init__(
            input, None, like.weight, like.bias, num_groups=like.num_groups, epsilon=like.epsilon
        )

    def channel_axis(self) -> int:
        self.of_rank("input", self.input, 4)
        return 3
