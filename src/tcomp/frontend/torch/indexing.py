"""ATen's ops that read or write where a tensor of indices says."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcomp.dtypes import DType, Shape
from tcomp.errors import Error
from tcomp.frontend.tensor import Tensor
from tcomp.frontend.torch.rule import Call, Rules
from tcomp.frontend.torch.selection import lookup, take
from tcomp.frontend.torch.values import Known, cast, reshape, type_of

rules = Rules()


@rules.add("embedding")
def embedding(call: Call, weight: Tensor, indices: Tensor, *for_training: Any) -> Tensor:
    return indices.embedding(weight)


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
        at = min(given) if max(given) - min(given) < len(given) else 0
        order = [*others[:at], *given, *others[at:]]
        sizes, kept = [x.shape[axis] for axis in given], [x.shape[axis] for axis in others]
        moved = x if order == sorted(order) else x.permute(order)
        rows = reshape(moved, [*kept[:at], math.prod(sizes), *kept[at:]])
        return _Subscript(order, rows, at, _merged(list(given.values()), sizes))

    @property
    def shape(self) -> Shape:
        return (*self.rows.shape[: self.axis], *self.index.shape, *self.rows.shape[self.axis + 1 :])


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
        index = cast(index, DType.I64)
        term = (index < 0).where(index + size, index)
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
