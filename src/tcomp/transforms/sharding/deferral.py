"""Partial sums that stay partial through linear ops, where that saves a collective or bytes.

all_reduce(%a) + %bias + all_reduce(%b)     ->      all_reduce(%a + once(%bias) + %b)
"""

import numpy as np
from xdsl.ir import SSAValue

from tcomp.dialects import ttir
from tcomp.dialects.ops.attributes import Combiner
from tcomp.dialects.ops.base import TensorOp
from tcomp.ir.types import spec_of
from tcomp.transforms.sharding.cuts import boxes_of, contains
from tcomp.transforms.sharding.factors import Split
from tcomp.transforms.sharding.propagation import Propagation
from tcomp.transforms.ttir.evaluation import splat_element

_LINEAR = (
    *(ttir.AddOp, ttir.SubtractOp, ttir.NegOp, ttir.SumOp, ttir.MeanOp),
    *(ttir.Reshape, ttir.Permute, ttir.Slice, ttir.ShardingConstraintOp),
)


def defer(plan: Propagation) -> set[SSAValue]:
    """The sums that are not combined where they arise. Their users' splits are made to suit."""
    partial: dict[SSAValue, Split] = {}
    passing: dict[TensorOp, list[SSAValue]] = {}
    for op in plan.ops:
        if (split := plan.splits.get(op)) is None or op.parent is None:
            continue
        if split.partial:
            if split.partial.combiner is Combiner.SUM:
                partial[op.results[0]] = split
        elif isinstance(op, TensorOp) and (
            sums := [x for x in op.operands if x in partial and _is_linear_in(op, x)]
        ):
            sums = [x for x in sums if partial[x].partial == partial[sums[0]].partial]
            if through := _split_through(plan, op, {x: partial[x] for x in sums}):
                partial[op.result], passing[op] = through, sums

    deferred: set[SSAValue] = set()
    for op, sums in reversed(passing.items()):
        if op.result in deferred or len(sums) > 1 or op.spec.nbytes < spec_of(sums[0]).nbytes:
            deferred.update(sums)
            plan.splits[op] = partial[op.result]
    return deferred


def _is_linear_in(op: TensorOp, x: SSAValue) -> bool:
    size, dtype = spec_of(x).size, spec_of(x).dtype
    if not x.has_one_use() or op.spec.size > size:
        return False
    if isinstance(op, ttir.TypecastOp):
        return dtype.is_float and op.spec.dtype.holds(dtype)
    if op.spec.dtype is not dtype or op.compute_dtype() is not dtype:
        return False
    if isinstance(op, ttir.MultiplyOp):
        return _is_scale(op.rhs if x is op.lhs else op.lhs)
    if isinstance(op, ttir.DivOp):
        return dtype.is_float and x is op.lhs and _is_scale(op.rhs)
    return isinstance(op, _LINEAR)


def _is_scale(value: SSAValue) -> bool:
    """Any other factor might be infinite, and terms of both signs would then sum to NaN."""
    element = splat_element(value)
    return element is not None and bool(np.isfinite(element) and element != 0)


def _split_through(plan: Propagation, op: TensorOp, sums: dict[SSAValue, Split]) -> Split | None:
    """The one that takes these sums as they are, if it needs no traffic."""
    have = [sums[x].results[0] if x in sums else plan.whole(x) for x in op.operands]
    split, partial = plan.split(op, have, [None]), next(iter(sums.values())).partial
    assert partial is not None
    boxes = boxes_of(split.results[0], plan.mesh)
    fits = all(
        cuts == given if x in sums else contains(plan.have(x), cuts)
        for x, given, cuts in zip(op.operands, have, split.operands, strict=True)
    )
    is_shared = all(len({boxes[chip] for chip in group}) == 1 for group in partial.groups)
    if fits and is_shared and not split.partial and not split.expands:
        return split._replace(partial=partial)
    return None
