"""Data tiling for the processor: a weight in the panels that a register tile reads.

It is packed a slab at a time, and the pages that it was mapped from are given back as they are
read, so the two forms are never both in memory.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from tcomp.binary.pages import release
from tcomp.core.blockfloat import FORMATS, GROUP, Blocks
from tcomp.core.dtypes import Array, DType, Shape, ceil_div, round_up
from tcomp.layout.swizzle import Packing
from tcomp.runtime.kernels.linalg.kernels import packed
from tcomp.runtime.native import threads
from tcomp.runtime.native.kernels.block_panels import BlockFloats
from tcomp.runtime.native.kernels.panels import Packed
from tcomp.runtime.native.kernels.tiles import Tile
from tcomp.runtime.native.memory import Block
from tcomp.runtime.native.views import View, Weight

_SLAB = 1 << 18
"""Elements."""


class Packer:
    """Packs a program's weights, each once, into one block of memory: that has the fewest pages."""

    def __init__(self) -> None:
        self._packed: dict[tuple[View, int, Tile], Packed] = {}
        self._block = Block()

    def panels(self, weight: View, depth_axes: int, tile: Tile) -> Packed:
        """`weight` is ... x Depth x Columns, and its depth may have several axes."""
        if (key := (weight, depth_axes, tile)) not in self._packed:
            self._packed[key] = self._pack(*key)
        return self._packed[key]

    def finish(self) -> None:
        """From now on, a weight's first form goes as soon as its panels are made."""
        self._packed.clear()

    def _pack(self, weight: View, depth_axes: int, tile: Tile) -> Packed:
        assert isinstance(weight.buffer, Weight)
        rank = len(weight.shape) - depth_axes - 1
        leading, depth = weight.shape[:rank], math.prod(weight.shape[rank:-1])
        repeated = [axis < rank and not weight.varies(axis) for axis in range(len(weight.shape))]
        own = weight.sliced([slice(1 if each else None) for each in repeated])
        outer = (*own.shape[:rank], tile.panels(weight.shape[-1]) * tile.strips)
        width, columns = tile.width // tile.strips, weight.shape[-1]

        def view(shape: Shape, dtype: DType, fill: Callable[[Array], object]) -> View:
            room = self._block.reserve((*outer, *shape), dtype.numpy)

            def make() -> Array:
                result, filled = room(), ceil_div(columns, width)
                fill(result[..., :filled, :, :])
                result[..., filled:, :, :] = 0
                return result

            return View.later((*outer, *shape), dtype, make).broadcast(
                (*leading, outer[-1], *shape)
            )

        blocks = weight.buffer.blocks
        if not (blocks and depth_axes == 1 and _stays_packed(blocks, own, width)):
            return Packed(view((depth, width), weight.dtype, partial(_pack_floats, own, rank)))
        along_depth, in_a_byte = own.strides[-2] == 1, 8 // FORMATS[blocks.format]
        fill = partial(_pack_blocks, blocks, along_depth)
        integers = view(
            (depth // in_a_byte, width), DType.I8, partial(fill, Blocks.integers, in_a_byte)
        )
        shape = (depth // GROUP, width) if along_depth else (depth, width // GROUP)
        scales = view(shape, DType.BF16, partial(fill, Blocks.scales, 1))
        return BlockFloats(integers, scales, in_a_byte, along_depth)


def _panelled(matrices: Array, rank: int, width: int) -> Array:
    """The last axis in panels, which come after the first `rank` axes. Mostly a view."""
    last = matrices.ndim - 1
    return packed(
        matrices, Packing.tiled((last,), (width,), (*range(rank), last, *range(rank, last)))
    )


def _by_slabs(pack: Callable[[slice], object], size: int, each: int, multiple: int) -> None:
    """Along an axis of `size`, whose every index has `each` elements. numpy copies with no GIL."""
    step = round_up(ceil_div(_SLAB, each), multiple)
    slabs = [slice(start, start + step) for start in range(0, size, step)]
    if (count := min(threads.count(), len(slabs) // 2)) < 2:
        list(map(pack, slabs))
        return
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(pack, slabs))


def _pack_floats(weight: View, rank: int, result: Array) -> None:
    assert isinstance(weight.buffer, Weight)
    bits, width = f"u{result.itemsize}", result.shape[-1]  # numpy copies those faster than bf16.
    source = weight.over(weight.buffer.data()).view(bits)
    into = result.view(bits)
    into = into.reshape(*result.shape[: rank + 1], *source.shape[rank:-1], width, copy=False)
    axis = max(range(source.ndim), key=lambda a: abs(source.strides[a]) * (source.shape[a] > 1))
    by_columns = axis == source.ndim - 1

    def pack(slab: slice) -> None:
        part = source[(slice(None),) * axis + (slab,)]
        if by_columns:
            place = (slice(None),) * rank + (slice(slab.start // width, slab.stop // width),)
        else:
            place = (slice(None),) * (axis + (axis >= rank)) + (slab,)
        into[place] = _panelled(part, rank, width)
        release(part)

    _by_slabs(
        pack, source.shape[axis], source.size // source.shape[axis], width if by_columns else 1
    )


def _stays_packed(blocks: Blocks, weight: View, width: int) -> bool:
    """If it is one whole matrix or its transpose, in whole groups. Any other is held in bf16."""
    (depth, columns), (down, across) = weight.shape[-2:], weight.strides[-2:]
    is_whole = depth * columns == weight.buffer.size == math.prod(weight.shape)
    forms = {(columns, 1): (depth, columns), (1, depth): (columns, depth)}
    fits = forms.get((down, across)) == blocks.shape[-2:] and depth % GROUP == width % GROUP == 0
    stays = is_whole and fits and blocks.factors_exactly
    release(blocks.data)
    return stays


def _pack_blocks(
    blocks: Blocks,
    along_depth: bool,
    field: Callable[[Blocks], Array],
    in_a_byte: int,
    result: Array,
) -> None:
    into, width = result.reshape(result.shape[-3:], copy=False), result.shape[-1]

    def pack(slab: slice) -> None:
        part = blocks.rows(slab.start, slab.stop)
        matrix = field(part).T if along_depth else field(part)
        if in_a_byte == 2:
            matrix = matrix[0::2] & 15 | matrix[1::2] << 4
        if along_depth:
            into[slab.start // width : slab.stop // width] = _panelled(matrix, 0, width)
        else:
            into[:, slab.start // in_a_byte : slab.stop // in_a_byte] = _panelled(matrix, 0, width)
        release(part.data)

    _by_slabs(pack, blocks.shape[-2], blocks.shape[-1], 64)


def arranged(weight: View, order: Shape) -> View:
    """A copy whose axes lie in `order`."""

    def copy() -> Array:
        assert isinstance(weight.buffer, Weight)
        return np.ascontiguousarray(weight.over(weight.buffer.data()).transpose(order))

    shape = tuple(weight.shape[axis] for axis in order)
    return View.later(shape, weight.dtype, copy).permuted(np.argsort(order).tolist())
