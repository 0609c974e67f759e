"""Parts of a function: what depends on its arguments, and some ops as a program of their own."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue

from tcomp.dialects.ttcore import WEIGHT_DTYPE
from tcomp.ir.functions import NAME, functions_named_by, is_public, siblings
from tcomp.ir.locations import maker_of
from tcomp.ir.rewrite import users
from tcomp.ir.state import HIDDEN, INITIAL, STATE
from tcomp.transforms.ttir.dataflow import Dataflow

_OF_THE_WHOLE = (NAME, WEIGHT_DTYPE, STATE, INITIAL, HIDDEN)
"""The attributes of an argument that mean nothing to a part of its program."""


def with_bodies(ops: Iterable[Operation]) -> Iterator[Operation]:
    """Each op, followed by those of the functions that it runs, to any depth."""
    for op in ops:
        yield op
        for body in functions_named_by(op):
            yield from with_bodies(body.body.ops)


def variable_values(function: FuncOp, fixed: Container[int] = ()) -> set[SSAValue]:
    """Those that depend on the arguments, but for those in the `fixed` places."""
    free = (argument for argument in function.args if argument.index not in fixed)
    return Dataflow(with_bodies(function.body.ops)).downstream(free)


def sinks(ops: Sequence[Operation]) -> list[SSAValue]:
    """The results that none of `ops` uses."""
    inside = set(ops)
    return [result for op in ops for result in op.results if inside.isdisjoint(users(result))]


def extract(
    function: FuncOp, ops: Sequence[Operation], outputs: Sequence[SSAValue]
) -> tuple[ModuleOp, list[SSAValue]]:
    """A module whose one program runs `ops`, and the values that its arguments stand for."""
    inside = set(ops)
    used = (*(value for op in ops for value in op.operands), *outputs)
    given = list(dict.fromkeys(value for value in used if value.owner not in inside))
    block, copies, roles = Block(), dict[SSAValue, SSAValue](), []
    for value in given:
        copies[value] = block.insert_arg(value.type, len(block.args), maker_of(value).location)
        written: Mapping[str, Attribute] = {}
        if isinstance(value, BlockArgument) and function.arg_attrs:
            written = function.arg_attrs.data[value.index].data
        roles.append(DictionaryAttr({k: written[k] for k in written if k not in _OF_THE_WHOLE}))
    block.add_ops(op.clone(copies) for op in ops)
    block.add_op(done := ReturnOp(*(copies[value] for value in outputs)))
    program = FuncOp(
        function.sym_name.data,
        (block.arg_types, done.operand_types),
        Region(block),
        arg_attrs=ArrayAttr(roles) if any(role.data for role in roles) else None,
    )
    others = (other for other in siblings(function).values() if other is not function)
    bodies = [other.clone() for other in others if not is_public(other)]
    module = ModuleOp([*bodies, program])
    module.location = program.location = done.location = function.location
    return module, given
