"""The kernels for packed tensors, in the default mode."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, Shape
from tcomp.layout.swizzle import Packing
from tcomp.runtime.kernels.kernel import Kernel
from tcomp.runtime.kernels.linalg.generic import contract, is_zero, on_loops
from tcomp.runtime.kernels.linalg.kernels import packed, unpacked
from tcomp.targets.mma import ACC, LHS, RHS, TiledMMA


class TiledMatmul:
    """`inner_tiled` as one call of BLAS, on tiles that are read as small matrices."""

    def __init__(self, op: Op, program: Program) -> None:
        self.mma = TiledMMA.of(**op.attributes["kind"])
        self._outer: Sequence[Shape] = op.attributes["loops"]
        self._packings = list(map(self.mma.packing, (LHS, RHS, ACC)))

    def matrices(self, tiles: Array, operand: int, rank: int) -> Array:
        """`tiles`, with two axes after the `rank` that count them."""
        packing, outer = self._packings[operand], tiles.shape[:rank]
        tiles = tiles.reshape(*outer, *(place.size for place in packing.tile_places()))
        digits = tiles.transpose(
            [*range(rank), *(rank + axis for axis in np.argsort(packing.permutation))]
        )
        return digits.reshape(*outer, *packing.inner_tiles)

    def tiles(self, matrices: Array, rank: int) -> Array:
        """Undoes `matrices`, for the accumulator."""
        packing = self._packings[ACC]
        factors = (size for sizes in packing.expand_shape for size in sizes)
        digits = matrices.reshape(*matrices.shape[:rank], *factors)
        return digits.transpose([*range(rank), *(rank + axis for axis in packing.permutation)])

    def __call__(self, lhs: Array, rhs: Array, acc: Array) -> Array:
        # The loops inside a tile come just after those over tiles, as in the plain matrices.
        left, right, total = (tuple(2 * loop for loop in loops) for loops in self._outer)
        rank = 2 * len({*left, *right}) + 3
        m, n, k = (
            next((loop + 1 for loop in reversed(one) if loop in other and loop not in third), spare)
            for one, other, third, spare in (
                (left, total, right, rank - 3),
                (right, total, left, rank - 2),
                (left, right, total, rank - 1),
            )
        )
        a = on_loops(self.matrices(lhs, LHS, len(left)), (*left, m, k), rank)
        b = on_loops(self.matrices(rhs, RHS, len(right)), (*right, n, k), rank)
        kept = (*total, m, n)
        summed = tuple(sorted({*left, k} - {*kept}))
        product = contract(a.astype(acc.dtype, copy=False), b.astype(acc.dtype, copy=False), summed)
        ordered = product.transpose([*kept, *(axis for axis in range(rank) if axis not in kept)])
        result = self.tiles(ordered.reshape(ordered.shape[: len(kept)]), len(total))
        result = result.reshape(acc.shape)
        return result if is_zero(acc) else np.add(result, acc, out=result)


def repack(x: Array, *, shape: Shape, before: Mapping[str, Any], after: Mapping[str, Any]) -> Array:
    return packed(unpacked(x, Packing(**before), shape), Packing(**after))


KERNELS = {
    "iree_codegen.inner_tiled": Kernel(TiledMatmul, binds=True),
    "tcomp.repack": Kernel(repack, exact=True, view=True),
}
