"""Mark the arguments and results that callers pass or get for each chip.

Needs: no calls, and a verified mesh. Guarantees: no chip's data is lost. A result with no mark is
the same on every chip, and a state is marked on all of its ports or on none.

    @f(%x {shard_status = presharded}) {        @f(%x {tcomp.presharded})
      return neg(%x), all_reduce(%x) }    ->        -> (_ {tcomp.presharded}, _)

tt-mlir's mark alone does not settle it. Where the port is on the whole side of a `mesh_shard`, as
in older dumps, its type is the whole tensor's and its cut is known.
"""

from collections.abc import Iterator

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.collectives import MeshOp
from tcomp.dialects.ops.sharding import Boundary
from tcomp.dialects.ttcore import is_presharded, local_shape
from tcomp.dialects.ttnn.mesh import earlier_forms, later_forms
from tcomp.ir.dense import DenseAttr
from tcomp.ir.functions import (
    Marks,
    argument_marks,
    mark_argument,
    mark_result,
    programs,
    result_marks,
    return_of,
)
from tcomp.ir.mesh import PRESHARDED, SHARDING, WANTED, argument_port, mesh_of, sharding_in
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import users
from tcomp.ir.state import INITIAL, STATE
from tcomp.ir.walk import walk
from tcomp.transforms.sharding.likeness import Likeness, likeness, likenesses

_MARK = {PRESHARDED: UnitAttr()}


class MarkPresharded(Pass):
    name = "ttir-mark-presharded"

    def run(self, module: ModuleOp) -> None:
        on_meshes = [function for function in programs(module) if mesh_of(function).size > 1]
        for function in on_meshes:
            _follow_source(function)
        exchanges = bool(on_meshes) and any(isinstance(op, MeshOp) for op in walk(module))
        while True:  # What one program leaves in a state, the next run of any may read.
            for function in on_meshes:
                _mark_differing(function, exchanges)
            if not _mark_states(on_meshes):
                return


def _follow_source(function: FuncOp) -> None:
    for argument in function.args:
        readers = (op for form in later_forms(argument) for op in users(form))
        is_cut_here = any(isinstance(op, Boundary) and op.to_shards for op in readers)
        if _is_local(argument, argument_marks(function, argument.index)) and not is_cut_here:
            _mark_argument(function, argument.index)
    for i, value in enumerate(return_of(function).operands):
        makers = (form.owner for form in earlier_forms(value))
        is_joined_here = any(isinstance(op, Boundary) and not op.to_shards for op in makers)
        if _is_local(value, result_marks(function, i)) and not is_joined_here:
            mark_result(function, i, _MARK)


def _is_local(value: SSAValue, marks: Marks) -> bool:
    """Whether tt-mlir says that it is cut already, and gives it one chip's type."""
    if not is_presharded(marks) or SHARDING in marks or WANTED in marks:
        return False
    return local_shape(marks) in (None, shape_of(value))


def _mark_argument(function: FuncOp, index: int) -> None:
    """Every chip starts from the initial value that a state had."""
    if PRESHARDED in (marks := argument_marks(function, index)):
        return
    mark_argument(function, index, _MARK)
    if isinstance(initial := marks.get(INITIAL), DenseAttr):
        spec = argument_port(function, index).outer
        stack = initial.data.mapped(lambda values: np.broadcast_to(values, spec.shape), spec)
        mark_argument(function, index, {INITIAL: DenseAttr(stack)})


def _mark_differing(function: FuncOp, exchanges: bool) -> None:
    given = [_as_passed(function, i) for i in range(len(function.args))]
    if not (exchanges or any(map(any, given))):
        return
    found = likenesses(function, given)
    for i, value in enumerate(return_of(function).operands):
        if any(found[value]) and SHARDING not in result_marks(function, i):
            mark_result(function, i, _MARK)


def _as_passed(function: FuncOp, index: int) -> Likeness:
    marks, count = argument_marks(function, index), mesh_of(function).size
    if sharding := sharding_in(marks):
        return likeness(sharding.boxes)
    return tuple(range(count)) if PRESHARDED in marks else (0,) * count


def _mark_states(functions: list[FuncOp]) -> bool:
    """Whether any port of a state lacked the mark that another has."""
    ports = [port for function in functions for port in _ports(function) if STATE in port[-1]]
    names = {marks[STATE] for *_, marks in ports if PRESHARDED in marks}
    lacking = [port for port in ports if port[-1][STATE] in names and PRESHARDED not in port[-1]]
    for function, is_argument, index, _ in lacking:
        if is_argument:
            _mark_argument(function, index)
        else:
            mark_result(function, index, _MARK)
    return bool(lacking)


def _ports(function: FuncOp) -> Iterator[tuple[FuncOp, bool, int, Marks]]:
    for i in range(len(function.args)):
        yield function, True, i, argument_marks(function, i)
    for i in range(len(return_of(function).operands)):
        yield function, False, i, result_marks(function, i)
