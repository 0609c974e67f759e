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
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.ir.attributes import plain_properties
from tcomp.ir.rewrite import Emitter, rebuilt, rewrite
from tcomp.ir.types import spec_of
from tcomp.targets.tenstorrent import ON_HOST
from tcomp.targets.ttnn_library import NO_EMPTY_TENSORS
from tcomp.transforms.ttnn.placing import converted, form_of, in_forms, needs_of


@dataclass(frozen=True)
class PlaceOnHost(ModulePass):
    """Run on the host each op that the device refuses."""

    name = "ttnn-host-fallback"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, _place)


def _place(op: Operation, emit: Emitter) -> SSAValue | list[SSAValue] | None:
    if op.dialect_name() == "host":
        return None if ttnn.ON_HOST_BECAUSE in op.attributes else _host_op(op, emit)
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


def _host_op(op: Operation, emit: Emitter) -> list[SSAValue]:
    op.attributes[ttnn.ON_HOST_BECAUSE] = StringAttr("the device has no such op")
    operands = [converted(emit, value, (spec_of(value).dtype, ON_HOST)) for value in op.operands]
    types = [placed_type(spec_of(result), ON_HOST) for result in op.results]
    emit.insert(placed := rebuilt(op, operands, *types))
    pairs = zip(placed.results, op.results, strict=True)
    return [converted(emit, new, form_of(old)) for new, old in pairs]
