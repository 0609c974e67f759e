"""Rewrite StableHLO and CHLO as TTIR, and what TTIR cannot say as ops of the host.

Guarantees: only `ttir` and `host` ops are left of them, and no region or call. Shardings have
become marks, constraints and boundaries, on the mesh that the module then declares.

    stablehlo.reduce(%x init: %zero) applies stablehlo.add    ->    ttir.sum(%x)
    stablehlo.reduce(%x init: %zero) applies stablehlo.xor    ->    host.reduce(%x, %zero)
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from tcomp.ir.functions import functions
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import rewrite
from tcomp.ir.walk import walk
from tcomp.transforms.common.inline import Inline

_DIALECTS = ("stablehlo.", "chlo.", "check.", "sdy.")


class ConvertStableHLOToTTIR(Pass):
    name = "convert-stablehlo-to-ttir"

    def run(self, module: ModuleOp) -> None:
        if not any(op.name.startswith(_DIALECTS) or _only_reshards(op) for op in walk(module)):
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

        whole = set(filter(_has_whole_ports, functions(module)))
        annotations.spell_out(module, whole)
        Inline().run(module)
        control.unwrap(module)
        sharding.convert(module, whole)
        for function in list(functions(module)):
            marks.mark_arguments(function)
            control.outline(function)
        for function in functions(module):
            movement.share_constants(function.body.block)
        rewrite(module, rules.lower)


def _only_reshards(op: Operation) -> bool:
    """A function of GSPMD's that gives its arguments back has no op to know it by."""
    if (
        not isinstance(op, FuncOp)
        or op.is_declaration
        or op.body.block.first_op is not op.body.block.last_op
    ):
        return False
    return any("mhlo.sharding" in x.data for x in (*(op.arg_attrs or ()), *(op.res_attrs or ())))


def _has_whole_ports(function: FuncOp) -> bool:
    """tt-mlir's later stages keep StableHLO's marks, beside types that have become one chip's."""
    return not any(op.name.startswith(("ttir.", "ttnn.")) for op in function.body.ops)
