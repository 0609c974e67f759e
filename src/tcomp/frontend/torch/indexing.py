"""ATen's ops that read or write where a tensor of indices says."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcomp.core.dtypes import DType, Shape
from tcomp.core.errors import Error
from tcomp.dialects.ops.base import resized
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.torch.arithmetic import floor_divide
from tcomp.frontend.torch.assertions import require_within
from tcomp.frontend.torch.rule import Call, Operand, Rules
from tcomp.frontend.torch.selection import from_the_front, lookup, take, true_count, with_replaced
from tcomp.frontend.torch.values import Known, cast, expand, reshape, restored, type_of, widened

rules = Rules()

_COMBINERS = {"add": "sum", "mean": "sum", "multiply": "prod", "amax": "max", "amin": "min"}
"""TTIR's names for the ways to combine in a scatter, where they are not PyTorch's."""


@rules.add("embedding")
def embedding(call: Call, weight: Tensor, indices: Tensor, *for_training: Any) -> Tensor:
    return indices.embedding(weight)


@rules.add("one_hot")
def one_hot(call: Call, classes: Tensor, count: int = -1) -> Tensor:
    last = call.shape[-1] - 1
    require_within(classes, 0, last, f"one_hot takes classes from 0 to {last}")
    return reshape(classes, (*classes.shape, 1)) == np.arange(last + 1)


@rules.add("index_select")
def index_select(call: Call, x: Tensor, dim: int, indices: Tensor) -> Tensor:
    return reshape(_select(reshape(x, x.shape or [1]), dim, indices), call.shape)


def _select(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    return take(x, axis, indices.array) if isinstance(indices, Known) else lookup(x, axis, indices)


@dataclass(frozen=True)
class _Subscript:
    """`x[indices]` as one index into one axis, which the indexed axes are merged into.

    For x of 2x3x4x5, `x[:, i, :, j]` is `rows[i * 5 + j]` with rows of 15x2x4. As in numpy, the
    merged axis stays in its place if the indexed ones are neighbours, and otherwise comes first.
    """

    order: list[int]
    rows: Tensor
    axis: int
    index: Tensor

    @staticmethod
    def of(x: Tensor, indices: Sequence[Tensor | None]) -> "_Subscript":
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        if any(type_of(index) in (DType.BOOL, DType.U8) for index in given.values()):
            raise Error("the number of elements that a mask chooses depends on the data")
        others = [axis for axis in range(x.ndim) if axis not in given]
        at = _place_of(given)
        order = [*others[:at], *given, *others[at:]]
        sizes, kept = [x.shape[axis] for axis in given], [x.shape[axis] for axis in others]
        moved = x if order == sorted(order) else x.permute(order)
        rows = reshape(moved, [*kept[:at], math.prod(sizes), *kept[at:]])
        return _Subscript(order, rows, at, _merged(list(given.values()), sizes))

    @property
    def shape(self) -> Shape:
        return (*self.rows.shape[: self.axis], *self.index.shape, *self.rows.shape[self.axis + 1 :])


def _place_of(axes: Collection[int]) -> int:
    """Where a subscript has the axes of its indices, given those that they index."""
    return min(axes) if max(axes) - min(axes) < len(axes) else 0


def _merged(indices: Sequence[Tensor], sizes: Sequence[int]) -> Tensor:
    """Row-major positions. An index that is out of range gives one that is too."""
    total = math.prod(sizes)
    merged, known = None, np.array(0)
    for i, (index, size) in enumerate(zip(indices, sizes, strict=True)):
        stride = math.prod(sizes[i + 1 :])
        if isinstance(index, Known):
            if (outside := index.array[(index.array < -size) | (index.array >= size)]).size:
                raise Error(f"index {outside[0]} is out of range for a dimension of size {size}")
            known = known + index.array.astype(np.int64) % size * stride
            continue
        term = from_the_front(index, size)
        if len(indices) > 1:
            term = ((term >= 0) & (term < size)).where(term * stride, total)
        merged = term if merged is None else merged + term
    if merged is None:
        return indices[0]._graph.constant(known)
    return merged + known if known.ndim or known else merged


@rules.add("index.Tensor _unsafe_index.Tensor")
def index(call: Call, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    subscript = _Subscript.of(x, indices)
    return _select(subscript.rows, subscript.axis, subscript.index)


@rules.add("index_put _unsafe_index_put")
def index_put(
    call: Call, x: Tensor, indices: Sequence[Any], values: Tensor, accumulate: bool = False
) -> Tensor:
    values = call.operand(values)
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and type_of(given[0][1]) in (DType.BOOL, DType.U8):
        axis, mask = given[0]
        if (count := _value_count(x, axis, mask, values)) != 1:
            message = f"the mask must choose as many places as there are values, {count}"
            require_within(true_count(mask), count, count, message)
        return _put_where(x, axis, mask, values, accumulate)
    if (scattered := _put_in_step(x, dict(given), values, accumulate)) is not None:
        return scattered
    subscript = _Subscript.of(x, indices)
    values = _fitted(values, subscript.shape)
    rows = _put(subscript.rows, subscript.axis, subscript.index, values, accumulate)
    return restored(rows, subscript.order, x.shape)


def _put_in_step(
    x: Tensor, given: Mapping[int, Tensor], values: Tensor, accumulate: bool
) -> Tensor | None:
    """`cache[arange(users), :, positions] = values`, with no copy of `x` in another order.

    If all indices but one only count through their axes, this is a scatter along that one's.
    """
    moving = [axis for axis, index in given.items() if not isinstance(index, Known)]
    if len(moving) != 1 or len(given) == 1:
        return None
    (along,), shape = moving, np.broadcast_shapes(*(index.shape for index in given.values()))
    if 0 in shape or any(type_of(index) in (DType.BOOL, DType.U8) for index in given.values()):
        return None
    # For each axis of x, the axes of the subscript that run along it.
    others = [axis for axis in range(x.ndim) if axis not in given]
    at = _place_of(given)
    runs = {axis: [i if i < at else i + len(shape)] for i, axis in enumerate(others)}
    for axis, index in given.items():
        if isinstance(index, Known):
            sizes = enumerate(index.shape, at + len(shape) - index.ndim)
            runs[axis] = [i for i, size in sizes if size > 1]
            if len(runs[axis]) > 1 or index.array.ravel().tolist() != list(range(x.shape[axis])):
                return None
    kept = [x.shape[axis] for axis in others]
    whole, taken = (*kept[:at], *shape, *kept[at:]), [i for run in runs.values() for i in run]
    if len(set(taken)) < len(taken):
        return None
    runs[along] = [i for i in range(len(whole)) if i not in taken]
    order = [i for axis in range(x.ndim) for i in runs[axis]]
    entries = resized(x.shape, along, math.prod(whole[i] for i in runs[along]))
    index = from_the_front(given[along], x.shape[along])
    index = expand(reshape(index, (*index.shape, *[1] * len(kept[at:]))), whole)
    index, values = (reshape(t.permute(order), entries) for t in (index, _fitted(values, whole)))
    return x.scatter(index, values, along, reduce="sum" if accumulate else None)


def _put(x: Tensor, axis: int, index: Tensor, values: Tensor, accumulate: bool) -> Tensor:
    """`x` with the slices of `values` written or added at `index`, which counts from the front."""
    if 0 in index.shape:
        return x
    shape = resized(x.shape, axis, math.prod(index.shape))
    values = reshape(values, shape)
    if isinstance(index, Known) and not accumulate:
        return with_replaced(x, axis, index.array.reshape(-1), values)
    index = expand(reshape(index, resized((1,) * x.ndim, axis, shape[axis])), shape)
    return x.scatter(index, values, axis, reduce="sum" if accumulate else None)


@rules.add("index_copy")
def index_copy(call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Not by PyTorch's decomposition, a subscript, which would take a negative index."""
    rows, source = reshape(x, x.shape or [1]), call.operand(source)
    return reshape(_put(rows, dim % rows.ndim, index, source, accumulate=False), x.shape)


