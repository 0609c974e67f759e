"""ATen's norms and softmax."""

from collections.abc import Sequence
from typing import Any

from tcomp.core.dtypes import DType
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.torch.rule import Call, Results, Rules
from tcomp.frontend.torch.values import reshape, widened

rules = Rules()


@rules.add("_softmax")
def softmax(call: Call, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return reshape(reshape(call.operand(x), x.shape or [1]).softmax(dim), call.shape)


@rules.add("_log_softmax")
def log_softmax(call: Call, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    x = reshape(widened(x), x.shape or [1])
    shifted = x - x.max(dim, keepdims=True)
    return reshape(shifted - shifted.exp().sum(dim, keepdims=True).log(), call.shape)


@rules.add("layer_norm")
def layer_norm(
    call: Call,
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    if call.takes_as_f32(eps):
        return x.layer_norm(weight, bias, epsilon=eps, axes=len(shape))
    return _affine(_standardized(x, range(-len(shape), 0), eps), weight, bias, shape)


@rules.add("native_layer_norm")
def native_layer_norm(
    call: Call, x: Tensor, shape: Sequence[int], weight: Any, bias: Any, eps: float
) -> Results:
    normalized = layer_norm(call, x, shape, weight, bias, eps)
    return [normalized, *_statistics(call, x, range(-len(shape), 0), eps)]


def _statistics(call: Call, x: Tensor, axes: Sequence[int], eps: float) -> list[Tensor]:
    """The mean and the reciprocal deviation, which a "native" norm gives besides."""
    if not (call.is_used(1) or call.is_used(2)):
        return []
    mean, variance = _moments(widened(x), axes)
    return [reshape(value, call.results[1].shape) for value in (mean, (variance + eps).rsqrt())]


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    centred = x - (mean := x.mean(axes, keepdims=True))
    return mean, (centred * centred).mean(axes, keepdims=True)


def _standardized(x: Tensor, axes: Sequence[int], eps: float) -> Tensor:
    mean, variance = _moments(x, axes)
    return (x - mean) * (variance + eps).rsqrt()


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Sequence[int]) -> Tensor:
    x = x if weight is None else x * reshape(weight, shape)
    return x if bias is None else x + reshape(bias, shape)


def _channels(x: Tensor) -> list[int]:
    """The shape in which a vector lies along axis 1."""
    return [x.shape[1], *[1] * (x.ndim - 2)]


@rules.add("rms_norm")
def rms_norm(
    call: Call,
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    if eps is None:
        eps = (DType.F64 if call.dtype is DType.F64 else DType.F32).epsilon
    if call.takes_as_f32(eps):
        return x.rms_norm(weight, epsilon=eps, axes=len(shape))
    mean_square = (x * x).mean(range(-len(shape), 0), keepdims=True)
    return _affine(x * (mean_square + eps).rsqrt(), weight, None, shape)


@rules.add("_native_batch_norm_legit_no_training")
def batch_norm(
    call: Call,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    eps: float,
) -> Results:
    weight = call.graph.ones(mean.shape, mean.dtype) if weight is None else weight
    bias = call.graph.zeros(mean.shape, mean.dtype) if bias is None else bias
    if not call.takes_as_f32(eps):
        variance, eps = variance + eps, 0
    return [x.batch_norm_inference(weight, bias, mean, variance, axis=1, epsilon=eps)]


@rules.add("_native_batch_norm_legit.no_stats")
def batch_norm_by_batch(
    call: Call, x: Tensor, weight: Any, bias: Any, training: bool, momentum: float, eps: float
) -> Results:
    """With no running statistics. Instance norm comes here too."""
    axes = [0, *range(2, x.ndim)]
    normalized = _affine(_standardized(widened(x), axes, eps), weight, bias, _channels(x))
    return [normalized, *_statistics(call, x, axes, eps)]


@rules.add("native_group_norm")
def group_norm(
    call: Call, x: Tensor, weight: Any, bias: Any, n: int, c: int, hw: int, groups: int, eps: float
) -> Results:
    if call.takes_as_f32(eps):
        normalized = x.group_norm(groups, weight, bias, axis=1, epsilon=eps)
    else:
        standard = _standardized(x.reshape(n, groups, -1), [2], eps).reshape(x.shape)
        normalized = _affine(standard, weight, bias, _channels(x))
    return [normalized, *_statistics(call, x.reshape(n, groups, -1), [2], eps)]
