"""Tables of simplifications, which hold alike for a TTIR op and for its twin."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from tcomp.dialects.ops.base import TensorOp
from tcomp.ir.functions import functions
from tcomp.ir.rewrite import Emitter, Rule, erase_unused, rewrite_ops
from tcomp.ir.types import is_plain, is_tensor
from tcomp.ir.walk import ops_in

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
        values = (*block.args, *(result for op in ops_in(block) for result in op.results))
        if all(map(is_plain, filter(is_tensor, values))):
            erase_unused(ops_in(block))
            yield block


def apply_rules(ops: Iterable[Operation], rules: Rules) -> None:
    """To each op, the first of its rules that matches. Empty tensors are left alone."""

    def try_each(op: Operation, emit: Emitter) -> SSAValue | None:
        if isinstance(op, TensorOp) and (tried := rules.get(op.meaning)) and op.spec.size:
            for rule in tried:
                if (value := rule(op, emit)) and isinstance(value, SSAValue):
                    return value
        return None

    rewrite_ops(ops, try_each)
