"""ATen's ops that rearrange elements in a way that is known at import."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tcomp.core.dtypes import Array, DType, TensorSpec, convert
from tcomp.core.errors import Error
from tcomp.dialects import host
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.torch.layouts import is_dense, memory_order
from tcomp.frontend.torch.rule import Call, Rules
from tcomp.frontend.torch.selection import (
    along,
    from_the_front,
    lookup,
    padded,
    take,
    with_replaced,
)
from tcomp.frontend.torch.values import cast, expand, reshape, restored, type_of
from tcomp.ir.types import tensor_type

rules = Rules()


@rules.add("view _unsafe_view squeeze squeeze.dim squeeze.dims unsqueeze")
def view(call: Call, x: Tensor, *_: Any) -> Tensor:
    return reshape(x, call.shape)


@rules.add("view.dtype")
def bitcast(call: Call, x: Tensor, dtype: Any) -> Tensor:
    """Between widths, the last axis grows or shrinks. A boolean is a byte."""
    x, target = cast(x, _as_stored(type_of(x))), _as_stored(call.dtype)
    if (source := type_of(x)).bits == target.bits:
        return x if source is target else x.bitcast_convert(target)
    if source.bits > target.bits:
        shape = (*x.shape, source.bits // target.bits)
    else:
        x, shape = x.reshape(*call.shape, -1), call.shape
    types = [tensor_type(TensorSpec(shape, target))]
    cut = call.graph._add(lambda: host.BitcastOp.create(operands=[x._value], result_types=types))
    return reshape(cut, call.shape)


def _as_stored(dtype: DType) -> DType:
    return DType.U8 if dtype is DType.BOOL else dtype


@rules.add("permute")
def permute(call: Call, x: Tensor, order: Sequence[int]) -> Tensor:
    return x.permute(order) if x.ndim > 1 else x


@rules.add("expand")
def broadcast(call: Call, x: Tensor, *_: Any, implicit: bool = False) -> Tensor:
    return expand(x, call.shape)


@rules.add("repeat")
def repeat(call: Call, x: Tensor, repeats: Sequence[int]) -> Tensor:
    return reshape(x, (1,) * (len(repeats) - x.ndim) + x.shape).repeat(repeats)


@rules.add("cat")
def cat(call: Call, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return call.graph.concat([call.operand(x) for x in tensors if 0 not in x.shape], dim)


@rules.add("slice.Tensor")
def sliced(
    call: Call, x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Tensor:
    return along(x, dim, slice(start, end, step))


@rules.add("select.int")
def select(call: Call, x: Tensor, dim: int, index: int | Tensor) -> Tensor:
    if isinstance(index, Tensor):
        return lookup(x, dim, from_the_front(index, x.shape[dim]))
    return along(x, dim, index)


@rules.add("split_with_sizes")
def split(call: Call, x: Tensor, sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    return [along(x, dim, slice(*ends)) for ends in pairwise(accumulate(sizes, initial=0))]


@rules.add("slice_scatter")
def slice_scatter(
    call: Call,
    x: Tensor,
    source: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    return with_replaced(x, dim, np.arange(x.shape[dim])[start:end:step], call.operand(source))


@rules.add("select_scatter")
def select_scatter(call: Call, x: Tensor, source: Tensor, dim: int, index: int) -> Tensor:
    positions = np.array([index % x.shape[dim]])
    return with_replaced(x, dim, positions, call.operand(source).unsqueeze(dim))


@rules.add("flip")
def flip(call: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    return x.reverse(dims) if x.ndim and dims else x


@rules.add("diagonal")
def diagonal(call: Call, x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    flat, _, positions = _diagonal(x, offset, dim1, dim2)
    return take(flat, -1, positions)


@rules.add("diagonal_scatter")
def diagonal_scatter(
    call: Call, x: Tensor, source: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    flat, order, positions = _diagonal(x, offset, dim1, dim2)
    return restored(with_replaced(flat, -1, positions, call.operand(source)), order, x.shape)


def _diagonal(x: Tensor, offset: int, dim1: int, dim2: int) -> tuple[Tensor, list[int], Array]:
    """`x` with the two axes merged at its end, their order for that, and the diagonal in them."""
    pair = [dim1 % x.ndim, dim2 % x.ndim]
    order = [axis for axis in range(x.ndim) if axis not in pair] + pair
    *others, rows, columns = (x.shape[axis] for axis in order)
    positions = np.arange(rows * columns).reshape(rows, columns).diagonal(offset)
    return x.permute(order).reshape(*others, rows * columns), order, positions


@rules.add("unfold")
def unfold(call: Call, x: Tensor, dim: int, size: int, step: int) -> Tensor:
    if x.ndim == 0:
        return x.reshape(call.shape)
    axis = dim % x.ndim
    windows = take(x, axis, np.arange(call.shape[axis])[:, None] * step + np.arange(size))
    return windows.permute([*range(axis + 1), *range(axis + 2, x.ndim + 1), axis + 1])


@rules.add("as_strided")
def as_strided(
    call: Call, x: Tensor, sizes: Sequence[int], strides: Sequence[int], offset: int | None = None
) -> Tensor:
    if (span := _dense_span(call, sizes, strides, offset)) is not None:
        return restored(along(x.reshape(-1), 0, span), memory_order(strides), call.shape)
    return take(x.reshape(-1), 0, _strided_positions(call, sizes, strides, offset))


@rules.add("as_strided_scatter")
def as_strided_scatter(
    call: Call,
    x: Tensor,
    source: Tensor,
    sizes: Sequence[int],
    strides: Sequence[int],
    offset: int | None = None,
) -> Tensor:
    order, flat = memory_order(strides), x.reshape(-1)
    values = permute(call, call.operand(source), order).reshape(-1)
    if _dense_span(call, sizes, strides, offset) == slice(0, flat.shape[0]):
        return values.reshape(x.shape)
    positions = _strided_positions(call, sizes, strides, offset).transpose(order).reshape(-1)
    if np.unique(positions).size < positions.size:
        raise Error(f"it writes to one element twice, by sizes {sizes} and strides {strides}")
    return with_replaced(flat, 0, positions, values).reshape(x.shape)


def _dense_span(
    call: Call, sizes: Sequence[int], strides: Sequence[int], offset: int | None
) -> slice | None:
    """The run of a contiguous operand's elements that the view takes, each once, if it does."""
    base = call.examples[0]
    start = 0 if offset is None else offset - base.storage_offset()
    end = start + math.prod(sizes)
    is_run = base.is_contiguous() and is_dense(sizes, strides) and 0 <= start < end <= base.numel()
    return slice(start, end) if is_run else None


