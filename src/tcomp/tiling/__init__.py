"""Access patterns for DMA engines: tilers that make them, and ways to chain, split and draw them.

The names and signatures are those of mlir-aie's `taplib`, from before and after its renaming.
Every refusal is both a `ValueError`, as it is there, and a `tcomp.Error`.
"""

from tcomp.tiling.patterns import TensorTile, TensorTileSequence
from tcomp.tiling.sharding import visualize_shards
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
