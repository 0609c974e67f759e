"""`sort` and `top_k`. A sort by its first input alone, in TTIR's order, becomes TTIR's."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import host, stablehlo, ttir
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast
from tcomp.transforms.stablehlo.hosting import formula_of, on_host, spelt
from tcomp.transforms.stablehlo.reduction import counts_along

_JAX_KEY = "select(ne({0}, {0}), nan, select(eq({0}, 0.0), 0.0, {0}))"
"""Under which the total order has both zeros equal and every NaN last, as TTIR's does."""

_DESCENDS = {
    "lt(a, b)": False,
    "gt(a, b)": True,
    f"total_lt({_JAX_KEY.format('a')}, {_JAX_KEY.format('b')})": False,
}


def _sort(op: stablehlo.SortOp, emit: Emitter) -> Sequence[SSAValue]:
    (keys, *others), axis = op.operands, op.sorted_axis()
    descends = _DESCENDS.get("".join(spelt(formula_of(op.comparator, []))))
    if descends is None:
        return on_host(host.SortOp, op, emit)
    emit.insert(sort := ttir.SortOp(keys, axis, descends))
    return [sort.values] + [
        cast(emit, sort.indices, spec_of(other).dtype)
        if counts_along(other, axis)
        else emit(ttir.GatherOp(other, sort.indices, axis))
        for other in others
    ]


def _top_k(op: stablehlo.TopKOp, emit: Emitter) -> Sequence[SSAValue]:
    """CHLO ranks floats in the total order, but TTIR puts every NaN first and both zeros level.

    bf16, the one type that a device ranks, takes TTIR's order so as to stay there.
    """
    if (dtype := spec_of(op.operand).dtype).is_float and dtype is not DType.BF16:
        return on_host(host.TopKOp, op, emit)
    emit.insert(top := ttir.TopKOp(op.operand, plain(op.k), -1, largest=True))
    return top.results


RULES: dict[type[Operation], Rule] = {stablehlo.SortOp: _sort, stablehlo.TopKOp: _top_k}
