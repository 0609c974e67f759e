"""Run in row major the ops that take either layout, where tiles would cost more.

Needs: operand requirements met, and conversions folded; fold them again afterwards. Guarantees: an
op changes layout only to save conversions, or most of its memory; and for the memory it adds a
conversion only if its tiles would be among the largest tensors.

    to_layout(reshape(%x) : tiles) : row major        ->      reshape(%x) : row major
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import ttnn
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.ir.functions import functions, is_public
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, replace_op, retype, users
from tcomp.ir.types import spec_of
from tcomp.ir.walk import ops_in
from tcomp.layout.placement import Layout, Placement, Space
from tcomp.targets.tenstorrent import IN_DRAM
from tcomp.targets.ttnn.needs import WORDS
from tcomp.transforms.ttmetal.device import device_of
from tcomp.transforms.ttnn.budget import USUAL, Budget, tensors_of
from tcomp.transforms.ttnn.fit_l1 import kernel_need
from tcomp.transforms.ttnn.placing import in_forms, needs_of

_IN_ROWS = Placement(Space.DRAM, Layout.ROW_MAJOR)


class ChooseLayouts(Pass):
    name = "ttnn-choose-layouts"

    padding: int = USUAL
    """In bytes, the most that one tensor should have."""

    def run(self, module: ModuleOp) -> None:
        device = device_of(module)
        for function in functions(module):
            budget = Budget.of(function.body.block, device, self.padding)
            for op in ops_in(function.body.block):
                if isinstance(op, TensorOp) and _is_free(op) and _gains(op, budget):
                    *operands, result = ((_type(v, op, budget), _IN_ROWS) for v in tensors_of(op))
                    replace_op(op, in_forms(Emitter.before(op), op, operands, result))
            if self.padding != USUAL and is_public(function):
                _place_idle_arguments(function, budget)


def _place_idle_arguments(function: FuncOp, budget: Budget) -> None:
    """No op asks for a layout of one that is unused, or only returned."""
    for argument in filter(has_layout, function.args):
        is_idle = all(isinstance(user, ReturnOp) for user in users(argument))
        is_tiled = placement_of(argument) == IN_DRAM
        if is_idle and is_tiled and not budget.allows(spec := spec_of(argument), Layout.TILE):
            retype(argument, placed_type(spec, _IN_ROWS))
    function.update_function_type()


def _is_free(op: TensorOp) -> bool:
    if (needs := needs_of(op)) is None or needs.layout is not None:
        return False
    return all(has_layout(value) and placement_of(value) == IN_DRAM for value in tensors_of(op))


def _type(value: SSAValue, op: TensorOp, budget: Budget) -> DType:
    """Only a permute takes short integers. To narrow them for it takes a cast, and so tiles."""
    dtype = spec_of(value).dtype
    is_pressed = budget.padding != USUAL and not budget.allows_all(op, Layout.TILE)
    return DType.I32 if is_pressed and dtype not in WORDS else dtype


def _gains(op: TensorOp, budget: Budget) -> bool:
    device = budget.device
    if kernel_need(op, device, _type(op.result, op, budget), Layout.ROW_MAJOR) > device.l1_capacity:
        return False  # Its kernel would hold whole rows.
    waste = max(budget.waste(spec_of(value)) for value in tensors_of(op))
    if waste > budget.limit // 4 or not budget.allows_all(op, Layout.TILE):
        return True
    saved = sum(map(_saved_before, op.operands)) + _saved_after(op.result)
    return saved > 0 or (saved == 0 and waste > 0)


def _saved_before(operand: SSAValue) -> int:
    """In conversions. An argument, a fill or a weight is to be had in either layout for nothing."""
    source = operand.owner
    if isinstance(source, ttnn.ToTensorSpecOp) and _bridges_rows(source, source.input):
        return int(operand.has_one_use() and not isinstance(source.input.owner, ttnn.CONSTANTS))
    is_flexible = isinstance(operand, BlockArgument) or isinstance(source, ttnn.FullOp)
    return 0 if is_flexible and operand.has_one_use() else -1


def _saved_after(result: SSAValue) -> int:
    takers = [user for user in users(result) if user.dialect_name() != "func"]
    in_rows = [user for user in takers if user.results and _bridges_rows(user, user.results[0])]
    return bool(in_rows) - (len(in_rows) < len(takers))


def _bridges_rows(op: Operation, far_end: SSAValue) -> bool:
    """Whether `op` converts to or from row major, and needs no tiles to change the type."""
    if not isinstance(op, ttnn.ToTensorSpecOp):
        return False
    placement, casts = placement_of(far_end), spec_of(op.input).dtype is not op.spec.dtype
    return placement.layout is Layout.ROW_MAJOR and not (casts and placement.on_device)
