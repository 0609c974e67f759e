"""Memory as kernels see it: buffers, and strided views of them. Strides count elements."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import index
from typing import NamedTuple

import numpy as np

from tcomp.binary.pages import release
from tcomp.core.blockfloat import Blocks
from tcomp.core.dtypes import Array, DType, Shape, unbroadcast
from tcomp.layout.access import merge_loops, row_major_strides
from tcomp.runtime.weights import Deferred, Stored


@dataclass(eq=False)
class Buffer:
    """A temporary, or an operand or result of a segment."""

    dtype: DType
    size: int

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(eq=False)
class Weight(Buffer):
    source: Array | Callable[[], Array]
    blocks: Blocks | None = None
    """The same elements, if that is how they are stored."""
    number: int | None = None
    """Among the binary's globals, if another program reads it too."""

    def data(self) -> Array:
        """Made when first asked for, which lets go of whatever it was made from."""
        if not isinstance(self.source, np.ndarray):
            self.source = np.ascontiguousarray(self.source())
        if (self.source.size, self.source.dtype) != (self.size, self.dtype.numpy):
            raise ValueError(f"a weight is not the {self.size} elements of {self.dtype} declared")
        return self.source


class View(NamedTuple):
    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0

    @staticmethod
    def new(shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> "View":
        """Of a new buffer, in which the axes lie in `order`, outermost first.

        >>> View.new((2, 3, 4), DType.F32, (2, 0, 1)).strides
        (3, 1, 6)
        """
        if order is not None:
            return View.new(tuple(shape[axis] for axis in order), dtype).permuted(inverse(order))
        return View(Buffer(dtype, math.prod(shape)), shape, row_major_strides(shape))

    @staticmethod
    def of(weight: Stored) -> "View":
        """An array is copied only if it has gaps."""
        if isinstance(weight, Blocks):
            return View.later(weight.shape, DType.BF16, weight.as_bf16, weight)
        if isinstance(weight, Deferred):
            return View.later(weight.shape, weight.dtype, weight.values)
        compact = unbroadcast(weight)
        order = memory_order(compact.strides)
        dense = compact.transpose(order)
        view = View.later(dense.shape, DType.of(dense.dtype), partial(_unmapped_if_small, dense))
        return view.permuted(inverse(order)).broadcast(weight.shape)

    @staticmethod
    def later(
        shape: Shape, dtype: DType, make: Callable[[], Array], blocks: Blocks | None = None
    ) -> "View":
        """Of the weight that `make` will give."""
        return View(Weight(dtype, math.prod(shape), make, blocks), shape, row_major_strides(shape))

    def over(self, data: Array) -> Array:
        """As an array, if `data` is the buffer's memory."""
        size = self.dtype.itemsize
        strides = [stride * size for stride in self.strides]
        memory = data.reshape(-1, copy=False).view(np.uint8)
        return np.ndarray(self.shape, self.dtype.numpy, memory, self.offset * size, strides)

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def reach(self) -> range:
        """From the lowest element of the buffer that it visits, to the highest."""
        spans = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
        return range(self.offset + low, self.offset + high + 1)

    @property
    def is_inside(self) -> bool:
        reach = self.reach
        return min(self.shape, default=1) > 0 <= reach.start and reach.stop <= self.buffer.size

    @property
    def is_whole(self) -> bool:
        """Whether it is all of its buffer, in order."""
        walk = merge_loops(zip(self.shape, self.strides, strict=True)) or [(1, 1)]
        return not self.offset and walk == [(self.buffer.size, 1)]

    def varies(self, axis: int) -> bool:
        return self.shape[axis] > 1 and self.strides[axis] != 0

    def permuted(self, order: Sequence[int]) -> "View":
        if sorted(order) != list(range(len(self.shape))):
            raise ValueError(f"{list(order)} does not permute the axes of {self.shape}")
        shape, strides = (tuple(each[axis] for axis in order) for each in self[1:3])
        return View(self.buffer, shape, strides, self.offset)

    def broadcast(self, shape: Shape) -> "View":
        if shape == self.shape:
            return self
        sizes = zip(reversed(self.shape), reversed(shape), strict=False)
        if len(self.shape) > len(shape) or any(own not in (1, wanted) for own, wanted in sizes):
            raise ValueError(f"{self.shape} does not broadcast to {shape}")
        own = (stride * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True))
        return View(
            self.buffer, shape, (0,) * (len(shape) - len(self.shape)) + (*own,), self.offset
        )

    def sliced(self, cuts: Sequence[slice]) -> "View":
        kept = [range(size)[cut] for size, cut in zip(self.shape, cuts, strict=True)]
        pairs = list(zip(kept, self.strides, strict=True))
        return View(
            self.buffer,
            tuple(map(len, kept)),
            tuple(stride * each.step * (len(each) > 1) for each, stride in pairs),
            self.offset + sum(stride * each.start for each, stride in pairs),
        )

    def reshaped(self, shape: Shape) -> "View | None":
        """None if no strides give that.

        >>> rows = View.new((4, 10), DType.F32).sliced([slice(None), slice(6)])
        >>> rows.reshaped((2, 2, 3, 2)).strides, rows.reshaped((24,))
        ((20, 10, 2, 1), None)
        """
        if shape == self.shape:
            return self
        if math.prod(shape) != math.prod(self.shape):
            raise ValueError(f"{self.shape} cannot be reshaped to {shape}")
        runs, strides = merge_loops(zip(self.shape, self.strides, strict=True)), []
        left, stride = 1, 0
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride * (size > 1))
            left, stride = left // size, stride * size
        return View(self.buffer, shape, tuple(reversed(strides)), self.offset)

    def windows(self, axis: int, count: int, step: int, size: int, gap: int) -> "View":
        """`axis` counts windows `step` apart, and a new last axis their taps, `gap` apart.

        >>> View.new((7, 3), DType.F32).windows(0, 3, 2, 2, 2)[1:3]
        ((3, 3, 2), (6, 1, 6))
        """
        count, step, size, gap = map(index, (count, step, size, gap))
        if (
            min(count, step, size, gap) < 1
            or (count - 1) * step + (size - 1) * gap >= self.shape[axis]
        ):
            raise ValueError(f"{count} windows of {size} do not fit in {self.shape[axis]}")
        shape, strides = [*self.shape, size], [*self.strides, self.strides[axis] * gap * (size > 1)]
        shape[axis], strides[axis] = count, strides[axis] * step * (count > 1)
        return View(self.buffer, tuple(shape), tuple(strides), self.offset)


def _unmapped_if_small(weight: Array) -> Array:
    """To read a bias where it is mapped would keep its large neighbours in memory."""
    if weight.nbytes > 1 << 17:
        return weight
    copy = weight.copy()
    release(weight)
    return copy


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def memory_order(strides: Sequence[int]) -> list[int]:
    """The axes, outermost first."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))
