"""Free each tensor after its last use.

Needs: layouts decomposed. Guarantees: when a function returns, only its results and its weights
are allocated. A cache update takes over its operand's buffer, so where that buffer is still
needed, the update is given a copy. For the same reason, each state leaves with a buffer of its own.

    %1 = exp(%0); return %1       ->      %1 = exp(%0); deallocate(%0); return %1
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from tcomp.dialects import ttnn
from tcomp.dialects.ops.cache import CacheWrite
from tcomp.dialects.ttcore import LoadCachedOp, is_weight
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.ir.functions import functions, return_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, users
from tcomp.ir.state import states
from tcomp.ir.types import is_tensor
from tcomp.ir.walk import ops_in


class Deallocate(Pass):
    name = "ttnn-deallocate"

    def run(self, module: ModuleOp) -> None:
        for function in functions(module):
            _copy_shared_caches(function.body.block)
            _copy_shared_state(function)
            _deallocate(function)


def _last_uses(block: Block) -> dict[SSAValue, Operation]:
    return {value: op for op in block.ops for value in (*op.operands, *op.results)}


def _copy_shared_caches(block: Block) -> None:
    last_use = _last_uses(block)
    for op in ops_in(block):
        if not isinstance(op, CacheWrite):
            continue
        cache = op.written
        may_alias = any(isinstance(other, ttnn.ReshapeOp) for other in (cache.owner, *users(cache)))
        if may_alias or last_use[cache] is not op or isinstance(cache.owner, LoadCachedOp):
            _copy_operand(op, 0)


def _copy_shared_state(function: FuncOp) -> None:
    taken: set[SSAValue] = set()
    for state in states(function):
        buffer = (done := return_of(function)).operands[state.result]
        while isinstance(buffer.owner, ttnn.ReshapeOp):
            buffer = buffer.owner.input
        is_shared = buffer in taken or isinstance(buffer.owner, LoadCachedOp)
        if is_shared and has_layout(buffer) and placement_of(buffer).on_device:
            _copy_operand(done, state.result)
        taken.add(buffer)


def _copy_operand(op: Operation, position: int) -> None:
    value = op.operands[position]
    copy = ttnn.AssignOp.create(operands=[value], result_types=[value.type])
    if (reason := op.attributes.get(ttnn.ON_HOST_BECAUSE)) is not None:
        copy.attributes[ttnn.ON_HOST_BECAUSE] = reason
    op.operands[position] = Emitter.before(op)(copy)


def _deallocate(function: FuncOp) -> None:
    block = function.body.block
    kept: set[SSAValue] = {arg for arg in function.args if is_weight(function, arg.index)}
    for op in block.ops:
        if isinstance(op, ReturnOp | ttnn.DeallocateOp):
            kept.update(op.operands)
        elif isinstance(op, LoadCachedOp):
            kept.update(op.results)
        elif isinstance(op, CacheWrite):
            kept.add(op.written)
    for value, op in reversed(_last_uses(block).items()):
        if is_tensor(value) and value not in kept:
            Emitter(InsertPoint.after(op), op.location).insert(ttnn.DeallocateOp(value))
