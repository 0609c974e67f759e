"""Let elementwise ops broadcast for themselves, in place of a `ttnn.repeat` before them.

Needs: TTNN with no layouts. Guarantees: a repeat is left only where its value is returned, feeds
an op that does not broadcast, tiles an axis longer than 1, or expands one too far out for the
library. If dropping the repeats shrinks the result, one repeat follows the op.

    maximum(repeat(%a : 1x1), %b : 512x512)       ->      maximum(%a, %b)
    exp(repeat(%a : 20x1) : 20x20)                ->      repeat(exp(%a)) : 20x20
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import TensorSpec
from tcomp.dialects import ttnn
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.elementwise import Elementwise
from tcomp.dialects.ttcore.placed import has_layout
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rebuilt, rewrite
from tcomp.ir.types import tensor_type
from tcomp.targets.ttnn.needs import BROADCAST_AXES, broadcasts_implicitly


class FoldBroadcasts(Pass):
    name = "ttnn-fold-broadcasts"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, _fold)


def _fold(op: Operation, emit: Emitter) -> SSAValue | None:
    if not isinstance(op, Elementwise) or op.dialect_name() != "ttnn" or has_layout(op.result):
        return None
    operands = [_unexpanded(operand, emit) for operand in op.operands]
    shapes = list(map(shape_of, operands))
    if operands == list(op.operands) or not broadcasts_implicitly(shapes):
        return None
    shape = op.broadcast(*shapes)
    result = emit(rebuilt(op, operands, tensor_type(TensorSpec(shape, op.spec.dtype))))
    repeats = [full if size == 1 else 1 for size, full in zip(shape, op.spec.shape, strict=True)]
    return result if shape == op.spec.shape else emit(ttnn.RepeatOp(result, repeats))


def _unexpanded(value: SSAValue, emit: Emitter) -> SSAValue:
    while isinstance(source := value.owner, ttnn.RepeatOp) and source.is_broadcast:
        value = source.input
    if isinstance(source, ttnn.FullOp):
        outer = source.spec.shape[:-BROADCAST_AXES]
        least = outer + (1,) * (source.spec.rank - len(outer))
        if least != source.spec.shape:
            return emit(ttnn.FullOp(TensorSpec(least, source.spec.dtype), source.fill_value))
    return value
