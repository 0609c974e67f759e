"""ATen's matmuls, and attention."""

import math
from collections.abc import Sequence

import numpy as np

from tcomp.core.dtypes import DType, Shape, unbroadcast
from tcomp.core.errors import Error
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.torch.rule import Call, Rules
from tcomp.frontend.torch.values import Known, cast, expand, reshape, type_of, widened

rules = Rules()


@rules.add("matmul mm bmm mv dot")
def matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return call.operand(a) @ call.operand(b)


@rules.add("linear")
def linear(call: Call, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    bias = None if bias is None else reshape(call.operand(bias), bias.shape or [1])
    return reshape(call.operand(x).linear(call.operand(weight), bias, transpose_b=True), call.shape)


@rules.add("addmm baddbmm")
def addmm(
    call: Call, bias: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    bias, a, b = map(call.operand, (bias, a, b))
    if alpha == beta == 1:
        return a.linear(b, reshape(bias, bias.shape or [1]))
    if alpha == 1 and beta == 0:
        return a @ b
    if call.dtype.is_float:
        bias, a, b = map(widened, (bias, a, b))
    scaled = (a @ b) * call.operand(alpha, type_of(a))
    # With a beta of 0 the bias is not read, so that a NaN in it does no harm.
    return scaled if beta == 0 else scaled + bias * call.operand(beta, type_of(a))


@rules.add("bilinear")
def bilinear(
    call: Call, a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    if call.dtype.is_float:
        a, b, weight = map(widened, (a, b, weight))
    result = (a.dot_general(weight, ([-1], [1])) * b.unsqueeze(-2)).sum(-1)
    return result if bias is None else result + bias


@rules.add("scaled_dot_product_attention")
def attention(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """TTIR's takes Batch x Heads x Length x Width, with one width and an additive mask."""
    if dropout:
        raise Error("its dropout is random; is the model in eval mode?")
    *batch, heads, queries, width = (1,) * (4 - len(call.shape)) + call.shape
    keys, widest = key.shape[-2], max(width, key.shape[-1])
    shared = math.lcm(*key.shape[-3:-2], *value.shape[-3:-2])

    mask, is_causal = _simplest(call, mask, is_causal, queries, keys)
    # An f32 mask is added as it is: rounded to 16 bits, its lowest number would hide a whole row.
    dtype = call.dtype if mask is None or call.holds(mask) else DType.F32

    def operand(x: Tensor, count: int) -> Tensor:
        x = cast(x, dtype)
        if x.ndim > 2 and 1 < x.shape[-3] < count:
            x = x.repeat_interleave(count // x.shape[-3], -3)
        if x.shape[-1] < widest:
            x = x.pad([(0, 0)] * (x.ndim - 1) + [(0, widest - x.shape[-1])])
        return _batched(x, batch, (count, *x.shape[-2:]))

    if mask is not None:
        if type_of(mask) is DType.BOOL:
            mask = _additive(call, mask)
        *own, mask_heads, rows, _ = (1,) * (4 - mask.ndim) + mask.shape
        mask = _batched(cast(mask, dtype), batch if max(own) > 1 else own, (mask_heads, rows, keys))
    if scale is None and widest > key.shape[-1]:
        scale = key.shape[-1] ** -0.5
    if scale is not None and not call.takes_as_f32(scale):
        query, scale = query * scale, 1.0
    result = operand(query, heads).scaled_dot_product_attention(
        operand(key, shared), operand(value, shared), mask, is_causal=is_causal, scale=scale
    )
    return reshape(result if width == widest else result[..., :width], call.shape)


def _batched(x: Tensor, batch: Sequence[int], rest: Shape) -> Tensor:
    return reshape(expand(x, (*batch, *rest)), (math.prod(batch), *rest))


def _simplest(
    call: Call, mask: Tensor | None, is_causal: bool, queries: int, keys: int
) -> tuple[Tensor | None, bool]:
    """Exported models spell out masks that hide nothing, or that are causal."""
    triangle = np.tri(queries, keys, dtype=bool)
    if is_causal and mask is not None:
        raise Error("it takes no mask when is_causal is true")
    if is_causal and queries != keys:
        return call.graph.constant(triangle), False
    if not isinstance(mask, Known):
        return mask, is_causal
    array = unbroadcast(mask.array)
    if type_of(mask) is not DType.BOOL and ((array == 0) | (array == -math.inf)).all():
        array = array == 0
    if array.dtype == bool and array.all():
        return None, False
    if array.dtype == bool and queries == keys and (array == triangle).all():
        return None, True
    return call.graph.constant(array), False


def _additive(call: Call, seen: Tensor) -> Tensor:
    if isinstance(seen, Known):
        return call.graph.constant(np.where(seen.array, 0, -math.inf), call.dtype)
    return seen.where(call.operand(0), call.operand(-math.inf))
