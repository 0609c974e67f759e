"""Draw the manual's pictures: python samples/tiling_pictures.py [FOLDER]"""

import sys
from pathlib import Path

from tcomp.tiling import TensorTiler2D, visualize_shards

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "docs/pictures")
folder.mkdir(parents=True, exist_ok=True)


def saved_as(name):
    return {"file_path": folder / name, "show_plot": False}


# One pattern that takes every other 2x2 tile, and walks each by columns.
spaced = TensorTiler2D.step_tiler((8, 8), (2, 2), (2, 2), (2, 2), tile_col_major=True)
spaced[0].visualize(**saved_as("order.png"))

# Windows that share a border, and are cut short where the image ends.
windows = TensorTiler2D.simple_tiler((7, 9), (4, 4), overlap=(1, 1), ragged=True)
windows.visualize(plot_access_count=True, show_arrows=False, **saved_as("overlap.png"))

# The right operand of a matmul, with its columns of tiles dealt out to four columns of cores.
operand = TensorTiler2D.step_tiler(
    (1024, 1024), (128, 128), (8, 2), (1, 4), tile_group_col_major=True, prune_step=False
)
operand.visualize(**saved_as("large.png"))

# Neither side divides by the grid or by a tile.
visualize_shards((130, 101), (3, 2), **saved_as("shards.png"))

spaced.animate().save(folder / "sequence.gif", writer="pillow")
