"""Fold loops that hold nothing but DMAs into the DMAs' own dimensions.

Needs: nothing. Guarantees: the same final contents. A loop folds if its bounds are constant, its
offsets are linear in its variables, and its DMAs may run in any order: none writes an element
twice, or writes a buffer that any of them also reads or another writes.

    scf.for %i = 0 to 4 step 1 {
      dma_cpy_nd(%b[%i, 0] [1, 8] [8, 1],      ->     dma_cpy_nd(%b[0, 0] [4, 8] [8, 1],
                 %a[%i, 0] [1, 8] [32, 1])                       %a[0, 0] [4, 8] [32, 1])
    }
"""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import Pure

from tcomp.core.errors import located
from tcomp.dialects import buffers
from tcomp.dialects.amdaie import DmaCpyNdOp
from tcomp.ir.locations import location_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, erase_unused
from tcomp.layout.access import Access
from tcomp.layout.descriptors import visits_nothing_twice
from tcomp.transforms.dma.linear import Counter, Indices, Linear, is_arithmetic
from tcomp.transforms.dma.walks import Walk, emit_dma, walks_of


class SubsumeLoops(Pass):
    name = "iree-amdaie-dma-loop-subsumption"

    def run(self, module: ModuleOp) -> None:
        indices = Indices()
        for loop in list(module.walk(region_first=True)):
            if isinstance(loop, buffers.Loop) and not loop.results:
                with located(location_of(loop)):
                    _fold(loop, indices)
        erase_unused(module.walk())


def _fold(loop: buffers.Loop, indices: Indices) -> None:
    block = loop.body.block
    variables: Sequence[SSAValue] = block.args
    counters = {variable: found for variable in variables if (found := indices.counter(variable))}
    *body, _ = block.ops
    varying = set(variables)
    invariant, dmas = [], []
    for op in body:
        if isinstance(op, DmaCpyNdOp) and not op.result.uses:
            dmas.append(op)
        elif not (op.has_trait(Pure) or is_arithmetic(op) or isinstance(op, buffers.ViewOp)):
            return
        elif varying.isdisjoint(op.operands):
            invariant.append(op)
        elif is_arithmetic(op):
            varying.update(op.results)
        else:
            return
    if not dmas or len(counters) < len(variables):
        return

    folded: list[tuple[Walk, Walk]] = []
    for dma in dmas:
        target, source = (_widened(walk, counters, varying) for walk in walks_of(dma, indices))
        if target is None or source is None or not visits_nothing_twice(target.access):
            return
        folded.append((target, source))
    written = {target.buffer for target, _ in folded}
    if len(written) < len(folded) or not written.isdisjoint(source.buffer for _, source in folded):
        return

    for op in invariant:
        op.detach()
        Rewriter.insert_op(op, InsertPoint.before(loop))
    for dma, walks in zip(dmas, folded, strict=True):
        emit_dma(*walks, Emitter(InsertPoint.before(loop), dma.location))
    Rewriter.erase_op(loop)


def _widened(
    walk: Walk, counters: Mapping[SSAValue, Counter], varying: set[SSAValue]
) -> Walk | None:
    """The walks of all the iterations as one, if they step forward by constant strides."""
    start, dims = walk.start, []
    for variable, (first, trips, step) in counters.items():
        factor = start.terms.get(variable, 0)
        start += Linear(first * factor, {variable: -factor} if factor else {})
        dims.append((trips, step * factor * (trips > 1)))
    if any(stride < 0 for _, stride in dims) or not varying.isdisjoint(start.terms):
        return None
    return Walk(walk.fifo, start, Access.of(0, dims + walk.access.dims).coalesced())
