"""Collectives over any groups of chips, in the fewest of TTIR's, which follow the mesh's axes.

The groups are of one size, and hold every chip once. Those along no axis go through `all_to_all`.
"""

from collections.abc import Hashable, Iterable

import numpy as np
from xdsl.ir import SSAValue

from tcomp.core.dtypes import Array
from tcomp.dialects import ttir
from tcomp.dialects.ops.attributes import Combiner
from tcomp.dialects.ops.base import resized, shape_of
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.mesh import mesh_of
from tcomp.ir.rewrite import Emitter
from tcomp.layout.mesh import Groups, Mesh
from tcomp.transforms.common.reshaping import expanded, reshaped

_REDUCTIONS: dict[Combiner, type[ttir.Reduction]] = {
    Combiner.SUM: ttir.SumOp,
    Combiner.MAX: ttir.MaxOp,
    Combiner.MIN: ttir.MinOp,
    Combiner.PROD: ttir.ProdOp,
}


def mesh_at(emit: Emitter) -> Mesh:
    return mesh_of(emit.point.block.parent_op())


def chips_by(keys: Iterable[Hashable]) -> dict[Hashable, list[int]]:
    """The chips that have each key."""
    found: dict[Hashable, list[int]] = {}
    for chip, key in enumerate(keys):
        found.setdefault(key, []).append(chip)
    return found


def axes_of(mesh: Mesh, groups: Groups) -> list[int] | None:
    """The axes that each group runs along, in order. None if there are no such axes.

    >>> mesh = Mesh(2, 2)
    >>> [axes_of(mesh, groups) for groups in ([[0, 2], [1, 3]], [[0, 1, 2, 3]], [[0, 3], [1, 2]])]
    [[0], [0, 1], None]
    """
    given = sorted(map(tuple, groups))
    if len(given) == mesh.size:
        return []
    for axis in range(2):
        if given == list(mesh.groups(axis)):
            return [axis]
    return [0, 1] if given == [tuple(range(mesh.size))] else None


def all_gather(emit: Emitter, x: SSAValue, groups: Groups, dim: int) -> SSAValue:
    mesh, shape, count = mesh_at(emit), shape_of(x), len(groups[0])
    if (axes := axes_of(mesh, groups)) is None:
        joined = all_to_all(emit, expanded(emit, x, (count, *shape)), groups, 0, dim + 1)
        return reshaped(emit, joined, resized(shape, dim, count * shape[dim]))
    for axis in reversed(axes):
        x = emit(ttir.AllGatherOp(x, dim, axis, mesh[axis]))
    return x


def all_reduce(
    emit: Emitter, x: SSAValue, groups: Groups, kind: Combiner = Combiner.SUM
) -> SSAValue:
    axes = axes_of(mesh_at(emit), tuple(tuple(sorted(group)) for group in groups))
    if axes is None or kind is Combiner.PROD:
        return _combined(emit, all_gather(emit, _entry(emit, x), groups, 0), kind)
    reduce = ttir.AllReduceOp if kind is Combiner.SUM else ttir.AllReduceExtremumOp
    for axis in axes:
        x = emit(reduce(x, axis, kind))
    return x


def reduce_scatter(
    emit: Emitter, x: SSAValue, groups: Groups, dim: int, kind: Combiner = Combiner.SUM
) -> SSAValue:
    axes = axes_of(mesh := mesh_at(emit), groups)
    if axes is None or kind is Combiner.PROD:
        return _combined(emit, all_to_all(emit, _entry(emit, x), groups, dim + 1, 0), kind)
    for axis in axes:
        x = emit(ttir.ReduceScatterOp(x, dim, axis, mesh[axis], kind))
    return x


def all_to_all(
    emit: Emitter, x: SSAValue, groups: Groups, split_dim: int, concat_dim: int
) -> SSAValue:
    return x if len(groups[0]) == 1 else emit(ttir.AllToAllOp(x, groups, split_dim, concat_dim))


def per_chip(emit: Emitter, values: Array) -> SSAValue:
    """A constant that is `values[i]` on chip i."""
    stack = values.reshape(*mesh_at(emit), *values.shape[1:])
    for axis in range(2):
        if (stack == (first := stack.take([0], axis))).all():
            stack = first
    if stack.shape[:2] == (1, 1):
        return emit(ttir.ConstantOp(stack.reshape(stack.shape[2:])))
    return emit(ttir.ShardedConstantOp(DenseAttr(Elements(np.ascontiguousarray(stack)))))


def _entry(emit: Emitter, x: SSAValue) -> SSAValue:
    return reshaped(emit, x, (1, *shape_of(x)))


def _combined(emit: Emitter, entries: SSAValue, kind: Combiner) -> SSAValue:
    return emit(_REDUCTIONS[kind](entries, [0], keep_dim=False))
