"""The shardings that a source asks for, when it is compiled for another mesh than its own."""

from collections.abc import Callable
from dataclasses import replace

from xdsl.ir import Attribute, Operation
from xdsl.rewriter import Rewriter

from tcomp.dialects import ttir
from tcomp.ir.functions import (
    argument_marks,
    functions,
    mark_argument,
    mark_result,
    result_marks,
)
from tcomp.ir.mesh import WANTED, ShardingAttr
from tcomp.ir.walk import walk
from tcomp.layout.mesh import Mesh


def drop_wishes(module: Operation) -> bool:
    """Whether any of them cut a tensor."""
    dropped = _change_wishes(module, lambda _: None)
    return any(not wish.data.is_replicated for wish in dropped)


def move_wishes(module: Operation, mesh: Mesh) -> None:
    """To another mesh of as many chips, each of which keeps its number."""
    _change_wishes(module, lambda wish: ShardingAttr(replace(wish.data, mesh=mesh)))


def _change_wishes(
    module: Operation, change: Callable[[ShardingAttr], ShardingAttr | None]
) -> list[ShardingAttr]:
    """Gives them as they were."""
    found = []

    def changed(wish: Attribute) -> ShardingAttr | None:
        assert isinstance(wish, ShardingAttr)
        found.append(wish)
        return change(wish)

    for function in functions(module):
        for entries, marks_of, mark in (
            (function.arg_attrs, argument_marks, mark_argument),
            (function.res_attrs, result_marks, mark_result),
        ):
            for i in range(len(entries or ())):
                if wish := marks_of(function, i).get(WANTED):
                    mark(function, i, {WANTED: changed(wish)})
    for op in list(walk(module)):
        if isinstance(op, ttir.ShardingConstraintOp):
            if new := changed(op.boxes):
                op.boxes = new
            else:
                Rewriter.replace_op(op, [], op.operands)
        elif (wish := op.attributes.pop(WANTED, None)) and (new := changed(wish)):
            op.attributes[WANTED] = new
    return found
