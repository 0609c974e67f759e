"""The tilers: sequences of patterns that cover a tensor."""

import math
from collections.abc import Sequence
from itertools import product
from typing import TypedDict, Unpack

from tcomp.core.dtypes import format_shape
from tcomp.layout.access import Access, row_major_strides
from tcomp.tiling import checks
from tcomp.tiling.checks import TilingError
from tcomp.tiling.groups import Axis, Traversal
from tcomp.tiling.patterns import TensorTile, TensorTileSequence


class _Extensions(TypedDict, total=False):
    """The keywords of `step_tiler` that mlir-aie lacks."""

    overlap: Sequence[int] | None
    ragged: bool
    tile_order: Sequence[int] | None
    tile_group_order: Sequence[int] | None
    iter_order: Sequence[int] | None


class TensorTiler:
    """Tilers for a tensor of any rank. A pattern has two dimensions for each axis.

    >>> for tile in TensorTiler.simple_tiler((2, 9), (2, 4), overlap=(0, 1), ragged=True):
    ...     print(tile.offset, tile.sizes, tile.strides)
    0 [1, 1, 2, 4] [0, 0, 9, 1]
    3 [1, 1, 2, 4] [0, 0, 9, 1]
    6 [1, 1, 2, 3] [0, 0, 9, 1]
    """

    def __init__(self) -> None:
        name = type(self).__name__
        raise TilingError(f"{name} has no instances; call a tiler, such as {name}.simple_tiler")

    @classmethod
    def simple_tiler(
        cls,
        tensor_dims: Sequence[int],
        tile_dims: Sequence[int] | None = None,
        tile_col_major: bool = False,
        iter_col_major: bool = False,
        pattern_repeat: int = 1,
        prune_step: bool = True,
        **extensions: Unpack[_Extensions],
    ) -> TensorTileSequence:
        """A pattern for each tile, which by default is the whole tensor. See `step_tiler`."""
        return cls.group_tiler(
            tensor_dims,
            tensor_dims if tile_dims is None else tile_dims,
            tile_col_major=tile_col_major,
            iter_col_major=iter_col_major,
            pattern_repeat=pattern_repeat,
            prune_step=prune_step,
            **extensions,
        )

    @classmethod
    def group_tiler(
        cls,
        tensor_dims: Sequence[int],
        tile_dims: Sequence[int],
        tile_group_dims: Sequence[int] | None = None,
        tile_col_major: bool = False,
        tile_group_col_major: bool = False,
        iter_col_major: bool = False,
        pattern_repeat: int = 1,
        allow_partial: bool = False,
        prune_step: bool = True,
        **extensions: Unpack[_Extensions],
    ) -> TensorTileSequence:
        """A pattern for each block of `tile_group_dims` adjacent tiles. See `step_tiler`."""
        return cls.step_tiler(
            tensor_dims,
            tile_dims,
            tile_group_dims,
            tile_col_major=tile_col_major,
            tile_group_col_major=tile_group_col_major,
            iter_col_major=iter_col_major,
            allow_partial=allow_partial,
            pattern_repeat=pattern_repeat,
            prune_step=prune_step,
            **extensions,
        )

    @classmethod
    def step_tiler(
        cls,
        tensor_dims: Sequence[int],
        tile_dims: Sequence[int],
        tile_group_repeats: Sequence[int] | None,
        tile_group_steps: Sequence[int] | None = None,
        tile_col_major: bool = False,
        tile_group_col_major: bool = False,
        iter_col_major: bool = False,
        allow_partial: bool = False,
        pattern_repeat: int = 1,
        prune_step: bool = True,
        *,
        overlap: Sequence[int] | None = None,
        ragged: bool = False,
        tile_order: Sequence[int] | None = None,
        tile_group_order: Sequence[int] | None = None,
        iter_order: Sequence[int] | None = None,
    ) -> TensorTileSequence:
        """A pattern for each group of `tile_group_repeats` tiles, `tile_group_steps` tiles apart.

        Three things are walked in row-major order: the elements of a tile (`tile_`), the tiles
        of a group (`tile_group_`) and the groups (`iter_`). For each, `col_major` reverses the
        axes, or `order` lists them from the slowest.

        `pattern_repeat` runs each pattern that many times. `overlap` is the elements that
        neighbouring tiles share. At the far edges, `allow_partial` permits groups of fewer tiles
        and `ragged` tiles of fewer elements. Without `prune_step`, tiles that are walked as one
        long tile still keep a dimension between them.
        """
        shape = checks.dims("tensor_dims", tensor_dims)
        cls._check_shape(shape)
        axes = list(
            map(
                Axis,
                shape,
                _per_axis("tile_dims", checks.dims("tile_dims", tile_dims), shape, 1),
                _per_axis("overlap", overlap, shape, 0),
                _per_axis("the tiles of a group", tile_group_repeats, shape, 1),
                _per_axis("tile_group_steps", tile_group_steps, shape, 1),
            )
        )
        for index, axis in enumerate(axes):
            _check_axis(
                axis, f"axis {index} of {format_shape(tuple(shape))}", ragged, allow_partial
            )
        checks.pattern_count(math.prod(axis.group_count for axis in axes))
        traversal = Traversal(
            row_major_strides(shape),
            _order("tile_group", tile_group_order, tile_group_col_major, len(shape)),
            _order("tile", tile_order, tile_col_major, len(shape)),
            checks.integer("pattern_repeat", pattern_repeat, 1),
            fuse=prune_step,
        )
        order = _order("iter", iter_order, iter_col_major, len(shape))
        places = [order.index(axis) for axis in range(len(shape))]
        return TensorTileSequence.from_tiles(
            cls._pattern(shape, traversal.access([groups[place] for place in places]))
            for groups in product(*(axes[axis].groups() for axis in order))
        )

    @staticmethod
    def _check_shape(shape: Sequence[int]) -> None:
        """Any shape will do."""

    @staticmethod
    def _pattern(shape: Sequence[int], access: Access) -> TensorTile:
        return TensorTile(shape, access.offset, list(access.sizes), list(access.strides))


