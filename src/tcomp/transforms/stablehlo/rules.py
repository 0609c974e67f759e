"""The rule for each op, from the tables of the families."""

from collections.abc import Sequence
from functools import cache

from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import convert
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import splat
from tcomp.transforms.stablehlo import (
    collectives,
    contraction,
    custom_call,
    elementwise,
    indexing,
    movement,
    numerics,
    reduction,
    sorting,
    window,
)

_RULES = {
    **collectives.RULES,
    **contraction.RULES,
    **custom_call.RULES,
    **elementwise.RULES,
    **indexing.RULES,
    **movement.RULES,
    **numerics.RULES,
    **reduction.RULES,
    **sorting.RULES,
    **window.RULES,
}


def lower(op: Operation, emit: Emitter) -> SSAValue | Sequence[SSAValue] | None:
    """No rule need think of results that are all empty."""
    if (rule := _rule_for(type(op))) is None:
        return None
    specs = list(map(spec_of, op.results))
    if specs and not any(spec.size for spec in specs):
        return [splat(emit, convert(0, dtype), shape) for shape, dtype in specs]
    return rule(op, emit)


@cache
def _rule_for(op: type[Operation]) -> Rule | None:
    """That of the nearest base class. The host's ops share some of those, and stay."""
    if op.dialect_name() == "host":
        return None
    return next((_RULES[base] for base in op.__mro__ if base in _RULES), None)
