"""Drop a DMA's dimensions of size 1, and merge those that are contiguous.

Needs: nothing. Guarantees: each side visits the same elements in the same order, in the fewest
dimensions. A DMA that moves nothing is gone.

    %a[0, %i, 0, 0] [1, 1, 4, 8] [256, 32, 8, 1]     ->     %a[%i * 32] [32] [1]
"""

from xdsl.dialects.builtin import ModuleOp

from tcomp.dialects.amdaie import DmaCpyNdOp, Side
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter
from tcomp.transforms.dma.linear import Indices
from tcomp.transforms.dma.walks import Walk, replace_dmas


class CanonicalizeDma(Pass):
    name = "iree-amdaie-canonicalize-doubly-strided-op"

    fold_single_dims: bool = False
    """Write a whole buffer in order as `[] [] []`."""

    def run(self, module: ModuleOp) -> None:
        replace_dmas(module, Indices(), self._merge)

    def _merge(self, dma: DmaCpyNdOp, *walks: Walk) -> None:
        emit = Emitter.before(dma)
        merged = (walk._replace(access=walk.access.coalesced()) for walk in walks)
        emit(DmaCpyNdOp.between(*(self._folded(walk.side(emit)) for walk in merged)))

    def _folded(self, side: Side) -> Side:
        whole = (*side.offsets, *side.sizes, *side.strides) == (0, side.spec.size, 1)
        return Side(side.fifo, [], [], []) if whole and self.fold_single_dims else side
