"""What single ops of TTNN took in the past, rewritten as what they take today.

%0 = "ttnn.empty"(%device)
%1 = "ttnn.exp"(%x, %0)           ->      %1 = "ttnn.exp"(%x)
"ttnn.deallocate"(%0)                     "ttnn.deallocate"(%1)
"""

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.attention import Attention
from tcomp.dialects.ops.attributes import Combiner, ReduceTypeAttr
from tcomp.dialects.ops.base import Signature, TensorOp
from tcomp.dialects.ops.collectives import MeshOp
from tcomp.dialects.ttnn.creation import EmptyOp
from tcomp.frontend.text.spelling.edits import SEGMENTS, integers, respell, written_on
from tcomp.ir.attributes import i32_array, plain
from tcomp.ir.verify import operand_range


def drop_destination(op: Operation) -> None:
    """Until March 2025 an op wrote into an empty tensor, which was freed in its result's stead."""
    if not (isinstance(op, TensorOp) and op.dialect_name() == "ttnn" and len(op.results) == 1):
        return
    if isinstance(op, MeshOp):  # They never did, and an empty operand of theirs is scratch.
        return
    tensors = op.tensor_operands()
    if len(tensors) < 2 or len(op.operands) <= operand_range(op)[0]:
        return
    if isinstance(empty := (last := tensors[-1]).owner, EmptyOp) and last.type == op.result.type:
        if any(use.operation is not op and not _frees(use.operation) for use in last.uses):
            return
        op.operands = [operand for operand in op.operands if operand is not last]
        respell(op, [SEGMENTS], {})
        last.replace_all_uses_with(op.result)
        Rewriter.erase_op(empty)


def _frees(op: Operation) -> bool:
    return isinstance(op, ttnn.DeallocateOp)


def upgrade_attributes(op: Signature) -> None:
    written = written_on(op)
    flags = {
        key for key, value in written.items() if isinstance(value, IntegerAttr) and plain(value)
    }
    match op:
        case ttir.ProdOp.TTNN():
            respell(op, ["all_dimensions", *["dim_arg"] * ("all_dimensions" in flags)], {})
        case ttnn.BatchNormInferenceOp() if "training" in flags:
            raise op.error("training is not supported, and training = true asks for it")
        case ttnn.BatchNormInferenceOp():
            respell(op, ["training", "momentum"], {})
        case ttir.ScatterOp.TTNN() if "scatter_reduce_type" not in written:
            respell(op, [], {"scatter_reduce_type": ReduceTypeAttr(Combiner.REPLACE)})
        case Attention() if max(len(integers(written.get(SEGMENTS))), len(op.operands)) < 5:
            segments = i32_array((1, 1, 1, len(op.operands) == 4, 0))  # There were no sinks yet.
            respell(op, [SEGMENTS], {SEGMENTS: segments})
        case ttnn.ArgMaxOp():
            respell(op, ["use_multicore"], {})
