"""Which linalg ops on weights only make copies of them. A run can do that as it reads them."""

import math
from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from tcomp.dialects import linalg
from tcomp.ir.rewrite import users

_FEW = 1 << 12
"""So many elements cost less to keep than a kernel does to launch."""


def without_copies(block: Block, hoisted: set[object]) -> set[object]:
    """`hoisted`, less the ops that would leave more than two copies of a weight for good."""
    distinct: dict[SSAValue, int] = {}
    """For a tensor whose elements are only copies, how many they are copies of."""
    for op in filter(hoisted.__contains__, block.ops):
        if (sources := _copied_from(op)) is not None:
            distinct[op.results[0]] = sum(distinct.get(each) or _size(each) for each in sources)
    kept = set(hoisted)
    for value, count in reversed(distinct.items()):
        readers = (block.find_ancestor_op_in_block(user) for user in users(value))
        if _size(value) > max(2 * count, _FEW) and kept.isdisjoint(readers):
            kept.remove(value.owner)
    return kept


def _size(value: SSAValue) -> int:
    return math.prod(linalg.extents(value))


def _copied_from(op: Operation) -> Sequence[SSAValue] | None:
    """The tensors whose elements it moves, if it computes nothing but indices."""
    if isinstance(op, linalg.Resizing | linalg.Regrouping):
        return list(dict.fromkeys(op.operands))
    if not isinstance(op, linalg.GenericOp) or op.reduced() or len(op.results) != 1:
        return None
    *_, end = op.body().ops
    if isinstance(maker := end.operands[0].owner, linalg.ExtractOp):
        return [maker.source]
    return op.inputs if maker is op.body() else None
