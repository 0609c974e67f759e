"""StableHLO's collectives, and the ids of replicas and partitions.

TTIR's collectives sum, or take an extreme, along an axis of the mesh. For any other reducer, each
chip gathers its group's tensors and combines them from left to right.
"""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import host, stablehlo, ttir
from tcomp.dialects.host.formula import FormulaAttr
from tcomp.dialects.ops.attributes import Combiner
from tcomp.dialects.ops.base import resized, shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.layout.mesh import Groups
from tcomp.transforms.common.reshaping import cast, expanded, reshaped, scalar, sliced
from tcomp.transforms.sharding.collectives import (
    all_gather,
    all_reduce,
    all_to_all,
    axes_of,
    mesh_at,
    per_chip,
    reduce_scatter,
)
from tcomp.transforms.stablehlo.elementwise import applied, twin_of
from tcomp.transforms.stablehlo.hosting import formula_of
from tcomp.transforms.stablehlo.meshes import grid_of

_ON_NUMBERS = {
    "add": Combiner.SUM,
    "multiply": Combiner.PROD,
    "maximum": Combiner.MAX,
    "minimum": Combiner.MIN,
}
_ON_BOOLEANS = {
    **dict.fromkeys(("or", "add", "maximum"), Combiner.MAX),
    **dict.fromkeys(("and", "multiply", "minimum"), Combiner.MIN),
}


def own_piece(emit: Emitter, x: SSAValue, groups: Groups, dim: int) -> SSAValue:
    """Member i of a group keeps piece i of its own tensor."""
    mesh, size = mesh_at(emit), shape_of(x)[dim] // len(groups[0])
    if (axes := axes_of(mesh, groups)) is None:
        starts = {chip: i * size for group in groups for i, chip in enumerate(group)}
        return _taken(emit, x, dim, [starts[chip] for chip in range(mesh.size)], size)
    for axis in axes:
        x = emit(ttir.MeshPartitionOp(x, dim, axis, mesh[axis]))
    return x


def only_on(emit: Emitter, x: SSAValue, chips: Collection[int]) -> SSAValue:
    """The other chips get zeros."""
    return x if len(chips) == mesh_at(emit).size else _chosen(emit, chips, x, scalar(emit, 0, x))


def summed(emit: Emitter, x: SSAValue, groups: Groups) -> SSAValue:
    return _by_kind(x, "add", emit, lambda terms, kind: all_reduce(emit, terms, groups, kind))


def _chosen(emit: Emitter, chips: Collection[int], x: SSAValue, other: SSAValue) -> SSAValue:
    is_listed = np.isin(np.arange(mesh_at(emit).size), list(chips))
    condition = per_chip(emit, is_listed.reshape(-1, *(1,) * spec_of(x).rank))
    return emit(ttir.WhereOp(condition, x, other))


def _taken(emit: Emitter, x: SSAValue, dim: int, starts: Sequence[int], size: int) -> SSAValue:
    """A slice of `size`, from each chip's own start."""
    shape = shape_of(x)
    lines = np.add.outer(starts, np.arange(size)).astype(np.uint32)
    index = per_chip(emit, lines.reshape(-1, *resized((1,) * len(shape), dim, size)))
    return emit(ttir.GatherOp(x, expanded(emit, index, resized(shape, dim, size)), dim))


def _is_even(groups: Groups) -> bool:
    return len({*map(len, groups)}) == 1


def _gathered(emit: Emitter, x: SSAValue, groups: Groups) -> SSAValue:
    """Along a new first dimension."""
    return all_gather(emit, reshaped(emit, x, (1, *shape_of(x))), groups, 0)


def _members(emit: Emitter, x: SSAValue, groups: Groups, count: int) -> list[SSAValue]:
    """For each chip, the tensors of the first `count` members of its group, or else any."""
    chips = range(mesh_at(emit).size)
    if _is_even(groups) and sum(map(len, groups)) == len(chips):
        entries = _gathered(emit, x, groups)
        members = [sliced(emit, entries, 0, range(i, i + 1)) for i in range(count)]
    else:
        entries, own = _gathered(emit, x, (tuple(chips),)), {c: g for g in groups for c in g}
        rows = [own.get(chip, (chip,)) for chip in chips]
        members = [_taken(emit, entries, 0, [x[i % len(x)] for x in rows], 1) for i in range(count)]
    return [reshaped(emit, member, shape_of(x)) for member in members]


def _groups(op: stablehlo.Collective, covering: bool = True) -> Groups:
    grid = grid_of(op)
    groups = tuple(map(tuple, op.groups(grid)))
    named, chips = {chip for group in groups for chip in group}, set(range(grid.chips))
    ids = [chip for group in groups for chip in group]
    is_grouped = isinstance(op, stablehlo.Grouped)
    if (
        not named <= chips
        or (covering and named != chips)
        or (is_grouped and len(ids) > len(named))
    ):
        raise op.error(
            f"{op.table()[0]} must name {'each of' if covering else 'only'} the devices 0 to "
            f"{grid.chips - 1}, and comes to {list(map(list, groups))}"
        )
    return groups


