"""What it costs to regroup a tensor, in tiles that pass through DRAM, after `targets.rates`."""

import math
from collections.abc import Sequence

from tcomp.core.dtypes import TILE, Shape
from tcomp.layout.placement import Layout
from tcomp.targets.tenstorrent import matrix_shape
from tcomp.transforms.ttir.axes import picked

CALL = 250
"""For any kernel, or for one more matrix of a matmul's batch."""
_REGROUPED = 8
"""For a tile's worth of elements that a reshape moves row by row."""


def tiles(shape: Shape) -> int:
    return math.prod(matrix_shape(shape, Layout.TILE))


def reshape_price(source: Shape, result: Shape) -> float:
    """Nothing, if every tile stays as it is.

    >>> reshape_price((4, 64, 32), (256, 32)), reshape_price((32, 1, 32), (32, 32))
    (0, 291.0)
    """
    (rows, columns), (new_rows, new_columns) = ((1, 1, *shape)[-2:] for shape in (source, result))
    if columns == new_columns and (rows == new_rows or rows % TILE == new_rows % TILE == 0):
        return 0
    return CALL + tiles(source) + tiles(result) + _REGROUPED * math.prod(source) / TILE**2


def permute_price(shape: Shape, order: Sequence[int]) -> float:
    """Tiles move whole, unless an axis of the batch takes the place of one of theirs."""
    regroups = min(order[-2:]) < len(order) - 2
    moved = CALL + tiles(shape) + tiles(picked(shape, order))
    return moved + regroups * _REGROUPED * math.prod(shape) / TILE**2
