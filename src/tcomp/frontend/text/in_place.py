"""Cache updates: a side effect in tt-mlir's text, and a value in our IR.

    "ttir.update_cache"(%cache, %x, %i)        %new = "ttir.update_cache"(%cache, %x, %i)
    return %cache                              return %new

With the form on the right, no pass can move a read of the cache across its update.
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.rewriter import Rewriter

from tcomp.dialects.ops.cache import CacheWrite
from tcomp.dialects.ttnn.trace import BeginTraceCaptureOp
from tcomp.ir.functions import functions, siblings
from tcomp.ir.rewrite import Emitter, clone, rebuilt
from tcomp.ir.walk import walk


def to_values(module: ModuleOp) -> None:
    for function in functions(module):
        newest: dict[SSAValue, SSAValue] = {}
        for op in walk(function):
            written = list(op.operands)
            if newest:
                op.operands = [newest.get(operand, operand) for operand in written]
            if isinstance(op, CacheWrite) and written and not op.results:
                if isinstance(written[0], BlockArgument) and _is_called(function):
                    raise op.error(
                        "a called function cannot update its argument in place; inline it"
                    )
                newest[written[0]] = Emitter.before(op)(rebuilt(op, op.operands, written[0].type))
                Rewriter.erase_op(op)


def _is_called(function: FuncOp) -> bool:
    """A trace does not count: inlining one carries its updates over to the program."""
    return any(
        isinstance(op, CallOp) and op.callee.root_reference == function.sym_name
        for caller in siblings(function).values()
        if not any(isinstance(op, BeginTraceCaptureOp) for op in caller.body.ops)
        for op in caller.walk()
    )


def to_effects(module: ModuleOp) -> ModuleOp:
    """A copy for printing. An update keeps its result only if the old cache is read after it."""
    module = clone(module)
    for function in functions(module):
        read_later: set[SSAValue] = set()
        for op in list(reversed(function.body.block.ops)):
            operands = list(op.operands)
            if (
                isinstance(op, CacheWrite)
                and op.written not in read_later
                and op.written.type == op.result.type
            ):
                effect = op.create(
                    operands=operands, properties=op.properties, attributes=op.attributes
                )
                Emitter.before(op).insert(effect)
                op.result.replace_all_uses_with(op.written)
                Rewriter.erase_op(op)
            read_later.update(operands)
    return module