def _by_kind(
    x: SSAValue, function: str, emit: Emitter, reduce: Callable[[SSAValue, Combiner], SSAValue]
) -> SSAValue:
    """Booleans are combined as the numbers 0 and 1."""
    if spec_of(x).dtype is not DType.BOOL:
        return reduce(x, _ON_NUMBERS[function])
    return cast(emit, reduce(cast(emit, x, DType.I32), _ON_BOOLEANS[function]), DType.BOOL)


def _reduced(op: stablehlo.Reducing, emit: Emitter, x: SSAValue, dim: int | None) -> SSAValue:
    """With a `dim`, each chip gets only its own piece of that."""
    groups, captured = _groups(op), [x, x]
    if len(groups) == mesh_at(emit).size:
        return x
    body = formula_of(op.computation, captured)
    (function,) = body.combiners() or [""]
    kinds = _ON_BOOLEANS if spec_of(x).dtype is DType.BOOL else _ON_NUMBERS

    def directly(terms: SSAValue, kind: Combiner) -> SSAValue:
        if dim is None:
            return all_reduce(emit, terms, groups, kind)
        return reduce_scatter(emit, terms, groups, dim, kind)

    def combined(left: SSAValue, right: SSAValue) -> SSAValue:
        if twin_of(function, spec_of(x).dtype):
            return applied(emit, function, left, right)
        properties = {"bodies": ArrayAttr([FormulaAttr(body)])}
        operands = [left, right, *captured[2:]]
        return emit(
            host.MapOp.create(operands=operands, result_types=[x.type], properties=properties)
        )

    if function in kinds and _is_even(groups):
        return _by_kind(x, function, emit, directly)
    total, *others = _members(emit, x, groups, max(map(len, groups)))
    for index, member in enumerate(others, 1):
        more = combined(total, member)
        chips = [chip for group in groups if len(group) > index for chip in group]
        total = more if len(chips) == mesh_at(emit).size else _chosen(emit, chips, more, total)
    return total if dim is None else own_piece(emit, total, groups, dim)


def _reduce(op: stablehlo.Reducing, emit: Emitter, x: SSAValue) -> SSAValue:
    dim = plain(op.properties.get("scatter_dimension"))
    return _reduced(op, emit, cast(emit, x, spec_of(op.computation.block.args[0]).dtype), dim)


def _all_gather(op: stablehlo.AllGatherOp, emit: Emitter, x: SSAValue) -> SSAValue:
    return all_gather(emit, x, _groups(op), plain(op.all_gather_dim))


def _all_to_all(op: stablehlo.AllToAllOp, emit: Emitter, x: SSAValue) -> SSAValue:
    return all_to_all(emit, x, _groups(op), plain(op.split_dimension), plain(op.concat_dimension))


def _permute(op: stablehlo.CollectivePermuteOp, emit: Emitter, x: SSAValue) -> SSAValue:
    pairs = _groups(op, covering=False)
    if all(source == target for source, target in pairs):
        return only_on(emit, x, [target for _, target in pairs])
    return emit(ttir.CollectivePermuteOp(x, pairs))


def _broadcast(op: stablehlo.CollectiveBroadcastOp, emit: Emitter, x: SSAValue) -> SSAValue:
    groups = _groups(op, covering=False)
    chips = [chip for group in groups for chip in group]
    if len(chips) == len(groups):
        return only_on(emit, x, chips)
    if _is_even(groups) and len(chips) == mesh_at(emit).size:
        return emit(ttir.CollectiveBroadcastOp(x, groups))
    return only_on(emit, _members(emit, x, groups, 1)[0], chips)


def _for_each(rule: Callable[..., SSAValue]) -> Rule:
    """The shapes were verified for the devices that the module declares, which may be too few."""

    def on_operands(op: stablehlo.Collective, emit: Emitter) -> list[SSAValue]:
        results = [rule(op, emit, x) for x in op.operands]
        if (found := stablehlo.specs_of(results)) != (declared := stablehlo.specs_of(op.results)):
            raise op.error(
                f"on the mesh {mesh_at(emit)}, the result must be {stablehlo.listed(found)}, "
                f"but is declared {stablehlo.listed(declared)}"
            )
        return results

    return on_operands


def _device_id(op: stablehlo.DeviceId, emit: Emitter) -> SSAValue:
    grid = grid_of(op)
    replicas, partitions = np.divmod(np.arange(grid.chips, dtype=np.uint32), grid.partitions)
    return per_chip(emit, replicas if isinstance(op, stablehlo.ReplicaIdOp) else partitions)


RULES: dict[type[Operation], Rule] = {
    stablehlo.Reducing: _for_each(_reduce),
    stablehlo.AllGatherOp: _for_each(_all_gather),
    stablehlo.AllToAllOp: _for_each(_all_to_all),
    stablehlo.CollectivePermuteOp: _for_each(_permute),
    stablehlo.CollectiveBroadcastOp: _for_each(_broadcast),
    stablehlo.DeviceId: _device_id,
}
