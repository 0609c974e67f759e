"""Unrolling the loops that tt-mlir leaves to its runtime."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.rewriter import Rewriter

from tcomp.core import limits
from tcomp.dialects import ttnn
from tcomp.dialects.ttcore import LoadCachedOp
from tcomp.dialects.ttcore.loops import WhileLoopOp
from tcomp.dialects.ttcore.placed import has_layout
from tcomp.ir.attributes import plain
from tcomp.ir.functions import functions
from tcomp.ir.rewrite import Emitter, users
from tcomp.ir.walk import ops_in
from tcomp.transforms.ttnn.inlining import inlined, view_of


def unroll_loops(module: ModuleOp) -> None:
    for function in functions(module):
        _unroll_in(function)


def _unroll_in(function: FuncOp) -> None:
    block, size = function.body.block, 0
    while loops := [op for op in ops_in(block) if isinstance(op, WhileLoopOp)]:
        for loop in loops:
            size += loop.trips() * len(loop.body().body.block.ops)
            if size > limits.OPS:
                raise loop.error(f"unrolled, it would pass the limit of {limits.OPS:,} ops")
            _unroll(loop)
    if size:
        _load_once(function)


def _unroll(loop: WhileLoopOp) -> None:
    """The loop owns its state, and frees that of each trip once the next has been made."""
    emit, count = Emitter.before(loop), plain(loop.state_count)
    state = [view_of(emit, value, value.type) for value in loop.inputs[:count]]
    for _ in range(loop.trips()):
        previous, state = state, inlined(loop, loop.body(), [*state, *loop.inputs[count:]])
        for value in filter(has_layout, previous):
            emit.insert(ttnn.DeallocateOp(value))
    results = [view_of(emit, state[i], state[i].type) for i in plain(loop.output_indices)]
    for value in filter(has_layout, state):
        emit.insert(ttnn.DeallocateOp(value))
    Rewriter.replace_op(loop, [], results)


def _load_once(function: FuncOp) -> None:
    """Every trip asks for the body's constants, and gets the same tensors."""
    firsts: dict[FuncOp, LoadCachedOp] = {}
    for op in ops_in(function.body.block):
        if isinstance(op, LoadCachedOp) and not op.inputs:
            for user in {user for result in op.results for user in users(result)}:
                if isinstance(user, ttnn.DeallocateOp):
                    Rewriter.erase_op(user)
            if (first := firsts.setdefault(op.function(), op)) is not op:
                Rewriter.replace_op(op, [], first.results)
