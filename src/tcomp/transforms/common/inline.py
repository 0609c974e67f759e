"""Replace every call with its callee's body, and drop the private functions that nothing names.

Needs: no recursion. Guarantees: no `func.call` is left.

    %1 = call @twice(%0)          ->      %1 = "ttir.add"(%0, %0)
"""

from graphlib import CycleError, TopologicalSorter

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from tcomp.core import limits
from tcomp.ir.definition import copied
from tcomp.ir.functions import functions, functions_named_by, is_public, return_of, siblings
from tcomp.ir.locations import called_from
from tcomp.ir.passes import Pass
from tcomp.ir.verify import VerifiesItsBody, error_at
from tcomp.ir.walk import walk


class Inline(Pass):
    name = "inline"

    def run(self, module: ModuleOp) -> None:
        for function in {function.parent: function for function in functions(module)}.values():
            if not ((owner := function.parent_op()) and owner.has_trait(VerifiesItsBody)):
                _inline_among(siblings(function))


def _inline_among(by_name: dict[str, FuncOp]) -> None:
    calls = {
        name: [op for op in walk(function) if type(op) is CallOp]
        for name, function in by_name.items()
    }
    if not any(calls.values()) and all(map(is_public, by_name.values())):
        return
    for call in (call for ops in calls.values() for call in ops):
        if by_name[name := call.callee.string_value()].is_declaration:
            raise error_at(call, f"@{name} is hoisted, but no ttcore.cpu_module defines it")
    callees = {name: [call.callee.string_value() for call in ops] for name, ops in calls.items()}
    try:
        callees_first = list(TopologicalSorter(callees).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        chain = " calls ".join(f"@{name}" for name in cycle)
        raise error_at(by_name[cycle[0]], f"recursion is not supported, but {chain}") from None
    sizes, total = dict[str, int](), 0
    for name in callees_first:
        own = sum(1 for _ in walk(by_name[name]))
        sizes[name] = own + sum(sizes[callee] for callee in callees[name])
        if (total := total + sizes[name]) > limits.OPS:
            message = f"with its calls inlined, it would pass the limit of {limits.OPS:,} ops"
            raise error_at(by_name[name], message)
    for name in callees_first:
        for call, callee in zip(calls[name], callees[name], strict=True):
            _inline(call, by_name[callee])

    needed = list(filter(is_public, by_name.values()))
    for function in needed:
        named = (other for op in walk(function) for other in functions_named_by(op))
        needed += [other for other in dict.fromkeys(named) if other not in needed]
    for function in set(by_name.values()).difference(needed):
        Rewriter.erase_op(function)


def _inline(call: CallOp, callee: FuncOp) -> None:
    values: dict[SSAValue, SSAValue] = dict(zip(callee.args, call.operands, strict=True))
    *body, _ = callee.body.block.ops
    copies = [copied(op, values) for op in body]
    for copy in copies:
        copy.location = called_from(call.location, copy.location)
    Rewriter.insert_op(copies, InsertPoint.before(call))
    Rewriter.replace_op(call, [], [values[value] for value in return_of(callee).operands])
