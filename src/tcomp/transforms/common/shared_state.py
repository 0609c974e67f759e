"""One piece of state, in all the programs that share it, for the passes that choose its type."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue, Use

from tcomp.core.dtypes import TensorSpec
from tcomp.ir.functions import programs, return_of
from tcomp.ir.rewrite import Emitter, erase_unused, replace_op, retype
from tcomp.ir.state import hidden_results, states
from tcomp.ir.types import spec_of


class Ports(NamedTuple):
    """Where one program takes it and gives it."""

    function: FuncOp
    argument: BlockArgument
    result: int
    is_returned: bool

    @property
    def following(self) -> SSAValue:
        return return_of(self.function).operands[self.result]

    @property
    def is_written(self) -> bool:
        return self.following is not self.argument

    def reads(self) -> list[Use]:
        """The argument's uses, but for that as its own next value."""
        uses = self.argument.uses
        return [
            u for u in uses if not (isinstance(u.operation, ReturnOp) and u.index == self.result)
        ]


class SharedState(NamedTuple):
    ports: list[Ports]

    @property
    def spec(self) -> TensorSpec:
        return spec_of(self.ports[0].argument)

    @property
    def is_returned(self) -> bool:
        """Whether callers see it among the results, so that its type is not ours to change."""
        return any(each.is_returned for each in self.ports)

    def reads(self) -> Iterator[Use]:
        return (use for each in self.ports for use in each.reads())

    def store_as(self, stored: Attribute, conversion: type[Operation]) -> None:
        """Ops still get the types that they had, by a `conversion` where that is another.

        The functions' own types are for the caller to update, once it is done with every state.
        """
        for each in self.ports:
            _retype_argument(each, stored, conversion)
            _retype_result(each, stored, conversion)


def shared_states(module: ModuleOp) -> list[SharedState]:
    found = defaultdict[tuple[str, TensorSpec], list[Ports]](list)
    for function in programs(module):
        hidden = hidden_results(function)
        for name, argument, result, *_ in states(function):
            found[name, spec_of(argument)].append(
                Ports(function, argument, result, result not in hidden)
            )
    return list(map(SharedState, found.values()))


def _retype_argument(ports: Ports, stored: Attribute, conversion: type[Operation]) -> None:
    argument, old = ports.argument, ports.argument.type
    retype(argument, stored)
    for use in ports.reads():
        if not isinstance(user := use.operation, conversion):
            user.operands[use.index] = _converted(user, argument, old, conversion)
        elif user.results[0].type == stored:
            replace_op(user, argument)


def _retype_result(ports: Ports, stored: Attribute, conversion: type[Operation]) -> None:
    done, value, spec = return_of(ports.function), ports.following, spec_of(ports.argument)
    if isinstance(last := value.owner, conversion) and spec_of(last.operands[0]) == spec:
        value = last.operands[0]
    done.operands[ports.result] = _converted(done, value, stored, conversion)
    erase_unused([last] if isinstance(last, Operation) else [])


def _converted(
    user: Operation, value: SSAValue, wanted: Attribute, conversion: type[Operation]
) -> SSAValue:
    if value.type == wanted:
        return value
    return Emitter.before(user)(conversion.create(operands=[value], result_types=[wanted]))
