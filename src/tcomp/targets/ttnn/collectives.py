"""The rows of ops between chips, and the DRAM that they take while they run.

Types and layouts are those in the documentation of ttnn 0.81.1's operations/ccl. A script spells
these ops by hand, since most take several calls.
"""

from collections.abc import Callable

from tcomp.core.dtypes import TILE, DType, Shape, ceil_div
from tcomp.layout.placement import Layout
from tcomp.targets.tenstorrent import STORABLE
from tcomp.targets.ttnn.needs import FLOATS, WORDS, Needs
from tcomp.targets.ttnn.row import Row

_SUMS = Needs(FLOATS)
_SLICES = Needs(WORDS, layout=None)
_COPIES = Needs(STORABLE, layout=None)

ROWS = (
    # Observed: pieces that meet inside a tile are tilized with padding, which refuses ui8.
    Row("all_gather", Needs((*WORDS, DType.U16), layout=None), copies=True),
    Row("all_reduce", _SUMS),
    Row("all_reduce_async", _SUMS),
    Row("reduce_scatter", _SUMS),
    Row("mesh_partition", _SLICES, copies=True),
    Row("point_to_point", _COPIES, copies=True),
    # The library lacks these. They are made of the others, and of ops on one chip.
    Row("all_reduce_extremum", Needs(WORDS), copies=True),
    Row("all_to_all", _SLICES, copies=True),
    Row("collective_broadcast", _COPIES, copies=True),
    Row("collective_permute", Needs(WORDS), copies=True),
)


def splits_tiles(piece: Shape, dim: int) -> bool:
    """Whether such pieces, side by side along `dim`, meet inside a tile.

    >>> splits_tiles((3, 32, 40), 0), splits_tiles((3, 32, 40), 1), splits_tiles((3, 32, 40), -1)
    (False, False, True)
    """
    return dim % len(piece) >= len(piece) - 2 and piece[dim] % TILE != 0


Scratch = Callable[[Shape, Layout, int, int], float]
"""From the operand's shape and layout, the op's dimension and the size of a group, how many times
the operand's bytes the op holds at its peak, beside the operand and the result."""


def _reduce_scatter(shape: Shape, layout: Layout, dim: int, count: int) -> float:
    """A line of chips keeps partial sums from both directions. A ring would need half of that."""
    return 2


def _all_gather(shape: Shape, layout: Layout, dim: int, count: int) -> float:
    """Pieces that would meet inside a tile each get a buffer, and are then concatenated."""
    return count if layout is Layout.TILE and splits_tiles(shape, dim) else 0


def _all_reduce(shape: Shape, layout: Layout, dim: int, count: int) -> float:
    """A reduce-scatter and an all-gather, if some dimension divides into whole tiles.

    If none does, every chip gathers all the tensors, in pieces and then joined, and sums them.

    >>> _all_reduce((32, 256), Layout.TILE, 0, 8), _all_reduce((32, 96), Layout.TILE, 0, 8)
    (1.125, 15)
    """
    *batch, rows, columns = (1, 1, *shape)
    units = (*batch, ceil_div(rows, TILE), ceil_div(columns, TILE))
    if layout is Layout.TILE and any(size % count == 0 for size in units):
        return 1 + 1 / count
    return 2 * count - 1


SCRATCH: dict[str, Scratch] = {
    "ttnn.reduce_scatter": _reduce_scatter,
    "ttnn.all_gather": _all_gather,
    "ttnn.all_reduce": _all_reduce,
    "ttnn.all_reduce_async": _all_reduce,
    "ttnn.all_reduce_extremum": lambda shape, layout, dim, count: count,  # All, gathered.
    "ttnn.all_to_all": lambda shape, layout, dim, count: 2,  # What it sends, and what it gets.
    "ttnn.collective_permute": lambda shape, layout, dim, count: 1,  # Zeros, or a stop on the way.
}
