"""Loops and branches, seen as the places where values pass from one function to another."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from tcomp.dialects import host
from tcomp.ir.functions import add_function, function_named, functions_named_by, return_of
from tcomp.ir.walk import ops_in
from tcomp.transforms.sharding.likeness import Likeness, likeness, likenesses

Use = tuple[Operation, int]
"""An op, and the position of one of its operands."""


class Passage(NamedTuple):
    """Whichever of some operands is taken becomes all of these values."""

    uses: list[Use]
    values: list[SSAValue]


def is_control(op: Operation) -> bool:
    return isinstance(op, host.WhileOp | host.CaseOp)


def passages(op: Operation) -> Iterator[Passage]:
    if isinstance(op, host.WhileOp):
        (condition,), (body,) = (functions_named_by(op, key) for key in ("condition", "body"))
        for i, arguments in enumerate(zip(condition.args, body.args, strict=True)):
            again = [(return_of(body), i)] if i < len(op.results) else []
            yield Passage([(op, i), *again], [*arguments, *op.results[i : i + 1]])
        return
    branches = functions_named_by(op)
    for i in range(1, len(op.operands)):
        yield Passage([(op, i)], [branch.args[i - 1] for branch in branches])
    for i, result in enumerate(op.results):
        yield Passage([(return_of(branch), i) for branch in branches], [result])


def differing(function: FuncOp, arguments: Sequence[Likeness]) -> dict[SSAValue, Likeness]:
    """The values that may not be the same on every chip, in its loops and branches too."""
    found = likenesses(function, arguments)
    for op in filter(is_control, ops_in(function.body.block)):
        inside = likeness(zip(*(found[x] for x in (*op.operands, *op.results)), strict=True))
        for body in functions_named_by(op):
            found |= differing(body, [inside] * len(body.args))
    return {value: chips for value, chips in found.items() if any(chips)}


def unfolded(function: FuncOp) -> Iterator[Operation]:
    """Its ops, with those of each loop or branch after the op that calls them."""
    for op in ops_in(function.body.block):
        yield op
        for body in functions_named_by(op) if is_control(op) else ():
            yield from unfolded(body)


def unshare_bodies(function: FuncOp, taken: set[FuncOp]) -> None:
    """Give each loop and branch functions of its own, since each may be cut in its own way."""

    def own(name: Attribute, op: Operation) -> Attribute:
        if isinstance(name, ArrayAttr):
            return ArrayAttr([own(each, op) for each in name])
        if not isinstance(name, SymbolRefAttr) or (body := function_named(name, op)) is None:
            return name
        if body in taken:
            copy = body.body.clone()
            body = add_function(body, "copy", copy.detach_block(copy.block), body.location)
        taken.add(body)
        unshare_bodies(body, taken)
        return SymbolRefAttr(body.sym_name)

    for op in filter(is_control, ops_in(function.body.block)):
        op.properties = {key: own(value, op) for key, value in op.properties.items()}
