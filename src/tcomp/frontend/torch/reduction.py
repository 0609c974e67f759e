"""ATen's reductions, scans and sorts."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tcomp.core.dtypes import DType
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.torch.rule import Call, Results, Rule, Rules
from tcomp.frontend.torch.values import cast, reshape, type_of, widened

rules = Rules()

Dims: TypeAlias = int | Sequence[int] | None


def _axes(x: Tensor, dims: Dims) -> list[int]:
    """An empty list means all of them, and a scalar's dimension 0 means none."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    return [dim % x.ndim for dim in listed if x.ndim]


def _reducing(method: Callable[..., Tensor]) -> Rule:
    def rule(call: Call, x: Tensor, dims: Dims = None, keepdim: bool = False, **_: Any) -> Tensor:
        x = call.operand(x)
        return method(x, _axes(x, dims), keepdim) if x.ndim else x

    return rule


rules.add("sum sum.dim_IntList")(_reducing(Tensor.sum))
rules.add("mean mean.dim")(_reducing(Tensor.mean))
rules.add("prod prod.dim_int")(_reducing(Tensor.prod))
rules.add("amax max")(_reducing(Tensor.max))
rules.add("amin min")(_reducing(Tensor.min))


def _reducing_masks(method: Callable[..., Tensor]) -> Rule:
    """To these ops, an empty list means no axes."""

    def rule(call: Call, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        x = cast(x, DType.BOOL)
        return x if dims == [] or not x.ndim else method(x, _axes(x, dims), keepdim)

    return rule


rules.add("any any.dim any.dims")(_reducing_masks(Tensor.reduce_or))
rules.add("all all.dim all.dims")(_reducing_masks(Tensor.reduce_and))


def _reversed_order(x: Tensor) -> Tensor:
    """Negating an integer would overflow at one end, and -1 - x never does."""
    if type_of(x).is_float:
        return -x
    return ~x if type_of(x) is DType.BOOL else x._graph.constant(-1, x.dtype) - x


@rules.add("argmax")
def argmax(call: Call, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    x = reshape(x, x.shape or [1])
    return reshape(x.argmax(dim, keepdim), call.shape)


@rules.add("argmin")
def argmin(call: Call, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return argmax(call, _reversed_order(x), dim, keepdim)


@rules.add("max.dim")
def max_and_index(call: Call, x: Tensor, dim: int, keepdim: bool = False) -> Results:
    return [x.max(_axes(x, dim), keepdim), argmax(call, x, dim, keepdim)]


@rules.add("min.dim")
def min_and_index(call: Call, x: Tensor, dim: int, keepdim: bool = False) -> Results:
    return [x.min(_axes(x, dim), keepdim), argmin(call, x, dim, keepdim)]


def _dispersion(measure: Callable[[Tensor, list[int], float], Tensor]) -> Rule:
    """`measure` takes the centred values, the axes, and the degrees of freedom."""

    def rule(
        call: Call, x: Tensor, dims: Dims = None, *, correction: Any = None, keepdim: bool = False
    ) -> Results:
        axes = _axes(x, dims)
        centred = widened(x) - (mean := widened(x).mean(axes, keepdims=True))
        count = math.prod(x.shape[axis] for axis in axes)
        freedom = max(count - (1 if correction is None else correction), 0)
        return [reshape(each, call.shape) for each in (measure(centred, axes, freedom), mean)]

    return rule


def _variance(centred: Tensor, axes: list[int], freedom: float) -> Tensor:
    return (centred * centred).sum(axes, keepdims=True) / freedom


def _deviation(centred: Tensor, axes: list[int], freedom: float) -> Tensor:
    """In units of the largest deviation, since the variance may overflow when this does not."""
    unit = 1 if 0 in centred.shape else centred.abs().max(axes, keepdims=True).maximum(2**-126)
    return _variance(centred / unit, axes, freedom).sqrt() * unit


rules.add("var.correction var_mean.correction")(_dispersion(_variance))
rules.add("std.correction std_mean.correction")(_dispersion(_deviation))


@rules.add("linalg_vector_norm")
def vector_norm(
    call: Call, x: Tensor, order: float = 2, dims: Dims = None, keepdim: bool = False, **_: Any
) -> Tensor:
    return _norm(widened(call.operand(x)), order, _axes(x, dims), keepdim)


@rules.add("_cdist_forward")
def distances(call: Call, a: Tensor, b: Tensor, order: float, method: int | None) -> Tensor:
    return _norm(widened(a).unsqueeze(-2) - widened(b).unsqueeze(-3), order, [-1], False)


def _norm(x: Tensor, order: float, axes: list[int], keepdim: bool) -> Tensor:
    if order == 0:
        return cast(x != 0, type_of(x)).sum(axes, keepdim)
    if order == 1 or all(x.shape[axis] == 1 for axis in axes):
        return x.abs().sum(axes, keepdim)
    if order == 2:
        return (x * x).sum(axes, keepdim).sqrt()
    if math.isinf(order):
        return x.abs().max(axes, keepdim) if order > 0 else x.abs().min(axes, keepdim)
    return (x.abs() ** order).sum(axes, keepdim) ** (1 / order)


@rules.add("cumsum")
def cumsum(call: Call, x: Tensor, dim: int, **_: Any) -> Tensor:
    return call.operand(x).cumsum(dim) if x.ndim else x


@rules.add("cumprod")
def cumprod(call: Call, x: Tensor, dim: int, **_: Any) -> Tensor:
    return call.operand(x).cumprod(dim) if x.ndim else x


@rules.add("sort sort.stable")
def sort(call: Call, x: Tensor, dim: int = -1, descending: bool = False, **_: Any) -> Results:
    results = reshape(x, x.shape or [1]).sort(dim, descending)
    return [reshape(result, call.shape) for result in results]


@rules.add("topk")
def topk(
    call: Call, x: Tensor, k: int, dim: int = -1, largest: bool = True, is_sorted: bool = True
) -> Results:
    results = reshape(x, x.shape or [1]).topk(k, dim, largest)
    return [reshape(result, call.shape) for result in results]
