"""Which values are made from which, with loops and branches followed into their bodies."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, product

from xdsl.ir import Operation, SSAValue

from tcomp.dialects import host
from tcomp.dialects.ops.elementwise import Typecast
from tcomp.dialects.ops.movement import Movement
from tcomp.ir.functions import functions_named_by, return_of

Through = Callable[[object], bool]
"""Whether to go on past the op, or the block, that owns a value."""


class Dataflow:
    def __init__(
        self, ops: Iterable[Operation], counts: Callable[[SSAValue], bool] | None = None
    ) -> None:
        """Only the values that `counts` accepts are followed."""
        self.sources = defaultdict[SSAValue, list[SSAValue]](list)
        self.users = defaultdict[SSAValue, list[SSAValue]](list)
        for source, user in chain.from_iterable(map(_flows, ops)):
            if counts is None or (counts(source) and counts(user)):
                self.users[source].append(user)
                self.sources[user].append(source)

    def upstream(self, values: Iterable[SSAValue], through: Through) -> set[SSAValue]:
        """With `values`, and with those at which it stops."""
        return _closure(values, lambda value: self.sources[value] if through(value.owner) else ())

    def before_moves(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        """With `values`, those that were only moved or cast to give them."""
        return self.upstream(values, lambda op: isinstance(op, Movement | Typecast))

    def downstream(
        self, values: Iterable[SSAValue], through: Through = lambda op: True
    ) -> set[SSAValue]:
        """With `values`, and without those at which it stops."""
        return _closure(values, lambda value: (u for u in self.users[value] if through(u.owner)))


def _closure(
    values: Iterable[SSAValue], neighbours: Callable[[SSAValue], Iterable[SSAValue]]
) -> set[SSAValue]:
    found = set(pending := list(values))
    while pending:
        for value in neighbours(pending.pop()):
            if value not in found:
                found.add(value)
                pending.append(value)
    return found


def _flows(op: Operation) -> Iterator[tuple[SSAValue, SSAValue]]:
    if isinstance(op, host.WhileOp):
        updated = return_of(functions_named_by(op, "body")[0]).operands
        for given in (op.operands, updated):
            for taken in (op.results, *(function.args for function in functions_named_by(op))):
                yield from zip(given, taken, strict=False)
    elif isinstance(op, host.CaseOp):
        yield from ((op.operands[0], result) for result in op.results)
        for branch in functions_named_by(op):
            yield from zip(op.operands[1:], branch.args, strict=True)
            yield from zip(return_of(branch).operands, op.results, strict=True)
    else:
        yield from product(op.operands, op.results)
