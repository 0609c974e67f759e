"""Rewrite StableHLO and CHLO as TTIR, and what TTIR cannot say as ops of the host.

Needs: no calls. Guarantees: only `ttir` and `host` ops are left of them, and no region.

    stablehlo.reduce(%x init: %zero) applies stablehlo.add    ->    ttir.sum(%x)
    stablehlo.reduce(%x init: %zero) applies stablehlo.xor    ->    host.reduce(%x, %zero)
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp.ir.functions import functions
from tcomp.ir.rewrite import rewrite

_DIALECTS = ("stablehlo.", "chlo.", "check.", "sdy.")


@dataclass(frozen=True)
class ConvertStableHLOToTTIR(ModulePass):
    """Rewrite StableHLO and CHLO as TTIR and host ops."""

    name = "convert-stablehlo-to-ttir"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(inner.name.startswith(_DIALECTS) for inner in op.walk()):
            return
        # Only now, so that other sources do not wait for these dialects to be defined.
        from tcomp.transforms.stablehlo import control, movement, rules

        control.unwrap(ctx, op)
        for function in list(functions(op)):
            control.outline(function)
        for function in functions(op):
            movement.share_constants(function.body.block)
        rewrite(op, rules.lower)
