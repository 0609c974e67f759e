"""Run on the host each op that the device refuses.

Needs: operand requirements met where they can be. Guarantees: every op is either one that the
device takes, or works on host tensors and says why.

    %1 = max_pool2d(%0) : f32     ->      %h = to_tensor_spec(%0) : on the host
                                          %p = max_pool2d(%h) {tcomp.host = "the device ..."}
                                          %1 = to_tensor_spec(%p) : in DRAM
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tcomp.dialects import ttnn
from tcomp.dialects.signatures.base import TensorOp
from tcomp.ir.attributes import plain_properties
from tcomp.ir.rewrite import Emitter, rewrite
from tcomp.ir.types import spec_of
from tcomp.targets.tenstorrent import ON_HOST
from tcomp.targets.ttnn_library import NO_EMPTY_TENSORS
from tcomp.transforms.ttnn.placing import in_forms, needs_of


@dataclass(frozen=True)
class PlaceOnHost(ModulePass):
    """Run on the host each op that the device refuses."""

    name = "ttnn-host-fallback"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, _place)


def _place(op: Operation, emit: Emitter) -> SSAValue | None:
    if not isinstance(op, TensorOp) or (needs := needs_of(op)) is None:
        return None
    operands = list(map(spec_of, op.tensor_operands()))
    reason = needs.refusal(operands, plain_properties(op)) if op.spec.size else NO_EMPTY_TENSORS
    if reason is None:
        return None
    op.attributes[ttnn.ON_HOST_BECAUSE] = StringAttr(reason)
    return in_forms(
        emit, op, [(spec.dtype, ON_HOST) for spec in operands], (op.spec.dtype, ON_HOST)
    )
