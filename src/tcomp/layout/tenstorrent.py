"""Tenstorrent's storage layouts: shards on a grid of cores, or pages dealt out over banks."""

import math
from dataclasses import dataclass
from functools import cached_property

from tcomp.core.dtypes import TILE, Shape, ceil_div, format_shape, round_up
from tcomp.core.errors import Error
from tcomp.layout.access import Access, row_major_strides
from tcomp.layout.descriptors import visits_nothing_twice
from tcomp.layout.maps import Digit, IndexMap, Layout
from tcomp.layout.placement import LinearMap

FACE = 16
"""A tile is 2x2 faces in row-major order, and each face is 16x16 elements in row-major order."""


def collapse(shape: Shape, *, pad_to: int = 1) -> LinearMap:
    """The default map onto two axes, which merges all dimensions but the last.

    >>> collapse((2, 3, 64, 128))  # (d0 * 192 + d1 * 64 + d2, d3)
    ((192, 64, 1, 0), (0, 0, 0, 1))

    A tiled TTNN layout starts each matrix on a new tile:

    >>> collapse((2, 3, 5), pad_to=TILE)
    ((32, 1, 0), (0, 0, 1))
    """
    if not shape:
        return ((), ())
    rows = (*shape[:-2], *(round_up(height, pad_to) for height in shape[-2:-1]))
    return ((*row_major_strides(rows), 0), (*(0 for _ in rows), 1))


