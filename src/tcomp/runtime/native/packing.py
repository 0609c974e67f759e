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
from tcomp.runtime.native.processors import Vectors
from tcomp.runtime.native.views import View, Weight
from tcomp.runtime.weights import Shared

_SLAB = 1 << 18
"""Elements."""


class Packer:
    """Packs a program's weights, each once, into one block of memory: that has the fewest pages.

    The layout is the same for any number of rows, so programs that share a weight share its panels.
    """

    def __init__(self, vectors: Vectors, shared: Shared) -> None:
        self._vectors, self._shared = vectors, shared
        self._packed: dict[tuple[View, int, int], Packed] = {}
        self._block = Block()

    def panels(self, weight: View, depth_axes: int, tile: Tile) -> Packed:
        """`weight` is ... x Depth x Columns, and its depth may have several axes."""
        assert isinstance(weight.buffer, Weight)
        rank, width = len(weight.shape) - depth_axes - 1, tile.width // tile.strips
        leading = weight.shape[:rank]
        batch = [size if weight.varies(axis) else 1 for axis, size in enumerate(leading)]
        own = weight.sliced([*map(slice, batch), *[slice(None)] * (depth_axes + 1)])
        matrices = own.reshaped((*(size for size in batch if size > 1), *own.shape[rank:]))
        assert matrices
        if (key := (matrices, depth_axes, width)) not in self._packed:
            how = "panels", *matrices[1:], depth_axes, width
            pack = partial(self._pack, *key)
            self._packed[key] = self._shared.form(weight.buffer.number, how, pack)

        def repeated(view: View) -> View:
            each = view.reshaped((*batch, *view.shape[-3:]))
            assert each
            return each.broadcast((*leading, *view.shape[-3:]))

        return self._packed[key].mapped(repeated)

    def finish(self) -> None:
        """From now on, a weight's first form goes as soon as its panels are made."""
        self._packed.clear()

    def _pack(self, weight: View, depth_axes: int, width: int) -> Packed:
        """In strips of that width, and enough of them for the widest tile."""
        assert isinstance(weight.buffer, Weight)
        rank, columns = len(weight.shape) - depth_axes - 1, weight.shape[-1]
        depth, widest = math.prod(weight.shape[rank:-1]), Tile.of(self._vectors, 1, columns)
        outer = (*weight.shape[:rank], round_up(columns, widest.width) // width)

        def view(shape: Shape, dtype: DType, fill: Callable[[Array], object]) -> View:
            room = self._block.reserve((*outer, *shape), dtype.numpy)

            def make() -> Array:
                result, filled = room(), ceil_div(columns, width)
                fill(result[..., :filled, :, :])
                result[..., filled:, :, :] = 0
                return result

            return View.later((*outer, *shape), dtype, make)

        blocks = weight.buffer.blocks
        if not (blocks and depth_axes == 1 and _stays_packed(blocks, weight, width)):
            return Packed(view((depth, width), weight.dtype, partial(_pack_floats, weight, rank)))
        along_depth, in_a_byte = weight.strides[-2] == 1, 8 // FORMATS[blocks.format]
        fill = partial(_pack_blocks, blocks, along_depth)
        integers = view(
            (depth // in_a_byte, width), DType.I8, partial(fill, Blocks.integers, in_a_byte)
        )
        shape = (depth // GROUP, width) if along_depth else (depth, width // GROUP)
        scales = view(shape, DType.U8, partial(fill, _exponents, 1))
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
    """If it is all the matrices or their transposes, in whole groups. Any other is held in bf16."""
    *batch, depth, columns = range(len(weight.shape))
    forms = weight, weight.permuted([*batch, columns, depth])
    fits = any(form.is_whole and form.shape[-2:] == blocks.shape[-2:] for form in forms)
    stays = fits and weight.shape[depth] % GROUP == width % GROUP == 0 and blocks.factors_exactly
    release(blocks.data)
    return stays


def _exponents(blocks: Blocks) -> Array:
    """Of the scales, which are powers of two."""
    return blocks.scales().view(np.uint16) >> 7


def _pack_blocks(
    blocks: Blocks,
    along_depth: bool,
    field: Callable[[Blocks], Array],
    in_a_byte: int,
    result: Array,
) -> None:
    width = result.shape[-1]

    def pack(matrix: Blocks, into: Array, slab: slice) -> None:
        part = matrix.rows(slab.start, slab.stop)
        values = field(part).T if along_depth else field(part)
        if in_a_byte == 2:
            values = values[0::2] & 15 | values[1::2] << 4
        if along_depth:
            into[slab.start // width : slab.stop // width] = _panelled(values, 0, width)
        else:
            into[:, slab.start // in_a_byte : slab.stop // in_a_byte] = _panelled(values, 0, width)
        release(part.data)

    for matrix, at in zip(blocks.matrices(), np.ndindex(result.shape[:-3]), strict=True):
        _by_slabs(partial(pack, matrix, result[at]), blocks.shape[-2], blocks.shape[-1], 64)


def arranged(weight: View, order: Shape) -> View:
    """A copy whose axes lie in `order`."""

    def copy() -> Array:
        assert isinstance(weight.buffer, Weight)
        return np.ascontiguousarray(weight.over(weight.buffer.data()).transpose(order))

    shape = tuple(weight.shape[axis] for axis in order)
    return View.later(shape, weight.dtype, copy).permuted(np.argsort(order).tolist())
