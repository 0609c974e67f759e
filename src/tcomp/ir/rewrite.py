"""Rewriting ops in one forward walk. What a rule emits takes the location of what it replaces."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import Pure

from tcomp.core.errors import Error
from tcomp.ir.functions import functions
from tcomp.ir.locations import location_of

OpT = TypeVar("OpT", bound=Operation)


class Emitter:
    """Inserts ops at one point, in order, all with one location."""

    def __init__(self, point: InsertPoint, location: LocationAttr) -> None:
        self.point = point
        self.location = location

    @staticmethod
    def before(op: Operation) -> "Emitter":
        return Emitter(InsertPoint.before(op), op.location)

    def insert(self, op: Operation) -> None:
        op.location = self.location
        Rewriter.insert_op(op, self.point)

    def __call__(self, op: Operation) -> SSAValue:
        """Insert an op that has one result, and return that."""
        self.insert(op)
        return op.results[0]


Rule = Callable[[Any, Emitter], SSAValue | Sequence[SSAValue] | None]
"""From an op, the value or values that replace its results, or None to leave it."""


def rewrite(module: ModuleOp, rules: Mapping[type[Operation], Rule] | Rule) -> None:
    """Apply the rule for each op's class, or one rule to all, then drop what is left unused.

    The ops that a rule emits are rewritten in their turn.
    """
    for function in functions(module):
        block = function.body.block
        op = block.first_op
        while op is not None:
            rule = rules if callable(rules) else rules.get(type(op))
            previous = op.prev_op
            if rule is not None and _apply(rule, op):
                op = previous.next_op if previous is not None else block.first_op
            else:
                op = op.next_op
        erase_unused(block)


def _apply(rule: Rule, op: Operation) -> bool:
    try:
        replacement = rule(op, Emitter.before(op))
    except Error as error:
        error.location = error.location or location_of(op)
        raise
    if replacement is None:
        return False
    values = [replacement] if isinstance(replacement, SSAValue) else replacement
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    erase(op)
    return True


def is_unused(op: Operation) -> bool:
    return all(result.first_use is None for result in op.results)


def erase(op: Operation) -> None:
    """An unused op. xDSL's way makes a stand-in for each result, which nothing would refer to."""
    assert is_unused(op)
    op.detach()
    op.drop_all_references()


def erase_unused(block: Block) -> None:
    for op in list(reversed(block.ops)):
        if is_unused(op) and op.has_trait(Pure):
            erase(op)


def rebuilt(op: OpT, operands: Sequence[SSAValue], *result_types: Attribute) -> OpT:
    """A copy of an op that has no regions, on other operands."""
    return op.create(
        operands=operands,
        result_types=result_types,
        properties=op.properties,
        attributes=op.attributes,
    )


def users(value: SSAValue) -> list[Operation]:
    return [use.operation for use in value.uses]


def retype(value: SSAValue, type_: Attribute) -> None:
    """Change a value's type in place; xDSL's way makes a new value and loses its location."""
    value._type = type_


def clone(module: ModuleOp) -> ModuleOp:
    """A copy that keeps the locations of arguments too, which xDSL's drops."""
    copy = module.clone()
    for old, new in zip(functions(module), functions(copy), strict=True):
        for original, argument in zip(old.args, new.args, strict=True):
            argument.location = original.location
    return copy