class TensorTiler2D(TensorTiler):
    """Tilers for a matrix, whose patterns all have the four dimensions of a host transfer.

    >>> for tile in TensorTiler2D.step_tiler((2, 8), (2, 2), (1, 2), (1, 2)):
    ...     print(tile.offset, tile.sizes, tile.strides)
    0 [1, 2, 2, 2] [0, 4, 8, 1]
    2 [1, 2, 2, 2] [0, 4, 8, 1]
    """

    @staticmethod
    def _check_shape(shape: Sequence[int]) -> None:
        if len(shape) != 2:
            raise TilingError(
                f"TensorTiler2D tiles a matrix, but the tensor is {format_shape(tuple(shape))}; "
                f"TensorTiler takes any rank"
            )

    @staticmethod
    def _pattern(shape: Sequence[int], access: Access) -> TensorTile:
        if len(access.sizes) > 4:
            raise TilingError(
                f"TensorTiler2D's patterns have 4 dimensions, but pattern_repeat needs a fifth in "
                f"{access}; TensorTiler allows that, and legalize() splits it"
            )
        return TensorTiler._pattern(shape, access)


def _per_axis(
    name: str, values: Sequence[int] | None, shape: Sequence[int], least: int
) -> Sequence[int]:
    found = [least] * len(shape) if values is None else checks.dims(name, values, least)
    if len(found) != len(shape):
        raise TilingError(
            f"{name} needs a number for each axis of {format_shape(tuple(shape))}, but is {values}"
        )
    return found


def _check_axis(axis: Axis, place: str, ragged: bool, allow_partial: bool) -> None:
    tiles = f"tiles of {axis.tile}" + (f" that overlap by {axis.overlap}" if axis.overlap else "")
    if axis.pitch < 1:
        raise TilingError(f"an overlap must be less than a tile, but {place} has {tiles}")
    if axis.is_ragged and not ragged:
        raise TilingError(
            f"{place} does not divide into {tiles}; allow ragged tiles to cut the last"
        )
    if axis.whole_tiles % axis.block and not allow_partial:
        raise TilingError(
            f"{place} has {axis.whole_tiles} whole {tiles}, which do not divide into groups of "
            f"{axis.repeats} at a step of {axis.step}; allow partial groups to shorten the last"
        )


def _order(level: str, order: Sequence[int] | None, col_major: bool, rank: int) -> Sequence[int]:
    if order is None:
        return range(rank)[:: -1 if col_major else 1]
    if col_major:
        raise TilingError(f"{level}_order and {level}_col_major both set one order; give one")
    found = checks.integers(f"{level}_order", order, 0)
    if sorted(found) != list(range(rank)):
        raise TilingError(f"{level}_order must list each of {rank} axes once, but is {order}")
    return found
