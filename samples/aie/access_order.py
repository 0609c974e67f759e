"""The device writes a map of the order in which a tiling visits a matrix.

A core counts upward, and the host's transfers put each number where the tiler's patterns point.
"""

import numpy as np

import tcomp
from tcomp.tiling import TensorTiler2D

SHIM, CORE = (0, 0), (0, 2)


def access_order(tiles):
    """A design that writes the access order of a sequence of patterns of equal size."""
    count = int(np.prod(tiles[0].sizes))
    design = tcomp.Design("npu1_1col")
    design.object_fifo("numbers", CORE, [SHIM], (count,), "i32")
    counter = design.buffer(CORE, np.arange(count, dtype=np.int32))
    core = design.core(CORE)
    with core.loop(), core.holding("numbers") as (numbers,):
        core.map(lambda n: n, counter, out=numbers)
        core.map(lambda n: n + count, counter, out=counter)

    order = design.argument(tiles.tensor_dims, "i32")
    for tile in tiles:
        design.dma_memcpy_nd("numbers", order, tile, id=0)
        design.dma_wait("numbers")
    return design


if __name__ == "__main__":
    tiles = TensorTiler2D.group_tiler((8, 12), (2, 3), (2, 2), tile_col_major=True)
    (written,) = tcomp.compile(access_order(tiles)).run(np.full((8, 12), -1, np.int32))
    print(written)
    np.testing.assert_array_equal(written, tiles.access_order())
    print("The device's map is the tiler's.")
