"""Packed layouts: a tensor cut into tiles, whose own axes are then split and reordered.

Both steps only give each index more digits, and store those in some order. So a packing is a list
of digits, and a `Layout` like any other.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from tcomp.core.dtypes import Shape, ceil_div, format_shape
from tcomp.core.errors import Error
from tcomp.layout.access import row_major_strides
from tcomp.layout.maps import Layout


class Place(NamedTuple):
    """A stored axis. It holds the digit `index // step % size` of the index on a logical axis."""

    axis: int
    step: int
    size: int


@dataclass(frozen=True)
class Packing:
    """The five fields by which IREE describes a layout. The last two are the swizzle.

    Here 64 elements go in tiles of 16. Each tile is split into 2x8, and stored as 8x2:

    >>> packing = Packing((0,), (16,), (0,), expand_shape=((2, 8),), permutation=(1, 0))
    >>> packing.places((64,))
    (Place(axis=0, step=16, size=4), Place(axis=0, step=1, size=8), Place(axis=0, step=8, size=2))
    >>> [packing.layout((64,)).address(index) for index in (0, 1, 8, 16)]
    [0, 2, 1, 16]
    """

    inner_dims_pos: Shape
    """The axes that are tiled."""
    inner_tiles: Shape
    outer_dims_perm: Shape
    """The order of the axes that count tiles."""
    expand_shape: tuple[Shape, ...]
    """The factors of each tile size, outermost first."""
    permutation: Shape
    """The order of all those factors, as `numpy.transpose` takes it."""

    def __post_init__(self) -> None:
        axes, tiles = list(self.inner_dims_pos), list(self.inner_tiles)
        order = list(self.outer_dims_perm)
        if sorted(order) != list(range(len(order))):
            raise Error(f"outer_dims_perm {order} is not a permutation")
        if len(set(axes) & set(order)) != len(axes):
            raise Error(f"inner_dims_pos {axes} must be distinct axes below rank {len(order)}")
        if len(tiles) != len(axes) or min(tiles, default=1) < 1:
            raise Error(f"each of the axes {axes} needs one positive tile size, got {tiles}")
        factors = list(map(list, self.expand_shape))
        if list(map(math.prod, factors)) != tiles or any(min(f, default=0) < 1 for f in factors):
            raise Error(f"the swizzle's factors {factors} must multiply to the tiles {tiles}")
        if sorted(self.permutation) != list(range(sum(map(len, factors)))):
            raise Error(f"{list(self.permutation)} does not permute the factors {factors}")

    @staticmethod
    @lru_cache(maxsize=1024)
    def tiled(axes: Shape, tiles: Shape, order: Shape) -> "Packing":
        """With no swizzle."""
        return Packing(axes, tiles, order, tuple((t,) for t in tiles), tuple(range(len(tiles))))

    @staticmethod
    def plain(rank: int) -> "Packing":
        return Packing.tiled((), (), tuple(range(rank)))

    def fields(self) -> dict[str, Any]:
        return dict(vars(self))

    @property
    def rank(self) -> int:
        return len(self.outer_dims_perm)

    @property
    def is_plain(self) -> bool:
        return self == Packing.plain(self.rank)

    def tile(self, axis: int) -> int:
        return dict(zip(self.inner_dims_pos, self.inner_tiles, strict=True)).get(axis, 1)

    def tile_places(self) -> list[Place]:
        """The stored axes of one tile, outermost first."""
        factors = [
            Place(axis, step, size)
            for axis, sizes in zip(self.inner_dims_pos, self.expand_shape, strict=True)
            for step, size in zip(row_major_strides(sizes), sizes, strict=True)
        ]
        return [factors[position] for position in self.permutation]

    @lru_cache(maxsize=4096)  # noqa: B019  A packing is a few numbers, and may as well be kept.
    def places(self, shape: Shape) -> tuple[Place, ...]:
        """All the stored axes of a tensor, outermost first."""
        if len(shape) != self.rank:
            raise Error(f"a layout for rank {self.rank} cannot hold {format_shape(shape)}")
        steps = ((axis, self.tile(axis)) for axis in self.outer_dims_perm)
        outer = (Place(axis, step, ceil_div(shape[axis], step)) for axis, step in steps)
        return (*outer, *self.tile_places())

    def stored_shape(self, shape: Shape) -> Shape:
        return tuple(place.size for place in self.places(shape))

    def padded_shape(self, shape: Shape) -> Shape:
        return tuple(ceil_div(size, self.tile(a)) * self.tile(a) for a, size in enumerate(shape))

    def logical_order(self) -> list[int]:
        """The transpose of the stored axes that gathers each axis's digits, the greatest first."""
        inner = self.tile_places()
        keys = [(axis, -math.inf) for axis in self.outer_dims_perm]
        keys += [(place.axis, -place.step) for place in inner]
        return sorted(range(len(keys)), key=keys.__getitem__)

    def layout(self, shape: Shape) -> Layout:
        stored = Layout(self.stored_shape(shape)).transpose(self.logical_order())
        return stored.reshape(self.padded_shape(shape)).slice((0,) * self.rank, shape)

    def select(self, axes: Sequence[int | None]) -> "Packing":
        """For a tensor whose axis i is our axis `axes[i]`, or for None a new and untiled one.

        The digits that remain keep their order. A broadcast operand is stored so:

        >>> matrix = Packing((0, 1), (16, 64), (1, 0), ((2, 8), (4, 16)), (1, 3, 0, 2))
        >>> print(matrix.select([0]))
        tiles [16] of axes [0], outer order [0], split [[2, 8]], permuted [1, 0]
        """
        kept = [i for i, axis in enumerate(self.inner_dims_pos) if axis in axes]
        owners = chain.from_iterable([i] * len(sizes) for i, sizes in enumerate(self.expand_shape))
        factors = [position for position, owner in enumerate(owners) if owner in kept]
        return Packing(
            tuple(axes.index(self.inner_dims_pos[i]) for i in kept),
            tuple(self.inner_tiles[i] for i in kept),
            (
                *(i for i, axis in enumerate(axes) if axis is None),
                *(axes.index(axis) for axis in self.outer_dims_perm if axis in axes),
            ),
            tuple(self.expand_shape[i] for i in kept),
            tuple(factors.index(position) for position in self.permutation if position in factors),
        )

    def __str__(self) -> str:
        return (
            f"tiles {list(self.inner_tiles)} of axes {list(self.inner_dims_pos)}, "
            f"outer order {list(self.outer_dims_perm)}, "
            f"split {list(map(list, self.expand_shape))}, permuted {list(self.permutation)}"
        )
