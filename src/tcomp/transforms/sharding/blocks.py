"""Cuts that keep the blocks of a block-float weight whole, so that each chip's part is packed."""

from collections.abc import Container, Sequence

from xdsl.ir import Operation

from tcomp.core.blockfloat import GROUP
from tcomp.dialects import bfp, ttir
from tcomp.dialects.ops.base import shape_of
from tcomp.ir.mesh import WANTED, ShardingAttr, sharding_in
from tcomp.layout.mesh import Mesh, pieces
from tcomp.transforms.sharding.cuts import NOTHING, AnyCut, Cut, Cuts, cuts_of, sharding_of


def keeps_blocks(cuts: Cuts) -> bool:
    return all(
        isinstance(cut, Cut) and all(part.start % GROUP == 0 for part in cut.ranges)
        for cut in cuts[-1:]
    )


def recut(cut: Cut, size: int, unit: int) -> Cut:
    """`size` in as many pieces, at multiples of `unit`, which go to the same chips.

    >>> recut(Cut.of(100, [range(50, 100), range(0, 50)]), 100, 16)
    64:100 0:64
    """
    moved = dict(zip(cut.pieces, pieces(size, len(cut.pieces), unit), strict=True))
    return Cut.of(size, (moved.get(part, NOTHING) for part in cut.ranges))


def align_blocks(ops: Sequence[Operation], mesh: Mesh, fixed: Container[AnyCut]) -> None:
    """Move a cut that would part a block, in every weight that has it, so that they still agree.

    One that callers see is `fixed`. So is one of a size that is reshaped, which may hold heads.
    """
    marks = {op: cuts_of(mark) for op in ops if (mark := sharding_in(op.attributes, WANTED))}
    weights = {op.input.owner for op in ops if isinstance(op, bfp.RoundOp)}
    rounded = (cuts for op, cuts in marks.items() if op in weights)
    parting = {cuts[-1] for cuts in rounded if not keeps_blocks(cuts)}
    reshaped = {
        size
        for op in ops
        if parting and isinstance(op, ttir.Reshape)
        for size in {*shape_of(op.input)} ^ {*op.spec.shape}
    }
    moved = {
        cut: recut(cut, cut.size, GROUP)
        for cut in parting
        if cut not in fixed and cut.size not in reshaped
    }
    for op, cuts in marks.items():
        if (aligned := tuple(moved.get(cut, cut) for cut in cuts)) != cuts:
            op.attributes[WANTED] = ShardingAttr(sharding_of(aligned, mesh))
