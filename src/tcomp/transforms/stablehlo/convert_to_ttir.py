"""Rewrite StableHLO and CHLO as TTIR, and what TTIR cannot say as ops of the host.

Needs: no calls. Guarantees: only `ttir` and `host` ops are left of them, and no region.

    stablehlo.reduce(%x init: %zero) applies stablehlo.add    ->    ttir.sum(%x)
    stablehlo.reduce(%x init: %zero) applies stablehlo.xor    ->    host.reduce(%x, %zero)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tcomp.dialects import stablehlo
from tcomp.ir.functions import functions
from tcomp.ir.rewrite import Emitter, Rule, rewrite
from tcomp.transforms.stablehlo import (
    contraction,
    control,
    custom_call,
    elementwise,
    indexing,
    movement,
    numerics,
    reduction,
    sorting,
    window,
)

_FAMILIES = (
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
_RULES = {op: rule for family in _FAMILIES for op, rule in family.RULES.items()}


@dataclass(frozen=True)
class ConvertStableHLOToTTIR(ModulePass):
    """Rewrite StableHLO and CHLO as TTIR and host ops."""

    name = "convert-stablehlo-to-ttir"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (ours := [i for i in op.walk() if isinstance(i, stablehlo.CustomSyntax)]):
            return
        control.unwrap(ctx, op, ours)
        for function in list(functions(op)):
            control.outline(function)
        rewrite(op, _convert)


def _convert(op: Operation, emit: Emitter) -> SSAValue | Sequence[SSAValue] | None:
    rule = _rule_for(type(op))
    return None if rule is None else rule(op, emit)


@cache
def _rule_for(op: type[Operation]) -> Rule | None:
    """That of the nearest base class. The host's ops share some of those, and stay."""
    if op.dialect_name() == "host":
        return None
    return next((_RULES[base] for base in op.__mro__ if base in _RULES), None)
