"""Say how a program's arguments, results and constants lie on a mesh, in tt-mlir's words.

It has two. A boundary op cuts a whole tensor evenly, along one dimension for each axis of the mesh.
A presharded port holds whatever the caller has put on each chip. With either, no chip holds or
sends more than it does in the binary.
"""

import warnings
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.rewriter import InsertPoint

from tcomp.core.dtypes import Array, Shape, TensorSpec, format_shape
from tcomp.core.errors import byte_size
from tcomp.dialects import ttnn
from tcomp.dialects.ttcore import SHARD_MARKS
from tcomp.ir.attributes import verbatim
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.functions import (
    argument_marks,
    input_names,
    mark_argument,
    mark_result,
    output_names,
    outputs_of,
    programs,
    result_marks,
    return_of,
)
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import PRESHARDED, SHARDING, mesh_of, sharding_in
from tcomp.ir.rewrite import Emitter
from tcomp.ir.state import INITIAL, STATE, states
from tcomp.ir.types import is_tensor, spec_of, tensor_type
from tcomp.layout.mesh import Mesh, MeshSharding, pieces

Dims = tuple[int | None, ...]
"""For each axis of the mesh, the dimension that it cuts, or None for a copy."""

_WHOLE = dict.fromkeys((SHARDING, *SHARD_MARKS))
"""What a port loses when it becomes whole. An older dump calls even that presharded."""


class Cut(NamedTuple):
    """What one boundary op can say."""

    mesh: Mesh
    whole: Shape
    """It may be a reshape of the port, and then so is `local`."""
    dims: Dims = (None, None)

    @property
    def local(self) -> Shape:
        return MeshSharding.along(*self).local


def cut_of(sharding: MeshSharding, *, to_whole: bool, may_reshape: bool) -> Cut | None:
    """The library cuts no dimension twice, and joins each axis along a dimension of its own.

    >>> def cut(shape, dims, to_whole=False, may_reshape=True):
    ...     sharding = MeshSharding.along(Mesh(2, 4), shape, dims)
    ...     found = cut_of(sharding, to_whole=to_whole, may_reshape=may_reshape)
    ...     return found and (found.whole, found.dims)
    >>> cut((3, 8), (None, 1)), cut((3, 7), (None, 1))
    (((3, 8), (None, 1)), None)
    >>> cut((16, 3), (0, 0)), cut((16, 3), (0, 0), may_reshape=False)
    (((2, 8, 3), (0, 1)), None)
    >>> cut((8,), (None, 0), to_whole=True)
    ((1, 8), (None, 1))
    """
    mesh, whole, dims = sharding.mesh, sharding.shape, _moved_dims(sharding)
    if sharding.is_replicated:
        return Cut(mesh, whole)
    if _is_padded(sharding):
        return None
    if dims[0] is not None and dims[0] == dims[1]:
        return _cut_twice(sharding, dims[0]) if may_reshape else None
    if MeshSharding.along(mesh, whole, dims) != sharding:
        return None
    if to_whole and len(whole) == 1:
        raised = tuple(None if dim is None else 1 for dim in dims)
        return Cut(mesh, (1, *whole), raised) if may_reshape else None
    return Cut(mesh, whole, dims)


def _is_padded(sharding: MeshSharding) -> bool:
    return any(tuple(map(len, box)) != sharding.local for box in sharding.boxes)


def _moved_dims(sharding: MeshSharding) -> Dims:
    """For each axis, the first dimension in which its chips' boxes differ."""

    def moved(axis: int) -> int | None:
        first, *others = (sharding.boxes[chip] for chip in sharding.mesh.groups(axis)[0])
        differing = (dim for box in others for dim, part in enumerate(box) if part != first[dim])
        return next(differing, None)

    return moved(0), moved(1)