@rules.add("index_fill.int_Scalar index_fill.int_Tensor")
def index_fill(call: Call, x: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    rows = reshape(x, x.shape or [1])
    indices = [*[None] * (dim % rows.ndim), index]
    return reshape(index_put(call, rows, indices, call.fitting(value)), x.shape)


@rules.add("index_add")
def index_add(
    call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    rows, terms = reshape(x, x.shape or [1]), source if alpha == 1 else source * call.fitting(alpha)
    return reshape(_put(rows, dim % rows.ndim, index, terms, accumulate=True), x.shape)


@rules.add("max_unpool2d max_unpool3d")
def max_unpool(call: Call, x: Tensor, index: Tensor, sizes: Sequence[int], *_: Any) -> Tensor:
    planes = math.prod(x.shape[: -len(sizes)])
    empty = call.graph.zeros((planes, math.prod(sizes)), call.dtype)
    return empty.scatter(index.reshape(planes, -1), x.reshape(planes, -1), 1).reshape(call.shape)


def _fitted(values: Tensor, shape: Shape) -> Tensor:
    """An assignment broadcasts, and also drops leading axes of size 1."""
    return expand(reshape(values, values.shape[max(values.ndim - len(shape), 0) :]), shape)


def _put_where(x: Tensor, axis: int, mask: Tensor, values: Tensor, accumulate: bool) -> Tensor:
    """`x[..., mask] = values`, where the n-th place that is true takes the n-th value."""
    before, after = x.shape[:axis], x.shape[axis + mask.ndim :]
    chosen = reshape(cast(mask, DType.BOOL), (math.prod(mask.shape), *[1] * len(after)))
    rows = reshape(x, (*before, chosen.shape[0], *after))
    if (count := _value_count(x, axis, mask, values)) == 0:
        return x
    values = _fitted(values, (*before, count, *after))
    if count > 1:
        flat = chosen.reshape(-1)
        ranks = cast(flat, DType.I32).cumsum(0) - 1
        values = lookup(values, axis, flat.where(ranks, 0))
    return reshape(chosen.where(rows + values if accumulate else values, rows), x.shape)


def _value_count(x: Tensor, axis: int, mask: Tensor, values: Tensor) -> int:
    """How many places of the mask `values` has a value for. One value serves for all."""
    after = x.ndim - axis - mask.ndim
    return values.shape[-after - 1] if values.ndim > after else 1


@rules.add("masked_scatter")
def masked_scatter(call: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask, source = expand(x, call.shape), expand(mask, call.shape), source.reshape(-1)
    if (count := source.shape[0]) <= 1:  # Any more are looked up, which checks their number.
        require_within(true_count(mask), 0, count, f"the mask may choose at most {count}")
    return _put_where(x, 0, mask, source, accumulate=False)


@rules.add("gather")
def gather(call: Call, x: Tensor, dim: int, index: Tensor, **for_training: Any) -> Tensor:
    x, index = (reshape(tensor, tensor.shape or [1]) for tensor in (x, index))
    return reshape(x.gather(index, dim), call.shape)


@rules.add("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def scatter(
    call: Call, x: Tensor, dim: int, index: Tensor, source: Operand, reduce: str | None = None
) -> Tensor:
    if 0 in index.shape:
        return x
    rows, index = (reshape(tensor, tensor.shape or [1]) for tensor in (x, index))
    source = source if isinstance(source, Tensor) else call.fitting(source, type_of(x))
    if source.ndim and source.shape != index.shape:
        source = source[tuple(map(slice, index.shape))]
    how = reduce and _COMBINERS.get(reduce, reduce)
    return reshape(rows.scatter(index, expand(source, index.shape), dim, reduce=how), x.shape)


@rules.add("scatter_add")
def scatter_add(call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return scatter(call, x, dim, index, source, "sum")


@rules.add("scatter_reduce.two")
def scatter_reduce(
    call: Call,
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    if not include_self:
        # Start from what changes nothing: for a maximum or a minimum, any one of its terms.
        start: Operand = source if reduce in ("amax", "amin") else int(reduce == "prod")
        x = scatter(call, x, dim, index, start)
    total = scatter(call, x, dim, index, source, reduce)
    if reduce != "mean":
        return total
    own = call.graph.full(x.shape, int(include_self), DType.I32)
    counts = cast(scatter(call, own, dim, index, 1, "sum").maximum(1), type_of(total))
    return total.div(counts) if call.dtype.is_float else floor_divide(total, counts)


@rules.add("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    call: Call,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    factors: Tensor | None = None,
    include_last_offset: bool = False,
    padding: int = -1,
) -> Tensor:
    bags, width = call.shape
    count = indices.shape[0]
    first = call.graph.constant(offsets.array[0]) if isinstance(offsets, Known) else offsets[0]
    require_within(first, 0, 0, "the first bag's offset must be 0")
    require_within(offsets, 0, count, f"a bag's offset must be from 0 to {count}")
    rows = widened(indices.embedding(weight))
    rows = rows if factors is None else rows * widened(factors).unsqueeze(1)
    begun = offsets <= np.arange(count)[:, None]
    # One spare bag takes the padding, and whatever follows the last offset.
    owners = (indices == padding).where(bags, cast(begun, DType.I32).sum(1) - 1)
    index = expand(owners.unsqueeze(1), rows.shape)
    empty = call.graph.zeros((bags + 1, width), rows.dtype)
    how = ("sum", "mean", "amax")[mode]
    return scatter_reduce(call, empty, 0, index, rows, how, include_self=False)[:bags]
