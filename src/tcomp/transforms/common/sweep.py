"""Rewriting in one forward walk, for rules that ask who else uses a value.

`ir.rewrite` drops unused ops at the end. Here they go at once, so that counts of uses are true.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp, NoneAttr, TensorType
from xdsl.ir import Block, Operation, SSAValue

from tcomp.dialects.ops.base import Signature, TensorOp
from tcomp.ir.functions import functions
from tcomp.ir.rewrite import Emitter, Rule, erase, erase_unused, is_unused

Rules = Mapping[type[Operation], Sequence[Rule]]
"""For each TTIR op and its twin, what to try in turn. A rule that declines must emit nothing."""


def together(*tables: Rules) -> Rules:
    merged: dict[type[Operation], list[Rule]] = {}
    for table in tables:
        for kind, rules in table.items():
            merged.setdefault(kind, []).extend(rules)
    return merged


def plain_blocks(module: ModuleOp) -> Iterator[Block]:
    """The bodies of the functions whose tensors have no layouts, cleared of unused ops."""
    for function in functions(module):
        block = function.body.block
        values = (*block.args, *(result for op in block.ops for result in op.results))
        tensors = (value.type for value in values if isinstance(value.type, TensorType))
        if all(isinstance(tensor.encoding, NoneAttr) for tensor in tensors):
            erase_unused(block)
            yield block


def sweep(ops: Iterable[Operation], rules: Rules) -> None:
    """Visit `ops` in order, and what a rule emits right after it. Empty tensors are left alone."""
    pending = list(ops)[::-1]
    while pending:
        op = pending.pop()
        if op.parent is None or not isinstance(op, TensorOp):
            continue
        if not (tried := rules.get(op.meaning)) or not op.spec.size:
            continue
        previous, emit = op.prev_op, Emitter.before(op)
        for rule in tried:
            if isinstance(value := rule(op, emit), SSAValue):
                pending.extend(reversed(between(previous, op)))
                replace(op, value)
                break


def between(first: Operation | None, last: Operation) -> list[Operation]:
    """The ops after `first` and before `last`, in order."""
    ops, op = [], last.prev_op
    while op is not None and op is not first:
        ops.append(op)
        op = op.prev_op
    return ops[::-1]


def replace(op: TensorOp, value: SSAValue) -> None:
    op.result.replace_all_uses_with(value)
    discard(op)


def discard(op: Operation) -> None:
    """Erase an op if nothing uses it, and with it all that only it used."""
    pending: list[object] = [op]
    while pending:
        last = pending.pop()
        if isinstance(last, Signature) and last.parent and is_unused(last):
            pending.extend(operand.owner for operand in last.operands)
            erase(last)
