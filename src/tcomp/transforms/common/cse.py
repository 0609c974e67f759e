"""Compute each value once.

Guarantees: no two TTIR or TTNN ops or destinations in a function have the same class, operands,
properties and type.
"""

from collections.abc import Hashable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from tcomp.dialects.ops.base import TensorOp
from tcomp.ir.forms import Numbering
from tcomp.ir.functions import functions
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import replace_op
from tcomp.ir.walk import ops_in

_DESTINATIONS = ("tensor.empty", "linalg.fill", "arith.constant")
"""What linalg's ops start from: half of a GPU's program, and few of them differ."""


class CommonSubexpressions(Pass):
    name = "cse"

    def run(self, module: ModuleOp) -> None:
        key_of = Numbering().key
        for function in functions(module):
            seen: dict[Hashable, SSAValue] = {}
            keys: dict[SSAValue, Hashable] = {}
            for op in ops_in(function.body.block):
                if op.name in _DESTINATIONS and op.results:
                    if (first := seen.setdefault(key_of(op), op.results[0])) is not op.results[0]:
                        replace_op(op, first)
                elif not isinstance(op, TensorOp):
                    for operand in op.operands:  # It may free or overwrite what we have seen.
                        seen.pop(keys.get(operand), None)
                elif (first := seen.setdefault(key := key_of(op), op.result)) is op.result:
                    keys[first] = key
                else:
                    replace_op(op, first)