def _cut_twice(sharding: MeshSharding, dim: int) -> Cut | None:
    """The dimension becomes two: one for the coarser axis, and the rest for the finer."""
    mesh, whole = sharding.mesh, sharding.shape
    copies, parts = MeshSharding.replicated(mesh, whole), pieces(whole[dim], mesh.size)
    rows, columns = np.divmod(np.arange(mesh.size), mesh.columns)
    for coarse, order, dims in (
        (mesh.rows, rows * mesh.columns + columns, (dim, dim + 1)),
        (mesh.columns, columns * mesh.rows + rows, (dim + 1, dim)),
    ):
        if copies.cut(dim, [parts[i] for i in order]) == sharding:
            return Cut(mesh, (*whole[:dim], coarse, whole[dim] // coarse, *whole[dim + 1 :]), dims)
    return None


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


def preshard_odd_ports(program: FuncOp, may_reshape: bool) -> None:
    """Those that no boundary op can say. Their callers must cut or join them, and are told how."""
    sides = (
        ("argument", input_names(program), program.args, argument_marks, mark_argument),
        ("result", output_names(program), outputs_of(program), result_marks, mark_result),
    )
    for side, names, values, marks_of, mark in sides:
        for i, (name, value) in enumerate(zip(names, values, strict=True)):
            sharding = sharding_in(marks_of(program, i))
            if not sharding or cut_of(sharding, to_whole=side == "result", may_reshape=may_reshape):
                continue
            mark(program, i, {SHARDING: None, PRESHARDED: UnitAttr()})
            warnings.warn(
                f"{location_of(program)}: {side} {name} of @{program.sym_name.data} is "
                f"presharded, since tt-mlir cannot say its cut. {_parts(sharding, spec_of(value))}",
                stacklevel=1,
            )


def _parts(sharding: MeshSharding, local: TensorSpec) -> str:
    whole = local._replace(shape=sharding.shape)
    boxes = (", ".join(f"{part.start}:{part.stop}" for part in box) for box in sharding.boxes)
    return (
        f"Each chip has {format_shape(local.shape)} ({byte_size(local.nbytes)}) of "
        f"{format_shape(whole.shape)} ({byte_size(whole.nbytes)})"
        f"{', padded at the end' * _is_padded(sharding)}: {' '.join(f'[{box}]' for box in boxes)}"
    )


def _at_start(program: FuncOp, argument: BlockArgument) -> Emitter:
    first = next(op for op in program.body.ops if not isinstance(op, ttnn.GetDeviceOp))
    return Emitter(InsertPoint.before(first), argument.location)


class Boundaries(ABC):
    """Puts a boundary op at each port that is neither state nor presharded, if it needs one."""

    @abstractmethod
    def whole_argument(
        self, emit: Emitter, argument: BlockArgument, whole: Shape, cut: Cut
    ) -> SSAValue:
        """Gives `argument` the whole type, and returns what it was."""

    @abstractmethod
    def whole_result(self, emit: Emitter, x: SSAValue, whole: Shape, cut: Cut) -> SSAValue: ...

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
                shard = self.whole_argument(emit, argument, *_said(sharding, to_whole=False))
                for use in uses:
                    use.operation.operands[use.index] = shard

    def _results(self, program: FuncOp) -> None:
        """Even a copy has one: tt-mlir's runtime would give every chip's."""
        done, mesh = return_of(program), mesh_of(program)
        for i, x in enumerate(done.operands):
            marks = result_marks(program, i)
            if is_tensor(x) and not marks.keys() & {STATE, PRESHARDED}:
                sharding = sharding_in(marks) or MeshSharding.replicated(mesh, spec_of(x).shape)
                said = _said(sharding, to_whole=True)
                done.operands[i] = self.whole_result(Emitter.before(done), x, *said)
            if marks and PRESHARDED not in marks:
                mark_result(program, i, _WHOLE)


def _said(sharding: MeshSharding, to_whole: bool) -> tuple[Shape, Cut]:
    cut = cut_of(sharding, to_whole=to_whole, may_reshape=True)
    assert cut, "preshard_odd_ports has run"
    return sharding.shape, cut
