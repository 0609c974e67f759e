"""Access patterns for DMA engines: tilers that make them, and ways to chain, split and draw them.

The names and signatures are those of mlir-aie's `taplib`, from before and after its renaming.
Every refusal is both a `ValueError`, as it is there, and a `tcomp.Error`.
"""

from collections.abc import Sequence

from tcomp.core.files import PathLike
from tcomp.tiling.patterns import TensorTile, TensorTileSequence
from tcomp.tiling.sharding import Sharding
from tcomp.tiling.tilers import TensorTiler, TensorTiler2D

TensorAccessPattern = TensorTile
TensorAccessSequence = TensorTileSequence

__all__ = [
    "TensorAccessPattern",
    "TensorAccessSequence",
    "TensorTile",
    "TensorTileSequence",
    "TensorTiler",
    "TensorTiler2D",
    "visualize_shards",
]


def visualize_shards(
    tensor_dims: Sequence[int],
    grid: Sequence[int],
    *,
    tiled: bool = True,
    strategy: str | None = None,
    title: str | None = None,
    file_path: PathLike | None = None,
    show_plot: bool = True,
) -> None:
    """Draw a tensor cut into shards, and what each core stores: its shard, and padding.

    The shards are as even as can be, unless `strategy` is TTNN's "height", "width" or "block".
    """
    from tcomp.tiling.pictures import figures, shards

    sharding = Sharding.of(tensor_dims, grid, tiled, strategy)
    with figures.picture(file_path, show_plot) as figure:
        shards.draw(figure, sharding, str(sharding) if title is None else title)
