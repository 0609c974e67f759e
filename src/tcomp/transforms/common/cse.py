"""Compute each value once.

Guarantees: no two TTIR or TTNN ops or destinations in a function have the same class, operands,
properties and type.
"""

from collections.abc import Hashable

from xdsl.dialects.builtin import FloatAttr, ModuleOp
from xdsl.ir import Operation, SSAValue

from tcomp.dialects.ops.base import TensorOp
from tcomp.ir.functions import functions
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import replace_op

_DESTINATIONS = ("tensor.empty", "linalg.fill", "arith.constant")
"""What linalg's ops start from: half of a GPU's program, and few of them differ."""


class CommonSubexpressions(Pass):
    name = "cse"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            seen: dict[Hashable, SSAValue] = {}
            keys: dict[SSAValue, Hashable] = {}
            for op in list(function.body.block.ops):
                if op.name in _DESTINATIONS and op.results:
                    if (first := seen.setdefault(_key(op), op.results[0])) is not op.results[0]:
                        replace_op(op, first)
                elif not isinstance(op, TensorOp):
                    for operand in op.operands:  # It may free or overwrite what we have seen.
                        seen.pop(keys.get(operand), None)
                elif (first := seen.setdefault(key := _key(op), op.result)) is op.result:
                    keys[first] = key
                else:
                    replace_op(op, first)


def _key(op: Operation) -> Hashable:
    # Floats by their text: xDSL's own pass takes -0.0 for 0.0.
    properties = frozenset(
        (name, str(value) if isinstance(value, FloatAttr) else value)
        for name, value in op.properties.items()
    )
    return type(op), tuple(op.operands), properties, op.results[0].type
