"""Say how a program's arguments, results and constants lie on a mesh, in tt-mlir's words.

It has two. A boundary op cuts a whole tensor evenly, along one dimension for each axis of the mesh.
A presharded port holds whatever the caller has put on each chip.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.rewriter import InsertPoint

from tcomp.core.dtypes import Array, Shape, TensorSpec
from tcomp.dialects import ttnn
from tcomp.dialects.ttcore import SHARD_MARKS
from tcomp.ir.attributes import verbatim
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.functions import (
    argument_marks,
    mark_argument,
    mark_result,
    outputs_of,
    programs,
    result_marks,
    return_of,
)
from tcomp.ir.mesh import PRESHARDED, SHARDING, mesh_of, sharding_in
from tcomp.ir.rewrite import Emitter, retype
from tcomp.ir.state import INITIAL, STATE, states
from tcomp.ir.types import is_tensor, spec_of, tensor_type
from tcomp.layout.mesh import Mesh, MeshSharding
from tcomp.transforms.sharding.reshard import mask_padding, reshard

Dims = tuple[int | None, ...]
"""For each axis of the mesh, the dimension that it cuts, or None for a copy."""

_WHOLE = dict.fromkeys((SHARDING, *SHARD_MARKS))
"""What a port loses when it becomes whole. An older dump calls even that presharded."""


class Cut(NamedTuple):
    """What one boundary op can say."""

    mesh: Mesh
    whole: Shape
    dims: Dims = (None, None)

    @property
    def local(self) -> Shape:
        return MeshSharding.along(*self).local


def even_cut(sharding: MeshSharding) -> Cut | None:
    """
    >>> mesh = Mesh(2, 2)
    >>> even_cut(MeshSharding.along(mesh, (4, 6), (None, 1))).dims
    (None, 1)
    >>> [even_cut(MeshSharding.along(mesh, (4, 5), dims)) for dims in ((None, 1), (0, 0))]
    [None, None]
    """
    mesh, whole, boxes = sharding.mesh, sharding.shape, sharding.boxes
    dims = []
    for axis in range(2):
        first, *others = (boxes[chip] for chip in mesh.groups(axis)[0])
        moved = (dim for box in others for dim, part in enumerate(box) if part != first[dim])
        if (dim := next(moved, None)) is not None and (dim in dims or whole[dim] % mesh[axis]):
            return None
        dims.append(dim)
    cut = Cut(mesh, whole, tuple(dims))
    return cut if MeshSharding.along(*cut) == sharding else None


def side_by_side(stack: Elements, mesh: Mesh) -> tuple[Elements, Cut]:
    """A whole whose shards are a stack's entries, with ones in front if those lack the rank.

    >>> whole, cut = side_by_side(Elements(np.arange(8).reshape(2, 2, 2)), Mesh(2, 2))
    >>> whole.array.tolist(), cut.dims
    ([[0, 1, 2, 3], [4, 5, 6, 7]], (0, 1))
    """
    (rows, columns, *local), dtype = stack.spec
    counts = [count for count in (rows, columns) if count > 1]
    local = [1] * (len(counts) - len(local)) + local
    shape = (*(n * size for n, size in zip(counts, local, strict=False)), *local[len(counts) :])

    def joined(values: Array) -> Array:
        entries = values.reshape(*counts, *local)
        return (entries.swapaxes(1, 2) if len(counts) == 2 else entries).reshape(shape)

    dims = (0 if rows > 1 else None, len(counts) - 1 if columns > 1 else None)
    return stack.mapped(joined, TensorSpec(shape, dtype), "side by side"), Cut(mesh, shape, dims)


def keep_state_cut(program: FuncOp) -> None:
    """It is presharded, so that it can stay on the chips from one run to the next."""
    for state in states(program):
        marks = argument_marks(program, index := state.argument.index)
        if (sharding := sharding_in(marks)) is None:
            continue
        changes = {SHARDING: None, PRESHARDED: None if sharding.is_replicated else UnitAttr()}
        mark_result(program, state.result, changes)
        mark_argument(program, index, changes)
        if INITIAL in marks and not sharding.is_replicated:
            mark_argument(program, index, {INITIAL: DenseAttr(_stacked(state.initial, sharding))})


def _stacked(whole: Elements, sharding: MeshSharding) -> Elements:
    spec = whole.spec._replace(shape=(*sharding.mesh, *sharding.local))
    return whole.mapped(lambda x: np.broadcast_to(sharding.stack(x), spec.shape), spec)


def declare_presharded(program: FuncOp) -> None:
    """Our mark becomes tt-mlir's two. It stays beside an initial value, which is a stack.

    So does a port that is still cut, as one of an older dump's TTNN is.
    """
    keep_state_cut(program)
    arguments = [(argument_marks, mark_argument, i, x) for i, x in enumerate(program.args)]
    results = [(result_marks, mark_result, i, x) for i, x in enumerate(outputs_of(program))]
    for marks_of, mark, index, value in (*arguments, *results):
        if (marks := marks_of(program, index)).keys() & {PRESHARDED, SHARDING}:
            local = f"local_shape = {tensor_type(spec_of(value))}"
            said = {
                "ttcore.local_shape": verbatim("ttcore.local_shape", local, is_opaque=True),
                "ttcore.shard_status": verbatim("ttcore.shard_status", "presharded"),
                PRESHARDED: marks.get(PRESHARDED) if INITIAL in marks else None,
            }
            mark(program, index, _WHOLE | said)


def cut_odd_ports_on_chips(program: FuncOp) -> None:
    """A port that no boundary op can say becomes whole on every chip."""
    mesh, done = mesh_of(program), return_of(program)
    for argument in program.args:
        sharding = sharding_in(argument_marks(program, argument.index))
        if sharding and not even_cut(sharding):
            uses, emit = list(argument.uses), _at_start(program, argument)
            retype(argument, tensor_type(spec_of(argument)._replace(shape=sharding.shape)))
            x = reshard(emit, argument, MeshSharding.replicated(mesh, sharding.shape), sharding)
            x = mask_padding(emit, x, sharding, range(len(sharding.shape)), 0)
            for use in uses:
                use.operation.operands[use.index] = x
            mark_argument(program, argument.index, {SHARDING: None})
    for i, x in enumerate(done.operands):
        sharding = sharding_in(result_marks(program, i))
        # The library's composer wants a dimension of its own for each axis, even a copied one.
        if sharding and not (even_cut(sharding) and len(sharding.shape) >= 2):
            copies = MeshSharding.replicated(mesh, sharding.shape)
            done.operands[i] = reshard(Emitter.before(done), x, sharding, copies)
            mark_result(program, i, {SHARDING: None})
    program.update_function_type()


def _at_start(program: FuncOp, argument: BlockArgument) -> Emitter:
    first = next(op for op in program.body.ops if not isinstance(op, ttnn.GetDeviceOp))
    return Emitter(InsertPoint.before(first), argument.location)


class Boundaries(ABC):
    """Puts a boundary op at each port that is neither state nor presharded, if it needs one."""

    @abstractmethod
    def whole_argument(self, emit: Emitter, argument: BlockArgument, cut: Cut) -> SSAValue:
        """Gives `argument` the whole type, and returns what it was."""

    @abstractmethod
    def whole_result(self, emit: Emitter, x: SSAValue, cut: Cut) -> SSAValue: ...

    def insert(self, module: ModuleOp) -> None:
        for program in programs(module):
            self._arguments(program)
            self._results(program)
            program.update_function_type()

    def _arguments(self, program: FuncOp) -> None:
        for argument in reversed(program.args):
            marks = argument_marks(program, argument.index)
            if marks and PRESHARDED not in marks:
                mark_argument(program, argument.index, _WHOLE)
            if (sharding := sharding_in(marks)) and not sharding.is_replicated:
                uses, emit = list(argument.uses), _at_start(program, argument)
                shard = self.whole_argument(emit, argument, _said(sharding))
                for use in uses:
                    use.operation.operands[use.index] = shard

    def _results(self, program: FuncOp) -> None:
        """Even a copy has one: tt-mlir's runtime would give every chip's."""
        done, mesh = return_of(program), mesh_of(program)
        for i, x in enumerate(done.operands):
            marks = result_marks(program, i)
            if is_tensor(x) and not marks.keys() & {STATE, PRESHARDED}:
                sharding = sharding_in(marks) or MeshSharding.replicated(mesh, spec_of(x).shape)
                done.operands[i] = self.whole_result(Emitter.before(done), x, _said(sharding))
            if marks and PRESHARDED not in marks:
                mark_result(program, i, _WHOLE)


def _said(sharding: MeshSharding) -> Cut:
    cut = even_cut(sharding)
    assert cut, "cut_odd_ports_on_chips has run"
    return cut
