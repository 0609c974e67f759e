"""Data tiling for the processor: a weight in the panels that a register tile reads.

It is packed a slab at a time, and the pages that it was mapped from are given back as they are
read, so the two forms are never both in memory.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tcomp.binary.pages import release
from tcomp.core.blockfloat import FORMATS, GROUP, Blocks
from tcomp.core.dtypes import Array, DType, Shape, ceil_div, round_up
from tcomp.layout.swizzle import Packing
from tcomp.runtime.kernels.linalg.kernels import packed
from tcomp.runtime.native.kernels.panels import BlockFloats, Floats, Packed
from tcomp.runtime.native.memory import aligned
from tcomp.runtime.native.views import View, Weight

_SLAB = 1 << 20
"""Elements."""


def panels(weight: View, depth_axes: int, width: int) -> Packed:
    """`weight` is ... x Depth x Columns, and its depth may have several axes."""
    assert isinstance(weight.buffer, Weight)
    rank = len(weight.shape) - depth_axes - 1
    leading, depth = weight.shape[:rank], math.prod(weight.shape[rank:-1])
    own = weight.sliced(
        [slice(None if a >= rank or weight.varies(a) else 1) for a in range(rank + depth_axes + 1)]
    )
    count = ceil_div(weight.shape[-1], width)

    def view(rows: int, across: int, dtype: DType, make: Callable[[], Array]) -> View:
        shape = (count, rows, across)
        return View.later((*own.shape[:rank], *shape), dtype, make).broadcast((*leading, *shape))

    if (blocks := weight.buffer.blocks) and depth_axes == 1 and _stays_packed(blocks, own, width):
        along_depth, in_a_byte = own.strides[-2] == 1, 8 // FORMATS[blocks.format]
        both = _BlockPanels(blocks, along_depth, in_a_byte, (count, depth, width))
        values = view(*both.integers_shape[1:], DType.I8, lambda: both.made()[0])
        scales = view(*both.scales_shape[1:], DType.BF16, lambda: both.made()[1])
        return BlockFloats(values, scales, in_a_byte, along_depth)
    return Floats(view(depth, width, weight.dtype, partial(_float_panels, own, rank, width)))


def _panelled(matrices: Array, rank: int, width: int) -> Array:
    """The last axis in panels, which come after the first `rank` axes. Mostly a view."""
    last = matrices.ndim - 1
    return packed(
        matrices, Packing.tiled((last,), (width,), (*range(rank), last, *range(rank, last)))
    )


def _slabs(size: int, each: int, multiple: int) -> Iterator[slice]:
    """Along an axis of `size`, whose every index has `each` elements."""
    step = round_up(ceil_div(_SLAB, each), multiple)
    return (slice(start, start + step) for start in range(0, size, step))


def _float_panels(weight: View, rank: int, width: int) -> Array:
    assert isinstance(weight.buffer, Weight)
    stored = weight.over(weight.buffer.data())
    source = stored.view(f"u{stored.itemsize}")  # numpy copies those far faster than bf16.
    shape = (*source.shape[:rank], ceil_div(source.shape[-1], width), *source.shape[rank:-1], width)
    result = aligned(shape, source.dtype)
    axis = max(range(source.ndim), key=lambda a: abs(source.strides[a]) * (source.shape[a] > 1))
    by_columns = axis == source.ndim - 1
    for slab in _slabs(source.shape[axis], source.size // source.shape[axis], width):
        part = source[(slice(None),) * axis + (slab,)]
        if by_columns:
            place = (slice(None),) * rank + (slice(slab.start // width, slab.stop // width),)
        else:
            place = (slice(None),) * (axis + (axis >= rank)) + (slab,)
        result[place] = _panelled(part, rank, width)
        release(part)
    return result.view(stored.dtype)


def _stays_packed(blocks: Blocks, weight: View, width: int) -> bool:
    """If it is one whole matrix or its transpose, in whole groups. Any other is held in bf16."""
    (depth, columns), (down, across) = weight.shape[-2:], weight.strides[-2:]
    is_whole = depth * columns == weight.buffer.size == math.prod(weight.shape)
    forms = {(columns, 1): (depth, columns), (1, depth): (columns, depth)}
    return (
        is_whole
        and forms.get((down, across)) == blocks.shape[-2:]
        and depth % GROUP == width % GROUP == 0
        and blocks.factors_exactly
    )


class _BlockPanels:
    """The two arrays of a `BlockFloats`, which one pass over the tiles fills."""

    def __init__(self, blocks: Blocks, along_depth: bool, in_a_byte: int, shape: Shape) -> None:
        self._blocks, self._along_depth, self._in_a_byte = blocks, along_depth, in_a_byte
        self._made: tuple[Array, Array] | None = None
        count, depth, width = shape
        self.integers_shape = (count, depth // in_a_byte, width)
        self.scales_shape = (
            (count, depth // GROUP, width) if along_depth else (count, depth, width // GROUP)
        )

    def made(self) -> tuple[Array, Array]:
        if self._made:
            return self._made
        integers = aligned(self.integers_shape, DType.I8.numpy)
        scales = aligned(self.scales_shape, DType.BF16.numpy)
        (rows, length), width = self._blocks.shape[-2:], integers.shape[-1]
        for slab in _slabs(rows, length, 64):
            part = self._blocks.rows(slab.start, slab.stop)
            whole, powers = (x.T if self._along_depth else x for x in part.factors())
            if self._in_a_byte == 2:
                whole = whole[0::2] & 15 | whole[1::2] << 4
            for into, given, per_row in ((integers, whole, self._in_a_byte), (scales, powers, 1)):
                if self._along_depth:
                    place = into[slab.start // width : slab.stop // width]
                else:
                    place = into[:, slab.start // per_row : slab.stop // per_row]
                place[...] = _panelled(given, 0, into.shape[-1])
            release(part.data)
        self._made = integers, scales
        return self._made


def arranged(weight: View, order: Shape) -> View:
    """A copy whose axes lie in `order`."""

    def copy() -> Array:
        assert isinstance(weight.buffer, Weight)
        return np.ascontiguousarray(weight.over(weight.buffer.data()).transpose(order))

    shape = tuple(weight.shape[axis] for axis in order)
    return View.later(shape, weight.dtype, copy).permuted(np.argsort(order).tolist())
