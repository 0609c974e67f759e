"""What a program keeps on the device: its weights, its state, and one workspace for all else."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from tcomp.binary.model import Program
from tcomp.core.dtypes import Array, DType, TensorSpec, convert, unbroadcast
from tcomp.layout.access import row_major_strides
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.gpu.affine import axes, dot
from tcomp.runtime.native.gpu.device import room
from tcomp.runtime.native.gpu.fetches import Element, contents
from tcomp.runtime.native.gpu.partition import Plan
from tcomp.runtime.native.gpu.state import State
from tcomp.runtime.native.views import Buffer, Weight
from tcomp.runtime.weights import Stored, as_array


def dense(array: Array, dtype: DType) -> Array:
    return np.ascontiguousarray(convert(array, dtype))


def weights_of(program: Program, loaded: Sequence[Stored | None]) -> dict[int, Expression]:
    """By tensor. A broadcast stays one, and a single number goes into the code."""

    def weight(array: Array, dtype: DType) -> Expression:
        compact = unbroadcast(array)
        if compact.size <= 1:
            return Expression.full(array.shape, compact.reshape(()) if compact.size else 0, dtype)
        own = zip(compact.shape, row_major_strides(compact.shape), strict=True)
        index = dot(axes(array.shape), (stride * (size > 1) for size, stride in own))
        buffer = Weight(dtype, compact.size, partial(dense, compact, dtype))
        return Expression(array.shape, (Element.of(buffer, index),))

    return {
        tensor: weight(as_array(x), program.tensors[tensor].spec.dtype)
        for tensor, x in enumerate(loaded)
        if x is not None
    }


def blank_weight(spec: TensorSpec, is_splat: bool) -> Expression:
    """To plan with, when there is no data."""
    if is_splat or spec.size <= 1:
        return Expression.full(spec.shape, 0, spec.dtype)
    return contents(Weight(spec.dtype, spec.size, partial(np.zeros, spec.size)), spec.shape)


class Placement:
    """The weights that are read, and the offset in the workspace of each buffer that is there."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        spans: dict[Buffer, tuple[int, int]] = {}
        for time, buffers in enumerate(_uses(plans)):
            spans |= {each: (spans.get(each, [time])[0], time) for each in buffers}
        self.weights = [each for each in spans if isinstance(each, Weight)]
        self.weight_bytes = sum(room(each.nbytes) for each in self.weights)
        self.offsets = _largest_first(
            {x: s for x, s in spans.items() if not isinstance(x, Weight | State)}
        )
        ends = (offset + room(each.nbytes) for each, offset in self.offsets.items())
        self.workspace_bytes = max(ends, default=0)


def _uses(plans: Sequence[Plan]) -> Iterator[Sequence[Buffer]]:
    """In order of time: a segment's uploads, each of its launches, and its downloads."""
    for plan in plans:
        yield plan.operands
        yield from (launch.buffers for launch in plan.launches)
        yield [*plan.results, *(bound.farthest for bound in plan.bounds)]


def _largest_first(spans: dict[Buffer, tuple[int, int]]) -> dict[Buffer, int]:
    """Each goes in the lowest gap that is free for all its life, which leaves few gaps.

    >>> a, b, c = (Buffer(DType.I8, size) for size in (256, 512, 1024))
    >>> offsets = _largest_first({a: (0, 1), b: (1, 2), c: (2, 3)})
    >>> offsets[a], offsets[b], offsets[c]
    (0, 1024, 0)
    """
    order = sorted(spans, key=lambda each: -each.nbytes)
    first, last = np.array([spans[each] for each in order], int).reshape(-1, 2).T
    taken: list[tuple[int, int]] = []
    for i, buffer in enumerate(order):
        beside = np.flatnonzero((first[:i] <= last[i]) & (last[:i] >= first[i]))
        offset, size = 0, room(buffer.nbytes)
        for start, stop in sorted(taken[other] for other in beside):
            if offset + size <= start:
                break
            offset = max(offset, stop)
        taken.append((offset, offset + size))
    return {buffer: start for buffer, (start, _) in zip(order, taken, strict=True)}
