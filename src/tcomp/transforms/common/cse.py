"""Compute each value once.

Guarantees: no two pure ops in a function have the same class, operands, properties and type.
"""

from collections.abc import Hashable

from xdsl.dialects.builtin import FloatAttr, ModuleOp
from xdsl.ir import SSAValue

from tcomp.dialects.ops.base import TensorOp
from tcomp.ir.functions import functions
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import replace_op


class CommonSubexpressions(Pass):
    name = "cse"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            seen: dict[Hashable, SSAValue] = {}
            keys: dict[SSAValue, Hashable] = {}
            for op in list(function.body.block.ops):
                if not isinstance(op, TensorOp):
                    for operand in op.operands:  # It may free or overwrite what we have seen.
                        seen.pop(keys.get(operand), None)
                elif (first := seen.setdefault(key := _key(op), op.result)) is op.result:
                    keys[first] = key
                else:
                    replace_op(op, first)


def _key(op: TensorOp) -> Hashable:
    # Floats by their text: xDSL's own pass takes -0.0 for 0.0.
    properties = frozenset(
        (name, str(value) if isinstance(value, FloatAttr) else value)
        for name, value in op.properties.items()
    )
    return type(op), tuple(op.operands), properties, op.result.type
