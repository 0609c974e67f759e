"""A matmul on all sixteen cores of npu1, written by hand.

A tile of A is broadcast along a row of cores and a tile of B along a column. Each core sums one
tile of C, and a column's memory tile joins its four. On the way, the memory tiles cut each tile
into the blocks that a core's multiplier takes at once.
"""

import ml_dtypes
import numpy as np

import tcomp
from tcomp.tiling import TensorTiler2D

ROWS = COLUMNS = 4
m, k, n = 64, 64, 32  # A core's tiles.
r, s, t = 4, 8, 4  # The multiplier's blocks, for bf16.


def blocks(tile, block):
    """The walk over a row-major tile that takes it block by block."""
    (walk,) = TensorTiler2D.group_tiler(tile, block, np.floor_divide(tile, block))
    return walk


def whole_array_matmul(M, K, N):
    design = tcomp.Design("npu1_4col")
    for i in range(COLUMNS):
        shim, memory = (i, 0), (i, 1)
        row, column = [(j, 2 + i) for j in range(COLUMNS)], [(i, 2 + j) for j in range(ROWS)]
        design.object_fifo(f"a{i}", shim, [memory], (m, k), "bf16")
        design.object_fifo(f"b{i}", shim, [memory], (k, n), "bf16")
        a_blocks, b_blocks = blocks((m, k), (r, s)), blocks((k, n), (s, t))
        design.object_fifo(
            f"row{i}", memory, row, (m // r, k // s, r, s), "bf16", to_stream=a_blocks
        )
        design.object_fifo(
            f"column{i}", memory, column, (k // s, n // t, s, t), "bf16", to_stream=b_blocks
        )
        design.link([f"a{i}"], [f"row{i}"])
        design.link([f"b{i}"], [f"column{i}"])

        parts, c_blocks = [f"c{i}_{j}" for j in range(ROWS)], blocks((m, n), (r, t))
        for part, core in zip(parts, column, strict=True):
            design.object_fifo(
                part, core, [memory], (m // r, n // t, r, t), "f32", from_stream=c_blocks
            )
        design.object_fifo(f"c{i}", memory, [shim], (ROWS * m, n), "f32")
        design.link(parts, [f"c{i}"])

    for i, j in np.ndindex(COLUMNS, ROWS):
        core = design.core((i, 2 + j))
        with core.loop(), core.holding(f"c{i}_{j}") as (c,):
            core.fill(0, out=c)
            with core.loop(K // k), core.holding(f"row{j}", f"column{i}") as (a, b):
                core.contract("MKmk,KNkn->MNmn", a, b, out=c)

    A, B = design.argument((M, K), "bf16"), design.argument((K, N), "bf16")
    C = design.argument((M, N), "f32")
    turns = N // (COLUMNS * n)  # The tiles of C that a core sums for each band of rows.
    a_tiles = TensorTiler2D.group_tiler((M, K), (m, k), (1, K // k), pattern_repeat=turns)
    b_tiles = TensorTiler2D.step_tiler(
        (K, N), (k, n), (K // k, turns), (1, COLUMNS), tile_group_col_major=True
    )
    c_tiles = TensorTiler2D.step_tiler((M, N), (ROWS * m, n), (1, turns), (1, COLUMNS))
    for band in range(M // (ROWS * m)):
        for i in range(COLUMNS):
            design.dma_memcpy_nd(f"a{i}", A, a_tiles[band * ROWS + i], id=0)
            design.dma_memcpy_nd(f"b{i}", B, b_tiles[i], id=1)
            design.dma_memcpy_nd(f"c{i}", C, c_tiles[band * COLUMNS + i], id=2)
        design.dma_wait(*(f"c{i}" for i in range(COLUMNS)))
    return design


if __name__ == "__main__":
    binary = tcomp.compile(whole_array_matmul(512, 512, 512))
    a, b = np.random.default_rng(0).integers(-8, 8, (2, 512, 512)).astype(ml_dtypes.bfloat16)
    *_, c = binary.run(a, b, np.zeros((512, 512), np.float32))
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    print("C is A @ B. The host's transfers:", binary.summary()["programs"][0]["transfers"])
