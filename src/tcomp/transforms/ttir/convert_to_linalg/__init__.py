"""Rewrite TTIR's products, elementwise ops and reductions as linalg.

Needs: decomposed TTIR. Guarantees: each op rounds as it did, so products and sums of bf16 and f16
accumulate in f32. What linalg cannot say stays TTIR, and so do ops on unsigned or empty tensors.

    ttir.linear(%x, %w, %b)     ->      %0 = linalg.matmul ins(%x, %w) outs(%zeros)
                                        linalg.generic ins(%0, %b) { arith.addf }
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tcomp.dialects import linalg
from tcomp.dialects.ops.base import TensorOp
from tcomp.ir.functions import functions
from tcomp.ir.rewrite import Emitter, Rule, erase_unused, retype, rewrite_ops
from tcomp.ir.types import element_type, spec_of
from tcomp.transforms.linalg.building import update_type
from tcomp.transforms.ttir.convert_to_linalg import (
    attention,
    contraction,
    elementwise,
    movement,
    reduction,
)

_RULES: dict[type[Operation], Rule] = {
    op: rule
    for family in (attention, contraction, elementwise, movement, reduction)
    for op, rule in family.RULES.items()
}


@dataclass(frozen=True)
class ConvertTTIRToLinalg(ModulePass):
    """Rewrite TTIR's products, elementwise ops and reductions as linalg."""

    name = "convert-ttir-to-linalg"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        convert_to_linalg(op)


def convert_to_linalg(module: ModuleOp, wanted: Callable[[TensorOp], bool] | None = None) -> None:
    """`wanted` lets a target keep some ops in TTIR."""

    def convert(op: Operation, emit: Emitter) -> SSAValue | Sequence[SSAValue] | None:
        if isinstance(op, TensorOp) and _can_convert(op) and (wanted is None or wanted(op)):
            return _RULES[type(op)](op, emit)
        return None

    for function in functions(module):
        if function.get_return_op() is None:  # A design's runtime sequence, which has no TTIR.
            continue
        _make_signless(function)
        # Backwards, so that a rule sees its operands as TTIR made them.
        rewrite_ops(function.body.block.ops, convert, backwards=True)
        erase_unused(function.body.block.ops)


def _make_signless(function: FuncOp) -> None:
    """TTIR may write si32 for what arith calls i32."""
    block = function.body.block
    for value in (*block.args, *(result for op in block.ops for result in op.results)):
        if isinstance(type_ := value.type, TensorType) and str(type_.element_type).startswith("si"):
            retype(
                value, TensorType(element_type(spec_of(value).dtype), type_.shape, type_.encoding)
            )
    update_type(function)


def _can_convert(op: TensorOp) -> bool:
    values = (*op.operands, op.result)
    return type(op) in _RULES and bool(op.result.uses) and all(map(_suits_linalg, values))


def _suits_linalg(value: SSAValue) -> bool:
    spec, element = spec_of(value), linalg.element_of(value)
    is_bare = value.type == TensorType(element, spec.shape)
    return is_bare and spec.size > 0 and linalg.is_signless(element)
