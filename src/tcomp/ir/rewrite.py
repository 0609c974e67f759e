"""The rewrite driver, and the eraser of dead code.

What a rule emits takes the location of what it replaces. An op that loses its last use goes at
once, so a rule that asks who else uses a value gets a true answer.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.traits import OpTrait, Pure

from tcomp.core.errors import Error
from tcomp.ir.definition import disown
from tcomp.ir.functions import functions
from tcomp.ir.locations import location_of
from tcomp.ir.walk import link, ops_in

OpT = TypeVar("OpT", bound=Operation)


class Emitter:
    """Inserts ops at one point, in order, all with one location."""

    def __init__(self, point: InsertPoint, location: LocationAttr) -> None:
        self.point = point
        self.location = location

    @staticmethod
    def before(op: Operation) -> "Emitter":
        return _Before(op)

    def insert(self, op: Operation) -> None:
        op.location = self.location
        link(op, self.point.block, self.point.insert_before)

    def __call__(self, op: Operation) -> SSAValue:
        """Insert an op that has one result, and return that."""
        self.insert(op)
        return op.results[0]


class _Before(Emitter):
    """Each op that a pass visits gets one, and few use it, so its point is made on demand."""

    def __init__(self, op: Operation) -> None:
        self._next, self.location = op, op.location

    @property
    def point(self) -> InsertPoint:  # type: ignore[override]
        return InsertPoint.before(self._next)

    def insert(self, op: Operation) -> None:
        assert self._next.parent is not None
        op.location = self.location
        link(op, self._next.parent, self._next)


Rule = Callable[[Any, Emitter], SSAValue | Sequence[SSAValue] | None]
"""From an op, the value or values that replace its results, or None to leave it."""


def rewrite(module: ModuleOp, rules: Mapping[type[Operation], Rule] | Rule) -> None:
    """Rewrite the body of every function, and leave no dead code."""
    for function in functions(module):
        rewrite_ops(ops_in(function.body.block), rules)
        erase_unused(ops_in(function.body.block))


def rewrite_ops(
    ops: Iterable[Operation],
    rules: Mapping[type[Operation], Rule] | Rule,
    *,
    backwards: bool = False,
) -> None:
    """Apply the rule for each op's class, or one rule to all. What replaces an op is visited next.

    Going forwards a rule sees its operands rewritten, and going backwards its users.
    """
    step = 1 if backwards else -1
    pending = list(ops)[::step]
    while pending:
        op = pending.pop()
        rule = rules if callable(rules) else rules.get(type(op))
        if rule is None or op.parent is None:
            continue
        previous = op._prev_op
        try:
            replacement = rule(op, _Before(op))
        except Error as error:
            error.location = error.location or location_of(op)
            raise
        if replacement is not None:
            pending += between(previous, op)[::step]
            replace_op(op, replacement)


def between(first: Operation | None, last: Operation) -> list[Operation]:
    """The ops after `first` and before `last`, in order."""
    ops, op = [], last._prev_op
    while op is not None and op is not first:
        ops.append(op)
        op = op._prev_op
    return ops[::-1]


def replace_op(op: Operation, replacement: SSAValue | Sequence[SSAValue]) -> None:
    """Give the uses of its results to other values, and erase it with all that only it used."""
    values = [replacement] if isinstance(replacement, SSAValue) else replacement
    for result, value in zip(op.results, values, strict=True):
        while value is not result and (use := result.first_use) is not None:
            use._operation.operands[use._index] = value
        value._name = value._name or result._name
    erase_unused(erase(op))


class PureOnTensors(OpTrait):
    """Of an op that has results on tensors, and on memrefs has effects instead."""


def erase_unused(ops: Iterable[Operation]) -> None:
    """Erase those that give only results that nothing uses, and all that only they used."""
    pending = list(ops)
    while pending:
        op = pending.pop()
        if op.parent is not None and is_unused(op) and is_pure(op):
            pending += erase(op)


def is_unused(op: Operation) -> bool:
    for result in op.results:  # noqa: SIM110  # A generator takes three times as long.
        if result.first_use is not None:
            return False
    return True


def is_pure(op: Operation) -> bool:
    """Whether it gives results, and does nothing else."""
    return bool(op.results) and _has_pure_trait(type(op))


@cache
def _has_pure_trait(kind: type[Operation]) -> bool:
    return kind.has_trait(Pure) or kind.has_trait(PureOnTensors)


def erase(op: Operation) -> list[Operation]:
    """Returns the ops that lose a use. xDSL's way makes a needless stand-in for each result."""
    sources = [source for operand in op._operands if isinstance(source := operand.owner, Operation)]
    op.detach()
    op.drop_all_references()
    disown(op)
    return sources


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
