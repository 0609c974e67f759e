"""Inlining a function that tt-mlir's runtime calls, on tensors that it only lends."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.cache import CacheWrite
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.dialects.ttnn.trace import SlotWrite
from tcomp.ir.attributes import i32_list
from tcomp.ir.definition import copied
from tcomp.ir.functions import return_of
from tcomp.ir.rewrite import Emitter
from tcomp.ir.verify import error_at
from tcomp.ir.walk import ops_in


def inlined(call: Operation, callee: FuncOp, given: Sequence[SSAValue]) -> list[SSAValue]:
    """Copies the body to before `call`, and gives its results, each a tensor of its own.

    The runtime retains what it lends, so the callee frees none of that. Arguments past those
    `given` are slots for results.
    """
    values: dict[SSAValue, SSAValue] = dict(zip(callee.args, given, strict=False))
    slots, newest = callee.args[len(given) :], {value: value for value in given}
    lent = set(given)
    for op in ops_in(callee.body.block)[:-1]:
        emit, frees = Emitter(InsertPoint.before(call), op.location), type(op) is ttnn.DeallocateOp
        if isinstance(op, SlotWrite) and op.slot in slots and op.source in values:
            values[op.slot] = copy_of(emit, values[op.source], op.slot.type)
        elif frees and (op.operands[0] in slots or values[op.operands[0]] in lent):
            continue
        elif isinstance(op, SlotWrite) or not all(value in values for value in op.operands):
            raise error_at(op, "only a slot for a result can be written, and before it is read")
        else:
            emit.insert(copy := copied(op, values))
            if isinstance(copy, CacheWrite) and copy.written in lent:
                lent.add(copy.result)
                newest |= {first: copy.result for first in newest if newest[first] is copy.written}
    if unwritten := [slot.index for slot in slots if slot not in values]:
        raise error_at(callee, f"nothing is written to the slot in argument {unwritten[0]}")
    _read_after(call, {first: last for first, last in newest.items() if last is not first})

    results = []
    for value in (values[each] for each in (*slots, *return_of(callee).operands)):
        results.append(view_of(Emitter.before(call), value, value.type) if value in lent else value)
        lent.add(value)
    return results


def _read_after(call: Operation, updated: Mapping[SSAValue, SSAValue]) -> None:
    """The callee has updated these caches in place, so what comes later reads their new values."""
    op = call.next_op if updated else None
    while op is not None:
        op.operands = [updated.get(operand, operand) for operand in op.operands]
        op = op.next_op


def copy_of(emit: Emitter, value: SSAValue, on_device: Attribute) -> SSAValue:
    if placement_of(value).on_device:
        return emit(ttnn.AssignOp.create(operands=[value], result_types=[on_device]))
    operands = [value, ttnn.device_for(emit)]
    return emit(ttnn.ToDeviceOp.create(operands=operands, result_types=[on_device]))


def view_of(emit: Emitter, value: SSAValue, type_: Attribute) -> SSAValue:
    """Another tensor in the same buffer."""
    kind = ttnn.ReshapeOp if has_layout(value) else ttir.ReshapeOp
    shape = {"shape": i32_list(shape_of(value))}
    return emit(kind.create(operands=[value], result_types=[type_], properties=shape))
