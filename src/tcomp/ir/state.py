"""What a program keeps from one run to the next.

A program stays a pure function, so no pass need know about side effects. Each piece of state is an
argument, and a result that gives its next value. Programs share it by name:

    func.func @count(%n: tensor<i32> {tcomp.state = "n", tcomp.hidden})
        -> (tensor<i32> {tcomp.state = "n", tcomp.hidden})
"""

from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue

from tcomp.core.errors import Error
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.functions import argument_attribute, mark_argument, mark_result, return_of
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import argument_port
from tcomp.ir.types import is_tensor, spec_of

STATE = "tcomp.state"
INITIAL = "tcomp.initial"
"""On the argument. Without it, the state starts as zeros. On a mesh it is what callers see."""
HIDDEN = "tcomp.hidden"
"""On an argument or a result that the source's own signature does not have."""

Entries = ArrayAttr[DictionaryAttr] | None


class State(NamedTuple):
    name: str
    argument: BlockArgument
    result: int
    """The position of its next value among the function's results."""
    initial: Elements
    is_hidden: bool
    """If not, a caller may pass it."""


def states(function: FuncOp) -> list[State]:
    """In the order of their arguments."""
    taken, given = (_named(each, function) for each in (function.arg_attrs, function.res_attrs))
    for name in taken.keys() ^ given.keys():
        message = f"state '{name}' needs one argument, and one result for its next value"
        raise Error(message, location_of(function))
    return [_state(function, name, index, given[name]) for name, index in taken.items()]


def _named(entries: Entries, function: FuncOp) -> dict[str, int]:
    found: dict[str, int] = {}
    for index, entry in enumerate(entries or ()):
        if (name := entry.data.get(STATE)) is None:
            continue
        if not (isinstance(name, StringAttr) and name.data) or name.data in found:
            raise Error(f"each state needs a name of its own, got {name}", location_of(function))
        found[name.data] = index
    return found


def _state(function: FuncOp, name: str, index: int, result: int) -> State:
    argument, following = function.args[index], return_of(function).operands[result]
    if not (is_tensor(argument) and is_tensor(following)) or spec_of(argument) != spec_of(
        following
    ):
        message = f"state '{name}' is {argument.type}, and its next value is {following.type}"
        raise Error(message, location_of(function))
    spec = argument_port(function, index).outer
    zeros = DenseAttr(Elements(np.broadcast_to(np.zeros((), spec.dtype.numpy), spec.shape)))
    initial = argument_attribute(function, index, INITIAL) or zeros
    if not isinstance(initial, DenseAttr) or initial.data.spec.shape != spec.shape:
        raise Error(f"{INITIAL} of '{name}' must be a constant of {spec}", location_of(function))
    is_hidden = argument_attribute(function, index, HIDDEN) is not None
    return State(name, argument, result, initial.data, is_hidden)


def hidden_results(function: FuncOp) -> set[int]:
    return {i for i, entry in enumerate(function.res_attrs or ()) if HIDDEN in entry.data}


def keep_buffer(
    function: FuncOp, name: str, argument: BlockArgument, following: SSAValue, initial: Elements
) -> None:
    """Make state that callers neither pass nor are given."""
    marks = {STATE: StringAttr(name), HIDDEN: UnitAttr()}
    is_zero = initial.is_splat and not any(initial.stored.tobytes())
    mark_argument(
        function, argument.index, marks if is_zero else {**marks, INITIAL: DenseAttr(initial)}
    )
    mark_result(function, _new_result(function, following), marks)


def keep_argument(
    function: FuncOp, name: str, argument: BlockArgument, following: SSAValue
) -> None:
    """Make state of an argument of the source's own, which may return its next value already."""
    marks, returned = {STATE: StringAttr(name)}, list(return_of(function).operands)
    mark_argument(function, argument.index, marks)
    if following in returned:
        mark_result(function, returned.index(following), marks)
    else:
        mark_result(function, _new_result(function, following), {**marks, HIDDEN: UnitAttr()})


def _new_result(function: FuncOp, value: SSAValue) -> int:
    done = return_of(function)
    done.operands = [*done.operands, value]
    function.update_function_type()
    return len(done.operands) - 1
