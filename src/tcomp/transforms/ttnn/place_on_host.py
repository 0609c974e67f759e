"""Run on the host each op that the device refuses.

Needs: operand requirements met where they can be. Guarantees: every op is either one that the
device takes, or works on host tensors and says why.

    %1 = max_pool2d(%0) : f32     ->      %h = to_tensor_spec(%0) : on the host
                                          %p = max_pool2d(%h) {tcomp.host = "the device ..."}
                                          %1 = to_tensor_spec(%p) : in DRAM
"""

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue

from tcomp.dialects import ttnn
from tcomp.dialects.ops.base import Signature
from tcomp.ir.attributes import plain_properties
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rewrite
from tcomp.ir.types import is_tensor, spec_of
from tcomp.layout.placement import ON_HOST
from tcomp.targets.ttnn.needs import NO_EMPTY_TENSORS
from tcomp.transforms.ttnn.placing import in_forms, needs_of, slot_specs


class PlaceOnHost(Pass):
    name = "ttnn-host-fallback"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, _place)


def _place(op: Operation, emit: Emitter) -> list[SSAValue] | None:
    if (reason := _refusal(op)) is None:
        return None
    op.attributes[ttnn.ON_HOST_BECAUSE] = StringAttr(reason)
    operands, results = (
        [(spec_of(value).dtype, ON_HOST) for value in values if is_tensor(value)]
        for values in (op.operands, op.results)
    )
    return in_forms(emit, op, operands, *results)


def _refusal(op: Operation) -> str | None:
    if op.dialect_name() == "host" and ttnn.ON_HOST_BECAUSE not in op.attributes:
        return "the device has no such op"
    if not isinstance(op, Signature) or (needs := needs_of(op)) is None:
        return None
    if not (result := spec_of(op.results[0])).size:
        return NO_EMPTY_TENSORS
    if needs.converts and result.dtype not in needs.dtypes:
        return f"the device gives {' or '.join(needs.dtypes)} here, not {result.dtype}"
    return needs.refusal(slot_specs(op), plain_properties(op))
