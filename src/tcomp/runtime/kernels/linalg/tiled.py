"""The kernels for a GPU's packed tensors, in the default mode."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tcomp.core.dtypes import Array, Shape
from tcomp.layout.swizzle import Packing
from tcomp.runtime.kernels.kernel import Kernel
from tcomp.runtime.kernels.linalg.generic import contract, is_zero, on_loops
from tcomp.runtime.kernels.linalg.kernels import packed, unpacked
from tcomp.targets.mma import ACC, LHS, RHS, TiledMMA


class Nest(NamedTuple):
    """A matmul on tiles as one nest of loops: those over tiles, and m, n and k within a tile.

    Each operand has axes that count tiles, and then a tile's two. The fields give each axis's loop.
    """

    lhs: Shape
    rhs: Shape
    acc: Shape

    @staticmethod
    def of(lhs: Shape, rhs: Shape, acc: Shape) -> "Nest":
        """From the loops of the axes that count tiles. Here they are M = 0, N = 1 and K = 2:

        >>> Nest.of(lhs=(0, 2), rhs=(1, 2), acc=(0, 1))  # The nest is M, m, N, n, K, k.
        Nest(lhs=(0, 4, 1, 5), rhs=(2, 4, 3, 5), acc=(0, 2, 1, 3))

        Row m of tile M is row `M * height + m` of the plain matrix. So with m just inside M, tiles
        that are still a view of that matrix merge back into it, and BLAS reads it with no copy.
        """
        over_tiles = {
            "m": [loop for loop in lhs if loop in acc and loop not in rhs],
            "n": [loop for loop in rhs if loop in acc and loop not in lhs],
            "k": [loop for loop in lhs if loop in rhs and loop not in acc],
        }
        order: list[int | str] = [*sorted({*lhs, *rhs})]
        for within, loops in over_tiles.items():
            order.insert(order.index(loops[-1]) + 1 if loops else len(order), within)
        axes: list[Sequence[int | str]] = [(*lhs, "m", "k"), (*rhs, "n", "k"), (*acc, "m", "n")]
        return Nest(*(tuple(map(order.index, names)) for names in axes))

    @property
    def depth(self) -> int:
        return len({*self.lhs, *self.rhs})

    @property
    def summed(self) -> Shape:
        return tuple(loop for loop in range(self.depth) if loop not in self.acc)

    def multiply(self, lhs: Array, rhs: Array) -> Array:
        """The tiles of the result, by one call of BLAS. In tiles of 1x2, 2x2 and 1x2:

            1 2 | 3 4         1    0       301 4020
            ----+----   @     0   10   =   --------
            5 6 | 7 8       --------       705 8060
                            100    0
                              0 1000

        >>> lhs = np.array([[[[1, 2]], [[3, 4]]], [[[5, 6]], [[7, 8]]]])  # M, K, m, k
        >>> rhs = np.array([[[[1, 0], [0, 10]], [[100, 0], [0, 1000]]]])  # N, K, n, k
        >>> Nest.of((0, 2), (1, 2), (0, 1)).multiply(lhs, rhs).tolist()  # M, N, m, n
        [[[[301, 4020]]], [[[705, 8060]]]]
        """
        depth, summed = self.depth, self.summed
        sums = contract(on_loops(lhs, self.lhs, depth), on_loops(rhs, self.rhs, depth), summed)
        return sums.transpose(*self.acc, *summed).reshape([sums.shape[loop] for loop in self.acc])


class TiledMatmul:
    """`inner_tiled`: undo each tile's swizzle, multiply, and swizzle the sums."""

    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self.mma = TiledMMA.of(**attributes["kind"])
        self._loops: Sequence[Shape] = attributes["loops"]
        self.nest = Nest.of(*self._loops)
        self._packings = list(map(self.mma.packing, (LHS, RHS, ACC)))

    def __call__(self, lhs: Array, rhs: Array, acc: Array) -> Array:
        lhs = self.unswizzled(lhs, LHS, len(self._loops[LHS])).astype(acc.dtype, copy=False)
        rhs = self.unswizzled(rhs, RHS, len(self._loops[RHS])).astype(acc.dtype, copy=False)
        result = self.swizzled(self.nest.multiply(lhs, rhs)).reshape(acc.shape)
        return result if is_zero(acc) else np.add(result, acc, out=result)

    def unswizzled(self, stored: Array, operand: int, outer_rank: int) -> Array:
        """Each tile as a matrix, after the `outer_rank` axes that count tiles.

        A 16x16 tile that is split into 16 and 4x4, and permuted by [2, 0, 1], is stored as 4x16x4.
        The inverse permutation gives 16x4x4, which merges into 16x16.
        """
        packing, counts = self._packings[operand], stored.shape[:outer_rank]
        factors = stored.reshape((*counts, *(place.size for place in packing.tile_places())))
        factors = _permuted_last(factors, np.argsort(packing.permutation))
        return factors.reshape((*counts, *packing.inner_tiles))

    def swizzled(self, sums: Array) -> Array:
        """Each matrix in the last two axes, as an accumulator's tile is stored."""
        packing = self._packings[ACC]
        factors = sums.reshape((*sums.shape[:-2], *chain(*packing.expand_shape)))
        return _permuted_last(factors, packing.permutation)


def _permuted_last(x: Array, permutation: Shape | Array) -> Array:
    """Of as many of its last axes as the permutation has."""
    first = x.ndim - len(permutation)
    return x.transpose((*range(first), *(first + axis for axis in permutation)))


def repack(x: Array, *, shape: Shape, before: Mapping[str, Any], after: Mapping[str, Any]) -> Array:
    return packed(unpacked(x, Packing(**before), shape), Packing(**after))


KERNELS = {
    "iree_codegen.inner_tiled": Kernel(lambda op, _: TiledMatmul(op.attributes), binds=True),
    "tcomp.repack": Kernel(repack, exact=True, view=True),
}
