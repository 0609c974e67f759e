"""The one op that the library computes in a narrower range than tcomp's kernels do."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from tcomp.checker.reference.arithmetic import Arithmetic, Operands
from tcomp.checker.reference.rule import Rule
from tcomp.checker.slicing import with_bodies
from tcomp.core.dtypes import Array
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ops.normalization import Softmax
from tcomp.ir.attributes import plain


def is_unstable(op: Operation) -> bool:
    return isinstance(op, Softmax) and not plain(op.numeric_stable)


def has_unstable_softmax(function: FuncOp) -> bool:
    return any(map(is_unstable, with_bodies(function.body.ops)))


@dataclass(frozen=True)
class Overflowing(Arithmetic):
    """Without `numericStable`, a softmax subtracts no maximum. Past f32, it has no value."""

    def evaluate(self, op: TensorOp, rule: Rule, operands: Operands) -> Array:
        value = super().evaluate(op, rule, operands)
        if not is_unstable(op):
            return value
        powers = np.exp(np.asarray(operands[0], np.float32))
        total = powers.sum(plain(op.properties["dimension"]), keepdims=True)
        return np.where(np.isfinite(total) & (total > 0), value, np.nan).astype(value.dtype)
