"""Parts of a function: what depends on its arguments, and some ops as a program of their own."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue

from tcomp.checker.reference.chips import to_stack
from tcomp.core.dtypes import Array
from tcomp.dialects.ops.collectives import MeshOp
from tcomp.dialects.ops.sharding import Boundary
from tcomp.dialects.ttcore import WEIGHT_DTYPE
from tcomp.ir.functions import (
    NAME,
    argument_marks,
    functions_named_by,
    is_public,
    mark_argument,
    mark_result,
    outputs_of,
    result_marks,
    siblings,
)
from tcomp.ir.locations import maker_of
from tcomp.ir.mesh import PRESHARDED, SHARDING, WANTED, mesh_of, outer_specs, set_mesh
from tcomp.ir.rewrite import users
from tcomp.ir.state import HIDDEN, INITIAL, STATE
from tcomp.ir.types import spec_of
from tcomp.transforms.ttir.dataflow import Dataflow

_OF_THE_WHOLE = (NAME, WEIGHT_DTYPE, STATE, INITIAL, HIDDEN, SHARDING, PRESHARDED)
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


def per_chip_values(function: FuncOp) -> set[SSAValue]:
    """Those whose type is one chip's, and no whole tensor's."""
    if mesh_of(function).size == 1:
        return set()

    def is_local(op: object) -> bool:
        return not isinstance(op, Boundary) or op.to_shards

    ops = list(with_bodies(function.body.ops))
    made = (op.result for op in ops if isinstance(op, MeshOp) and is_local(op))
    cut = (
        x for x in function.args if {SHARDING, PRESHARDED} & {*argument_marks(function, x.index)}
    )
    return Dataflow(ops).downstream([*made, *cut], is_local)


def sinks(ops: Sequence[Operation]) -> list[SSAValue]:
    """The results that none of `ops` uses."""
    inside = set(ops)
    return [result for op in ops for result in op.results if inside.isdisjoint(users(result))]


def extract(
    function: FuncOp, ops: Sequence[Operation], outputs: Sequence[SSAValue]
) -> tuple[ModuleOp, list[SSAValue]]:
    """A module whose one program runs `ops`, and the values that its arguments stand for.

    On a mesh, it takes and gives a value that is each chip's own as a presharded one.
    """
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
    if mesh_of(function).size > 1:
        set_mesh(module, mesh_of(function))
        _mark_ports(program, function, given, outputs)
    module.location = program.location = done.location = function.location
    return module, given


def _mark_ports(
    part: FuncOp, function: FuncOp, given: Sequence[SSAValue], outputs: Sequence[SSAValue]
) -> None:
    own = per_chip_values(function)
    wishes = {x: result_marks(function, i).get(WANTED) for i, x in enumerate(outputs_of(function))}
    for i, value in enumerate(given):
        if value in own:
            mark_argument(part, i, {PRESHARDED: UnitAttr()})
    for i, value in enumerate(outputs):
        mark_result(
            part, i, {PRESHARDED: UnitAttr()} if value in own else {WANTED: wishes.get(value)}
        )


def passed_to(part: FuncOp, values: Iterable[Any]) -> list[Array]:
    """The arguments of a part, from what they hold in a run of the whole."""
    specs, mesh = outer_specs(part)[0], mesh_of(part)
    return [
        np.broadcast_to(to_stack(x, mesh), spec.shape) if spec.rank > spec_of(argument).rank else x
        for argument, spec, x in zip(part.args, specs, values, strict=True)
    ]
