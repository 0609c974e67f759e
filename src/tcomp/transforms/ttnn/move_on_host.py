"""Run on the host the movement whose padding the device still has no room for.

Needs: layouts; fold conversions afterwards. Guarantees: the same values. It is for what
`AvoidPadding` leaves, such as the shape of an argument or a result, which the caller sets.

    return reshape(%x) : 4096x64x1 in DRAM    ->    %h = to_tensor_spec(%x) : on the host
                                                    return reshape(%h) : 4096x64x1 on the host
"""

from xdsl.dialects.builtin import ModuleOp, StringAttr

from tcomp.dialects import ttnn
from tcomp.dialects.ops.movement import Movement
from tcomp.ir.functions import functions
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, replace_op
from tcomp.ir.types import spec_of
from tcomp.ir.walk import ops_in
from tcomp.layout.placement import ON_HOST, Layout
from tcomp.targets.ttnn.needs import WORDS
from tcomp.transforms.ttmetal.device import device_of
from tcomp.transforms.ttnn.budget import USUAL, Budget, tensors_of
from tcomp.transforms.ttnn.placing import in_forms, needs_of


class MoveOnHost(Pass):
    name = "ttnn-move-on-host"

    padding: int = USUAL
    """In bytes, the most that one tensor should have."""

    def run(self, module: ModuleOp) -> None:
        device = device_of(module)
        for function in functions(module):
            budget = Budget.of(function.body.block, device, self.padding)
            for op in ops_in(function.body.block):
                if isinstance(op, Movement) and needs_of(op):
                    _place(op, budget)


def _place(op: Movement, budget: Budget) -> None:
    specs = list(map(spec_of, tensors_of(op)))
    # Other types are widened before the op and narrowed after it, and a cast needs tiles.
    takes_rows = op.spec.dtype in WORDS and not any(map(budget.has_long_rows, specs))
    layout = Layout.ROW_MAJOR if takes_rows else Layout.TILE
    if padded := [spec for spec in specs if budget.is_far_over(spec, layout)]:
        reason = f"the device has no room for the padding of {padded[0]}"
        op.attributes[ttnn.ON_HOST_BECAUSE] = StringAttr(reason)
        *operands, result = ((spec.dtype, ON_HOST) for spec in specs)
        replace_op(op, in_forms(Emitter.before(op), op, operands, result))