@dataclass(frozen=True)
class Storage:
    """A tensor stored in banks of equal size. A bank is a core's L1 or a DRAM channel.

    `linear` sends a logical index to a physical position. The physical space is cut into a `grid`
    of shards, numbered in row-major order, and if `tiled` each shard is padded to whole tiles.
    Shard n lives in bank n, unless the tensor is interleaved: then it is a single shard, and its
    page n (a tile, or a row) lives in bank n modulo the number of banks.

    >>> storage = Storage.sharded((2, 3, 64, 128), grid=(2, 2), tiled=True)
    >>> storage.extent, storage.shard, storage.stored_shard
    ((384, 128), (192, 64), (6, 2))

    Element (0, 0, 17, 97) is at (17, 33) on core 1: tile 1, face 2, row 1, column 1.

    >>> divmod(storage.layout().address(17 * 128 + 97), storage.bank_size)
    (1, 1553)
    """

    shape: Shape
    linear: LinearMap
    grid: Shape
    shard: Shape
    """The part of the physical space that one shard covers, in scalars, before tile padding."""
    tiled: bool
    interleave: int | None = None
    """The number of banks that the pages are dealt over."""

    @staticmethod
    def sharded(
        shape: Shape, grid: Shape, *, tiled: bool, linear: LinearMap | None = None
    ) -> "Storage":
        """The shards are as even as can be, whether or not that is whole tiles.

        >>> Storage.sharded((53, 63), (3, 2), tiled=True).shard
        (18, 32)
        """
        linear = collapse(shape) if linear is None else linear
        _check_grid(grid, linear)
        shard = tuple(map(ceil_div, _extent(shape, linear), grid))
        return Storage(shape, linear, grid, shard, tiled)

    @staticmethod
    def by_strategy(shape: Shape, strategy: str, cores: Shape, *, tiled: bool) -> "Storage":
        """TTNN's "height", "width" or "block" sharding, in which tiled shards are whole tiles.

        >>> storage = Storage.by_strategy((2, 40, 70), "height", (2, 2), tiled=True)
        >>> storage.grid, storage.shard
        ((4, 1), (32, 96))
        """
        unit = TILE if tiled else 1
        linear = collapse(shape, pad_to=unit)
        _check_grid(cores, linear)
        grids = {"height": (math.prod(cores), 1), "width": (1, math.prod(cores)), "block": cores}
        if strategy not in grids:
            raise Error(f"sharding is by height, width or block, not by {strategy!r}")
        even = map(ceil_div, _extent(shape, linear), grids[strategy])
        shard = tuple(round_up(size, unit) for size in even)
        return Storage(shape, linear, grids[strategy], shard, tiled)

    @staticmethod
    def interleaved(
        shape: Shape, banks: int, *, tiled: bool, linear: LinearMap | None = None, align: int = 1
    ) -> "Storage":
        """Pages dealt round-robin. Rows are padded to a multiple of `align` elements.

        >>> storage = Storage.interleaved((2, 3, 40, 70), 12, tiled=True)
        >>> storage.stored_shard, storage.bank_size // 1024
        ((12, 3), 3)
        """
        linear = collapse(shape, pad_to=TILE if tiled else 1) if linear is None else linear
        *rows, width = _extent(shape, linear)
        shard = (*rows, width if tiled else round_up(width, align))
        return Storage(shape, linear, (1,) * len(linear), shard, tiled, banks)

    def __post_init__(self) -> None:
        _check_grid(self.grid, self.linear)
        if self.tiled and len(self.grid) < 2:
            raise Error("a tiled layout needs two physical axes, but its map has one")
        if self.interleave is not None and (self.interleave < 1 or math.prod(self.grid) > 1):
            raise Error(
                f"an interleaved layout is one shard over at least one bank, "
                f"but this is {format_shape(self.grid)} shards over {self.interleave}"
            )
        if len(self.shard) != len(self.grid) or any(
            count * size < needed
            for count, size, needed in zip(self.grid, self.shard, self.extent, strict=True)
        ):
            raise Error(
                f"{format_shape(self.grid)} shards of {format_shape(self.shard)} do not cover "
                f"{format_shape(self.shape)}, which is stored as {format_shape(self.extent)}"
            )
        if math.prod(self.shape) and not visits_nothing_twice(self.positions):
            raise Error(
                f"a layout's map must keep the dimensions of {format_shape(self.shape)} apart, "
                f"but with coefficients {[list(row) for row in self.linear]} they overlap"
            )

    @cached_property
    def extent(self) -> Shape:
        """The shape of the physical space, in scalars."""
        return _extent(self.shape, self.linear)

    @cached_property
    def positions(self) -> Access:
        """Each element's row-major position in the physical space."""
        units = row_major_strides(self.extent)
        strides = (
            sum(row[dim] * unit for row, unit in zip(self.linear, units, strict=True))
            for dim in range(len(self.shape))
        )
        return Access(0, self.shape, tuple(strides))

    @property
    def stored_shard(self) -> Shape:
        """The shape of a shard's memref: in tiles if it is tiled, and otherwise in scalars."""
        if not self.tiled:
            return self.shard
        return (*self.shard[:-2], *(ceil_div(size, TILE) for size in self.shard[-2:]))

    @property
    def banks(self) -> int:
        return self.interleave or math.prod(self.grid)

    @property
    def page_size(self) -> int:
        """The elements in a tile, or in a row of a shard."""
        return TILE * TILE if self.tiled else self.shard[-1]

    @property
    def bank_size(self) -> int:
        """The elements to allocate in every bank, padding included."""
        return ceil_div(self._pages, self.interleave or 1) * self.page_size

    @property
    def _pages(self) -> int:
        """In one shard."""
        return math.prod(self.stored_shard if self.tiled else self.shard[:-1])

    def layout(self, pitch: int | None = None) -> Layout:
        """With addresses `bank * pitch + offset`. By default the banks lie end to end."""
        if not math.prod(self.shape):
            return Layout(self.shape)
        pitch = self.bank_size if pitch is None else pitch
        chain = [IndexMap.of(self.positions), self._shard_map(pitch)]
        if self.interleave:
            page = self.page_size
            dealing = (Digit(self.interleave * page, page), Digit(page, pitch), Digit(1, 1))
            chain.append(IndexMap(self._pages * page, dealing))
        return Layout(self.shape, tuple(chain))

    def _shard_map(self, pitch: int) -> IndexMap:
        """From a physical position to its shard, and its place in that shard."""
        cell = TILE * TILE if self.tiled else 1
        within = [[(1, stride * cell)] for stride in row_major_strides(self.stored_shard)]
        if self.tiled:
            within[-2] = [(TILE, self.stored_shard[-1] * cell), (FACE, FACE * TILE), (1, FACE)]
            within[-1] = [(TILE, cell), (FACE, FACE * FACE), (1, 1)]
        units, neighbours = row_major_strides(self.extent), row_major_strides(self.grid)
        digits = (
            Digit(step * unit, stride)
            for axis, unit in enumerate(units)
            for step, stride in [(self.shard[axis], neighbours[axis] * pitch), *within[axis]]
        )
        return IndexMap(math.prod(self.extent), tuple(digits))


def _check_grid(grid: Shape, linear: LinearMap) -> None:
    if len(grid) != len(linear) or min(grid, default=0) < 1:
        raise Error(
            f"a grid needs a positive size for each of its map's {len(linear)} results, "
            f"but is {list(grid)}"
        )


def _extent(shape: Shape, linear: LinearMap) -> Shape:
    if not linear or any(len(row) != len(shape) or min((0, *row, *shape)) < 0 for row in linear):
        raise Error(
            f"a layout's map needs a coefficient of 0 or more for each dimension of "
            f"{format_shape(shape)}, but has {[list(row) for row in linear]}"
        )
    used = ([dim for dim in zip(shape, row, strict=True) if dim[1]] for row in linear)
    return tuple(Access.of(0, dims).end for dims in used)
