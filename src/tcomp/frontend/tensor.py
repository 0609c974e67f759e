"""A value in a `Graph`, with a method for each op. Names and defaults follow TTIR, then PyTorch."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.ir import Operation, SSAValue

from tcomp.dialects import ttir
from tcomp.dialects.signatures.elementwise import Binary, Unary
from tcomp.dialects.signatures.reduction import Reduction
from tcomp.dialects.ttir.window import Sizes
from tcomp.dtypes import DType, Shape, TensorSpec, format_shape, promote
from tcomp.errors import Error
from tcomp.frontend.indexing import index_ranges
from tcomp.ir.attributes import boolean
from tcomp.ir.types import spec_of

if TYPE_CHECKING:
    from tcomp.frontend.graph import Graph

Operand: TypeAlias = "Tensor | ArrayLike"
Axes: TypeAlias = int | Sequence[int] | None


def _unary(op: type[Unary]) -> Callable[[Tensor], Tensor]:
    def method(self: Tensor) -> Tensor:
        return self._apply(op)

    return method


def _binary(op: type[Binary], *, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        operands = (other, self) if reflected else (self, other)
        return self._graph._add(lambda: op(*self._graph._values(*operands)))

    return method


def _logical(op: type[Binary]) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        return self._graph._add(lambda: op(*_masks(self._graph._values(self, other))))

    return method


def _masks(values: list[SSAValue]) -> list[SSAValue]:
    for spec in map(spec_of, values):
        if spec.dtype is not DType.BOOL:
            raise Error(
                f"the operators & | ^ ~ take i1 tensors, got {spec}; use the logical_ methods"
            )
    return values


def _reduction(op: type[Reduction]) -> Callable[..., Tensor]:
    def method(self: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return self._apply(op, None if axis is None else _sizes([axis]), keepdims)

    return method


def _sizes(arguments: Sequence[Any]) -> list[int]:
    """Integers given either one by one or as a single sequence."""
    sizes = arguments[0] if len(arguments) == 1 and np.iterable(arguments[0]) else arguments
    return list(map(operator.index, sizes))


def _image_axes(layout: str) -> Shape:
    if layout not in ("NHWC", "NCHW"):
        raise Error(f"layout must be 'NHWC' or 'NCHW', got {layout!r}")
    return tuple(map(layout.index, "NHWC"))


class Tensor:
    """Operands may be tensors, numpy arrays or Python numbers; types that differ are promoted."""

    __array_ufunc__ = None  # So that `array + tensor` comes to us, not to numpy.

    def __init__(self, graph: Graph, value: SSAValue) -> None:
        self._graph = graph
        self._value = value

    @property
    def _spec(self) -> TensorSpec:
        return spec_of(self._value)

    @property
    def shape(self) -> Shape:
        return self._spec.shape

    @property
    def ndim(self) -> int:
        return self._spec.rank

    @property
    def dtype(self) -> str:
        return self._spec.dtype.value

    def __repr__(self) -> str:
        return f"Tensor<{self._spec}>"

    def __bool__(self) -> bool:
        raise Error("a tensor has no value until the program runs; choose with Graph.where")

    def _apply(self, op: Callable[..., Operation], *attributes: Any) -> Tensor:
        return self._graph._add(lambda: op(self._value, *attributes))

    def _apply_with(
        self, op: Callable[..., Operation], operands: Sequence[Operand | None], *attributes: Any
    ) -> Tensor:
        def value(operand: Operand | None) -> SSAValue | None:
            return None if operand is None else self._graph._values(self, operand)[1]

        return self._graph._add(lambda: op(self._value, *map(value, operands), *attributes))

    # Elementwise

    abs = _unary(ttir.AbsOp)
    neg = _unary(ttir.NegOp)
    sign = _unary(ttir.SignOp)
    floor = _unary(ttir.FloorOp)
    ceil = _unary(ttir.CeilOp)
    relu = _unary(ttir.ReluOp)
    exp = _unary(ttir.ExpOp)
    expm1 = _unary(ttir.Expm1Op)
    log = _unary(ttir.LogOp)
    log1p = _unary(ttir.Log1pOp)
    sqrt = _unary(ttir.SqrtOp)
    rsqrt = _unary(ttir.RsqrtOp)
    reciprocal = _unary(ttir.ReciprocalOp)
    sin = _unary(ttir.SinOp)
    cos = _unary(ttir.CosOp)
    tan = _unary(ttir.TanOp)
    tanh = _unary(ttir.TanhOp)
    erf = _unary(ttir.ErfOp)
    sigmoid = _unary(ttir.SigmoidOp)
    silu = _unary(ttir.SiluOp)
    gelu = _unary(ttir.GeluOp)
    logical_not = _unary(ttir.LogicalNotOp)
    isfinite = _unary(ttir.IsFiniteOp)

    add = _binary(ttir.AddOp)
    subtract = _binary(ttir.SubtractOp)
    multiply = _binary(ttir.MultiplyOp)
    div = _binary(ttir.DivOp)
    pow = _binary(ttir.PowOp)
    maximum = _binary(ttir.MaximumOp)
    minimum = _binary(ttir.MinimumOp)
    eq = _binary(ttir.EqualOp)
    ne = _binary(ttir.NotEqualOp)
    lt = _binary(ttir.LessThanOp)
    le = _binary(ttir.LessEqualOp)
    gt = _binary(ttir.GreaterThanOp)
    ge = _binary(ttir.GreaterEqualOp)
    logical_and = _binary(ttir.LogicalAndOp)
    logical_or = _binary(ttir.LogicalOrOp)
    logical_xor = _binary(ttir.LogicalXorOp)

    __abs__, __neg__ = abs, neg
    __add__, __radd__ = add, _binary(ttir.AddOp, reflected=True)
    __sub__, __rsub__ = subtract, _binary(ttir.SubtractOp, reflected=True)
    __mul__, __rmul__ = multiply, _binary(ttir.MultiplyOp, reflected=True)
    __pow__, __rpow__ = pow, _binary(ttir.PowOp, reflected=True)
    __lt__, __le__, __gt__, __ge__ = lt, le, gt, ge
    __eq__, __ne__ = eq, ne  # type: ignore[assignment]
    __hash__ = object.__hash__
    __and__ = __rand__ = _logical(ttir.LogicalAndOp)
    __or__ = __ror__ = _logical(ttir.LogicalOrOp)
    __xor__ = __rxor__ = _logical(ttir.LogicalXorOp)

    def __invert__(self) -> Tensor:
        return self._graph._add(lambda: ttir.LogicalNotOp(*_masks([self._value])))

    def __truediv__(self, other: Operand) -> Tensor:
        """True division, as in Python; `div` truncates integers."""
        return self._as_float().div(other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return _binary(ttir.DivOp, reflected=True)(self._as_float(), other)

    def _as_float(self) -> Tensor:
        dtype = self._spec.dtype
        return self if dtype.is_float else self.typecast(promote(dtype, DType.F32))

    def typecast(self, dtype: DTypeLike) -> Tensor:
        return self._graph._add(lambda: ttir.TypecastOp(self._value, DType.of(dtype)))

    astype = typecast

    def where(self, if_true: Operand, if_false: Operand) -> Tensor:
        """With this tensor as the condition."""
        return self._graph.where(self, if_true, if_false)

    # Reductions and normalizations

    sum = _reduction(ttir.SumOp)
    mean = _reduction(ttir.MeanOp)
    max = _reduction(ttir.MaxOp)
    min = _reduction(ttir.MinOp)
    argmax = _reduction(ttir.ArgMaxOp)
    reduce_or = _reduction(ttir.ReduceOrOp)
    reduce_and = _reduction(ttir.ReduceAndOp)

    def softmax(self, axis: int = -1) -> Tensor:
        return self._apply(ttir.SoftmaxOp, axis)

    def layer_norm(
        self,
        weight: Operand | None = None,
        bias: Operand | None = None,
        *,
        epsilon: float = 1e-5,
        axes: int = 1,
    ) -> Tensor:
        """Over the last `axes` axes."""
        return self._apply_with(ttir.LayerNormOp, [weight, bias], self.shape[-axes:], epsilon)

    def rms_norm(
        self,
        weight: Operand | None = None,
        bias: Operand | None = None,
        *,
        epsilon: float = 1e-5,
        axes: int = 1,
    ) -> Tensor:
        """Over the last `axes` axes."""
        return self._apply_with(ttir.RMSNormOp, [weight, bias], self.shape[-axes:], epsilon)

    def batch_norm_inference(
        self,
        scale: Operand,
        offset: Operand,
        mean: Operand,
        variance: Operand,
        *,
        axis: int,
        epsilon: float = 1e-5,
    ) -> Tensor:
        """`axis` is that of the channels."""
        statistics = [scale, offset, mean, variance]
        return self._apply_with(
            ttir.BatchNormInferenceOp, statistics, epsilon, axis + self.ndim * (axis < 0)
        )

    # Products

    def matmul(
        self, other: Operand, *, transpose_a: bool = False, transpose_b: bool = False
    ) -> Tensor:
        return self._apply_with(ttir.MatmulOp, [other], transpose_a, transpose_b)

    __matmul__ = matmul

    def __rmatmul__(self, other: ArrayLike) -> Tensor:
        return self._graph.constant(other) @ self

    def linear(
        self,
        weight: Operand,
        bias: Operand | None = None,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
    ) -> Tensor:
        """`self @ weight + bias`. PyTorch stores its weights so as to need `transpose_b`."""
        return self._apply_with(ttir.LinearOp, [weight, bias], transpose_a, transpose_b)

    def dot_general(
        self,
        other: Operand,
        contract: tuple[Sequence[int], Sequence[int]],
        batch: tuple[Sequence[int], Sequence[int]] = ((), ()),
    ) -> Tensor:
        return self._apply_with(ttir.DotGeneralOp, [other], contract, batch)

    # Images. Padding is one number, (height, width) or (top, left, bottom, right).

    def conv2d(
        self,
        weight: Operand,
        bias: Operand | None = None,
        *,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str = "NHWC",
    ) -> Tensor:
        """The weight is Out x In/groups x Height x Width in either layout."""
        axes = _image_axes(layout)
        if bias is not None:
            bias = bias if isinstance(bias, Tensor) else self._graph.constant(bias)
            bias = bias.reshape([-1 if axis == axes[3] else 1 for axis in range(4)])
        return self._apply_with(
            ttir.Conv2dOp, [weight, bias], stride, padding, dilation, groups, axes
        )

    def max_pool2d(
        self,
        kernel: Sizes,
        *,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        layout: str = "NHWC",
    ) -> Tensor:
        stride = kernel if stride is None else stride
        return self._pool(
            layout, lambda x: ttir.MaxPool2dOp(x, kernel, stride, padding, dilation, ceil_mode)
        )

    def avg_pool2d(
        self,
        kernel: Sizes,
        *,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        layout: str = "NHWC",
    ) -> Tensor:
        stride, counted = kernel if stride is None else stride, boolean(count_include_pad)
        return self._pool(
            layout,
            lambda x: ttir.AvgPool2dOp(
                x, kernel, stride, padding, 1, ceil_mode, count_include_pad=counted
            ),
        )

    def _pool(self, layout: str, op: Callable[[SSAValue], Operation]) -> Tensor:
        if _image_axes(layout) == ttir.CHANNELS_LAST:
            return self._apply(op)
        return self.permute(0, 2, 3, 1)._apply(op).permute(0, 3, 1, 2)

    # Movement

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        return self._apply(ttir.ReshapeOp, _sizes(shape))

    def squeeze(self, axis: int) -> Tensor:
        return self._apply(ttir.SqueezeOp, axis)

    def unsqueeze(self, axis: int) -> Tensor:
        return self._apply(ttir.UnsqueezeOp, axis)

    def permute(self, *axes: int | Sequence[int]) -> Tensor:
        return self._apply(ttir.PermuteOp, [axis + self.ndim * (axis < 0) for axis in _sizes(axes)])

    def transpose(self, axis0: int = -2, axis1: int = -1) -> Tensor:
        return self._apply(ttir.TransposeOp, axis0, axis1)

    @property
    def T(self) -> Tensor:
        return self.permute(range(self.ndim)[::-1])

    def broadcast_to(self, *shape: int | Sequence[int]) -> Tensor:
        target = tuple(_sizes(shape))
        aligned = (1,) * (len(target) - self.ndim) + self.shape

        def broadcast(value: SSAValue) -> Operation:
            pairs = list(zip(aligned, target, strict=False))
            if len(aligned) != len(target) or any(
                size not in (1, wanted) for size, wanted in pairs
            ):
                raise Error(
                    f"{format_shape(self.shape)} does not broadcast to {format_shape(target)}"
                )
            return ttir.BroadcastOp(value, [wanted if size == 1 else 1 for size, wanted in pairs])

        return (self if aligned == self.shape else self.reshape(aligned))._apply(broadcast)

    def repeat(self, *repeats: int | Sequence[int]) -> Tensor:
        """Whole copies along each axis, as `numpy.tile`."""
        return self._apply(ttir.RepeatOp, _sizes(repeats))

    def pad(self, widths: Sequence[tuple[int, int]], value: float = 0.0) -> Tensor:
        """`widths` has a (before, after) for each axis."""
        return self._apply(ttir.PadOp, [width for pair in widths for width in pair], value)

    def __getitem__(self, key: Any) -> Tensor:
        """numpy's basic indexing: integers, slices with positive steps, `...` and None."""

        def sliced(value: SSAValue) -> Operation:
            ranges = index_ranges(key, self.shape)[0]
            return ttir.SliceStaticOp(
                value, [r.start for r in ranges], [r.stop for r in ranges], [r.step for r in ranges]
            )

        result, shape = self._apply(sliced), index_ranges(key, self.shape)[1]
        return result if shape == result.shape else result.reshape(shape)

    __iter__ = None

    def embedding(self, weight: Operand) -> Tensor:
        """The rows of `weight`, with this tensor as the indices."""
        return self._apply_with(ttir.EmbeddingOp, [weight])

    def update_cache(self, update: Operand, index: Operand, *, batch_offset: int = 0) -> Tensor:
        """A new cache, with `update[0, head, user]` at `[batch_offset + user, head, index]`."""
        index = (
            index
            if isinstance(index, Tensor)
            else self._graph.constant(np.reshape(index, -1), "i32")
        )
        return self._apply_with(ttir.UpdateCacheOp, [update, index], batch_offset)
