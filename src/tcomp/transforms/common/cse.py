"""Compute each value once.

Guarantees: no two pure ops in a function have the same class, operands, properties and type.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import FloatAttr, ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tcomp.dialects.ops.base import TensorOp
from tcomp.ir.functions import functions
from tcomp.ir.rewrite import replace_op


@dataclass(frozen=True)
class CommonSubexpressions(ModulePass):
    """Compute each value once."""

    name = "cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            seen: dict[Hashable, SSAValue] = {}
            keys: dict[SSAValue, Hashable] = {}
            for inner in list(function.body.block.ops):
                if not isinstance(inner, TensorOp):
                    for operand in inner.operands:  # It may free or overwrite what we have seen.
                        seen.pop(keys.get(operand), None)
                elif (first := seen.setdefault(key := _key(inner), inner.result)) is inner.result:
                    keys[first] = key
                else:
                    replace_op(inner, first)


def _key(op: TensorOp) -> Hashable:
    # Floats by their text: xDSL's own pass takes -0.0 for 0.0.
    properties = frozenset(
        (name, str(value) if isinstance(value, FloatAttr) else value)
        for name, value in op.properties.items()
    )
    return type(op), tuple(op.operands), properties, op.result.type
