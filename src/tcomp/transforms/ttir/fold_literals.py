"""Do the arithmetic that frameworks spell out on plain numbers.

Guarantees: the same bits, since IEEE 754 leaves these ops one answer. It runs as a source is read,
so that no later pass has to round a number: that would look to `check` like a fault.

    subtract(768.0, 0.0)      ->      768.0               bf16(0.044715)      ->      0.0446777
"""

from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import Array, DType, convert
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ops.creation import Constant, Full
from tcomp.dialects.ops.movement import Permute, Repeat, Reshape
from tcomp.ir.functions import functions
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, Rule, rewrite_ops
from tcomp.ir.types import is_plain
from tcomp.ir.walk import ops_in
from tcomp.transforms.common.reshaping import splat
from tcomp.transforms.ttir.evaluation import evaluated

CORRECTLY_ROUNDED = (
    ttir.AddOp,
    ttir.SubtractOp,
    ttir.MultiplyOp,
    ttir.DivOp,
    ttir.SqrtOp,
    ttir.NegOp,
)


class FoldLiterals(Pass):
    name = "ttir-fold-literals"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            rewrite_ops(ops_in(function.body.block), _RULES)


def _fold(op: TensorOp, emit: Emitter) -> SSAValue | None:
    if not op.spec.dtype.is_float or not is_plain(op.result):
        return None
    elements = [x for x in map(literal_of, op.operands) if x is not None]
    if len(elements) < len(op.operands):
        return None
    if not isinstance(op, ttir.TypecastOp):
        elements = [x.astype(np.float64) for x in elements]
    return splat(emit, convert(evaluated(op, *elements), op.spec.dtype), op.spec.shape)


_RULES: dict[type[Operation], Rule] = dict.fromkeys((*CORRECTLY_ROUNDED, ttir.TypecastOp), _fold)


def literal_of(value: SSAValue) -> Array | None:
    """The one element that fills `value`, if that is how the source wrote it."""
    while isinstance(op := value.owner, Reshape | Repeat | Permute):
        value = op.operands[0]
    if isinstance(op, Constant) and op.value.data.is_splat:
        return op.value.data.stored
    return op.element() if isinstance(op, Full) else None


def rounds_coarsely(number: Any, element: Array) -> bool:
    """Whether `element` has lost more of `number` than f32 would. No later pass may fold that."""
    dtype = DType.of(element.dtype)
    return dtype.is_float and dtype.bits < 32 and abs(float(element) - float(number)) > 0
