"""Rewrite StableHLO and CHLO as TTIR, and what TTIR cannot say as ops of the host.

Guarantees: only `ttir` and `host` ops are left of them, and no region or call. Shardings have
become marks, constraints and boundaries, on the mesh that the module then declares.

    stablehlo.reduce(%x init: %zero) applies stablehlo.add    ->    ttir.sum(%x)
    stablehlo.reduce(%x init: %zero) applies stablehlo.xor    ->    host.reduce(%x, %zero)
"""

from xdsl.dialects.builtin import ModuleOp

from tcomp.ir.functions import functions
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import rewrite
from tcomp.ir.walk import walk
from tcomp.transforms.common.inline import Inline

_DIALECTS = ("stablehlo.", "chlo.", "check.", "sdy.")


class ConvertStableHLOToTTIR(Pass):
    name = "convert-stablehlo-to-ttir"

    def run(self, module: ModuleOp) -> None:
        if not any(op.name.startswith(_DIALECTS) for op in walk(module)):
            return
        # Only now, so that other sources do not wait for these dialects to be defined.
        from tcomp.transforms.stablehlo import (
            annotations,
            control,
            marks,
            movement,
            rules,
            sharding,
        )

        annotations.spell_out(module)
        Inline().run(module)
        control.unwrap(module)
        sharding.convert(module)
        for function in list(functions(module)):
            marks.mark_arguments(function)
            control.outline(function)
        for function in functions(module):
            movement.share_constants(function.body.block)
        rewrite(module, rules.lower)
