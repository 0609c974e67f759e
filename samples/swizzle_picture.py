"""Draw where one tile of an f32 left operand is stored on gfx942. Needs matplotlib.

python samples/swizzle_picture.py docs/pictures/swizzle.png
"""

import sys

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

import tcomp

SOURCE = """
#lhs = #iree_encoding.encoding<operand_index = 0, op_type = matmul, element_types = [f32, f32, f32],
  user_indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                        affine_map<(m, n, k) -> (m, n)>], iteration_sizes = [16, 16, 16]>
func.func @pack(%x: tensor<16x16xi32>) -> tensor<16x16xi32, #lhs> {
  %0 = iree_encoding.set_encoding %x : tensor<16x16xi32> -> tensor<16x16xi32, #lhs>
  return %0 : tensor<16x16xi32, #lhs>
}
"""
LANE = 18
"""The lane whose elements are outlined."""


def panel(axes, lanes, labels, title):
    shade = 0.75 - 0.15 * (lanes % 2)[..., None]
    axes.imshow(shade + (1 - shade) * colormaps["tab10"](lanes // 16)[..., :3], aspect="auto")
    for (row, column), label in np.ndenumerate(labels):
        outline = {"fc": "white", "pad": 2} if lanes[row, column] == LANE else None
        axes.text(column, row, label, ha="center", va="center", size=7.5, bbox=outline)
    axes.set_title(title, size=11)


def main(path):
    binary = tcomp.compile(tcomp.parse(SOURCE), target="gfx942")
    elements = binary.run(np.arange(256, dtype=np.int32).reshape(16, 16))[0].ravel()
    addresses = np.argsort(elements).reshape(16, 16)

    figure = Figure((12, 5.2), layout="constrained")
    figure.suptitle(
        f"A left operand for MFMA_F32_16x16x4_F32, unrolled 4 times along K. Lane {LANE} is boxed."
    )
    tile, memory = figure.subplots(1, 2, width_ratios=(4, 5))
    panel(tile, addresses // 4, addresses // 4, "The tile: which lane holds each element")
    tile.set(xlabel="k (each instruction takes 4 columns)", ylabel="m")
    tile.set(xticks=range(16), yticks=range(16))
    tile.vlines([3.5, 7.5, 11.5], -0.5, 15.5, "black", lw=1)

    labels = np.array([f"{element // 16},{element % 16}" for element in elements])
    lanes = np.arange(256).reshape(16, 16) // 4
    panel(
        memory, lanes, labels.reshape(16, 16), "Its memory: which element (m,k) is at each address"
    )
    memory.set(xlabel="each lane loads 4 neighbours, 128 bits", ylabel="address")
    memory.set_xticks(range(0, 16, 4), [f"+{offset}" for offset in range(0, 16, 4)])
    memory.set_yticks(range(16), range(0, 256, 16))
    memory.vlines([3.5, 7.5, 11.5], -0.5, 15.5, "black", lw=1)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "swizzle.png")
