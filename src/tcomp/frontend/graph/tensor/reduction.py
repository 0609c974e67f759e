"""The methods of `Tensor` that reduce, sort and normalize."""

from typing import Self

from tcomp.core.dtypes import DType, Shape
from tcomp.core.errors import Error
from tcomp.dialects import ttir
from tcomp.dialects.ops.reduction import Reduction
from tcomp.frontend.graph.builder import Axes, Operand, integers
from tcomp.frontend.graph.tensor.movement import Movements


class Reductions(Movements):
    def _reduce(self, op: type[Reduction], axis: Axes, keepdims: bool) -> Self:
        return self._apply(op, None if axis is None else integers([axis]), keepdims)

    def prod(self, axis: Axes = None, keepdims: bool = False) -> Self:
        return self._reduce(ttir.ProdOp, axis, keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Self:
        return self._reduce(ttir.MeanOp, axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Self:
        return self._reduce(ttir.MaxOp, axis, keepdims)

    def min(self, axis: Axes = None, keepdims: bool = False) -> Self:
        return self._reduce(ttir.MinOp, axis, keepdims)

    def argmax(self, axis: Axes = None, keepdims: bool = False) -> Self:
        return self._reduce(ttir.ArgMaxOp, axis, keepdims)

    def reduce_or(self, axis: Axes = None, keepdims: bool = False) -> Self:
        return self._reduce(ttir.ReduceOrOp, axis, keepdims)

    def reduce_and(self, axis: Axes = None, keepdims: bool = False) -> Self:
        return self._reduce(ttir.ReduceAndOp, axis, keepdims)

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Self:
        """Integers keep their type, and wrap. A mask is counted in i32."""
        return self._countable()._reduce(ttir.SumOp, axis, keepdims)

    def cumsum(self, axis: int) -> Self:
        return self._countable()._apply(ttir.CumSumOp, axis)

    def _countable(self) -> Self:
        return self._apply(ttir.TypecastOp, DType.I32) if self._spec.dtype is DType.BOOL else self

    def cumprod(self, axis: int) -> Self:
        return self._apply(ttir.CumProdOp, axis)

    def sort(self, axis: int = -1, descending: bool = False) -> tuple[Self, ...]:
        """The values and their indices. Equal values keep their order, and NaN is the largest."""
        return self._apply_multi_result(ttir.SortOp, [], axis, descending)

    def topk(self, k: int, axis: int = -1, largest: bool = True) -> tuple[Self, ...]:
        """The values and their indices, in the order of `sort`."""
        return self._apply_multi_result(ttir.TopKOp, [], k, axis, largest)

    def softmax(self, axis: int = -1) -> Self:
        return self._apply(ttir.SoftmaxOp, axis)

    def layer_norm(
        self,
        weight: Operand | None = None,
        bias: Operand | None = None,
        *,
        epsilon: float = 1e-5,
        axes: int = 1,
    ) -> Self:
        """Over the last `axes` axes."""
        return self._apply_with(ttir.LayerNormOp, [weight, bias], self._last(axes), epsilon)

    def rms_norm(
        self,
        weight: Operand | None = None,
        bias: Operand | None = None,
        *,
        epsilon: float = 1e-5,
        axes: int = 1,
    ) -> Self:
        """Over the last `axes` axes."""
        return self._apply_with(ttir.RMSNormOp, [weight, bias], self._last(axes), epsilon)

    def _last(self, axes: int) -> Shape:
        if not 1 <= axes <= self.ndim:
            raise Error(f"axes is a count from 1 to {self.ndim} for {self._spec}, got {axes}")
        return self.shape[-axes:]

    def group_norm(
        self,
        groups: int,
        weight: Operand | None = None,
        bias: Operand | None = None,
        *,
        axis: int,
        epsilon: float = 1e-5,
    ) -> Self:
        """`axis` is that of the channels. Axis 0 is the batch."""
        if not -self.ndim <= axis < self.ndim:
            raise Error(f"axis {axis} is out of range for {self._spec}")
        if self.ndim in (2, 3):
            padded = self.unsqueeze(-1)
            return padded.group_norm(
                groups, weight, bias, axis=self._axis(axis), epsilon=epsilon
            ).squeeze(-1)
        return self._apply_with(ttir.GroupNormOp, [weight, bias], groups, epsilon, self._axis(axis))

    def batch_norm_inference(
        self,
        scale: Operand,
        offset: Operand,
        mean: Operand,
        variance: Operand,
        *,
        axis: int,
        epsilon: float = 1e-5,
    ) -> Self:
        """`axis` is that of the channels."""
        statistics = [scale, offset, mean, variance]
        return self._apply_with(ttir.BatchNormInferenceOp, statistics, epsilon, self._axis(axis))
