"""Drop a DMA's dimensions of size 1, and merge those that are contiguous.

Needs: nothing. Guarantees: each side visits the same elements in the same order, in the fewest
dimensions. A DMA that moves nothing is gone.

    %a[0, %i, 0, 0] [1, 1, 4, 8] [256, 32, 8, 1]     ->     %a[%i * 32] [32] [1]
"""

from xdsl.dialects.builtin import ModuleOp

from tcomp.core.errors import located
from tcomp.dialects.amdaie import DmaCpyNdOp, Side
from tcomp.ir.locations import location_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, erase_unused
from tcomp.transforms.dma.linear import Indices
from tcomp.transforms.dma.walks import erase_dma, ops_of, walks_of


class CanonicalizeDma(Pass):
    """Drop a DMA's dimensions of size 1, and merge those that are contiguous."""

    name = "iree-amdaie-canonicalize-doubly-strided-op"

    fold_single_dims: bool = False
    """Write a whole buffer in order as `[] [] []`."""

    def run(self, module: ModuleOp) -> None:
        indices = Indices()
        for dma in ops_of(module, DmaCpyNdOp):
            with located(location_of(dma)):
                emit, walks = Emitter.before(dma), walks_of(dma, indices)
                if walks[0].access.count:
                    merged = (walk._replace(access=walk.access.coalesced()) for walk in walks)
                    emit(DmaCpyNdOp.between(*(self._folded(walk.side(emit)) for walk in merged)))
                erase_dma(dma)
        erase_unused(module.walk())

    def _folded(self, side: Side) -> Side:
        whole = (*side.offsets, *side.sizes, *side.strides) == (0, side.spec.size, 1)
        return Side(side.fifo, [], [], []) if whole and self.fold_single_dims else side