def _strided_positions(
    call: Call, sizes: Sequence[int], strides: Sequence[int], offset: int | None
) -> Array:
    """Strides count in PyTorch's memory, so find the operand's element at each address."""
    base = call.examples[0]
    held = _addresses(base.shape, base.stride(), base.storage_offset()).reshape(-1)
    wanted = _addresses(sizes, strides, base.storage_offset() if offset is None else offset)
    element_at = np.full(max(held.max(), wanted.max(initial=0)) + 1, -1)
    element_at[held] = np.arange(held.size)
    if (positions := np.asarray(element_at[wanted])).min(initial=0) < 0:
        raise Error("it reaches memory outside the tensor that the program is given")
    return positions


def _addresses(sizes: Sequence[int], strides: Sequence[int], offset: int) -> Array:
    return np.asarray(offset + sum(map(np.multiply, np.indices(sizes, sparse=True), strides)))


@rules.add("constant_pad_nd")
def constant_pad(call: Call, x: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    call.fitting(value)
    widths, element = _widths(x, pad), convert(value, call.dtype)
    if value != value or convert(convert(element, DType.F32), call.dtype) == element:
        return padded(x, widths, float(element))
    # TTIR's pad holds its value as an f32, and this is none.
    return padded(call.graph.ones(x.shape, DType.BOOL), widths).where(padded(x, widths), element)


@rules.add("reflection_pad1d reflection_pad2d reflection_pad3d")
def reflection_pad(call: Call, x: Tensor, pad: Sequence[int]) -> Tensor:
    for axis, (before, after) in enumerate(_widths(x, pad)):
        last = x.shape[axis] - 1
        x = take(x, axis, last - abs(last - abs(np.arange(-before, last + 1 + after))))
    return x


@rules.add("replication_pad1d replication_pad2d replication_pad3d")
def replication_pad(call: Call, x: Tensor, pad: Sequence[int]) -> Tensor:
    for axis, (before, after) in enumerate(_widths(x, pad)):
        x = take(x, axis, np.arange(-before, x.shape[axis] + after).clip(0, x.shape[axis] - 1))
    return x


def _widths(x: Tensor, pad: Sequence[int]) -> list[tuple[int, int]]:
    """PyTorch lists the last axis first, and may leave out the leading ones."""
    pairs = list(zip(pad[::2], pad[1::2], strict=True))
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]
