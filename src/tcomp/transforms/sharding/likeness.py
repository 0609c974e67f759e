"""Which chips are sure to hold the same value.

A value's *likeness* numbers the chips so that those with one number hold the same. On 2x2, a tensor
whose rows are cut over the mesh's columns has (0, 1, 0, 1), and its all-reduce along that axis has
(0, 0, 0, 0).
"""

from collections.abc import Hashable, Iterable, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tcomp.dialects.ops.collectives import (
    AllGather,
    AllReduce,
    Collective,
    CollectiveBroadcast,
    CollectivePermute,
    DistributedNorm,
    MeshOp,
    MeshPartition,
)
from tcomp.dialects.ops.sharding import Boundary, ShardedConstant
from tcomp.dialects.ttnn.mesh import PointToPointOp
from tcomp.ir.functions import functions_named_by, return_of
from tcomp.ir.mesh import mesh_of
from tcomp.layout.mesh import Mesh

Likeness = tuple[int, ...]


def likeness(by_chip: Iterable[Hashable]) -> Likeness:
    """
    >>> likeness("baab")
    (0, 1, 1, 0)
    """
    numbers: dict[Hashable, int] = {}
    return tuple(numbers.setdefault(each, len(numbers)) for each in by_chip)


def likenesses(function: FuncOp, arguments: Sequence[Likeness]) -> dict[SSAValue, Likeness]:
    """Of every value in the function's body."""
    mesh = mesh_of(function)
    found: dict[SSAValue, Likeness] = dict(zip(function.args, arguments, strict=True))
    for op in function.body.block.ops:
        given = [found[value] for value in op.operands]
        if isinstance(op, MeshOp):
            result = likeness(_sources(op, given, mesh))
        else:
            result = _through_bodies(op, _joined(given, mesh), mesh)
        found.update(dict.fromkeys(op.results, result))
    return found


def _joined(given: Iterable[Likeness], mesh: Mesh) -> Likeness:
    """Chips stay alike only if they are in each."""
    differing = set(filter(any, given))
    if len(differing) > 1:
        return likeness(zip(*differing, strict=True))
    return differing.pop() if differing else (0,) * mesh.size


def _through_bodies(op: Operation, given: Likeness, mesh: Mesh) -> Likeness:
    """Any value of a loop or a branch is taken to reach any other."""
    seen = [given]
    for body in functions_named_by(op):
        inside = likenesses(body, [given] * len(body.args))
        seen += (inside[value] for value in return_of(body).operands)
    if len(seen) == 1 or (result := _joined(seen, mesh)) == given:
        return given
    return _through_bodies(op, result, mesh)


def _sources(op: MeshOp, given: Sequence[Likeness], mesh: Mesh) -> Iterable[Hashable]:
    """For each chip, all that its result depends on."""
    own, chips = _joined(given, mesh), range(mesh.size)
    match op:
        case Boundary():
            return (
                zip(own, op.sharding(mesh).boxes, strict=True) if op.to_shards else [0] * len(own)
            )
        case ShardedConstant():
            rows, columns = op.chips
            return ((chip // mesh.columns % rows, chip % mesh.columns % columns) for chip in chips)
        case CollectivePermute():
            received = {target: own[source] for source, target in op.table()}
            return map(received.get, chips)
        case PointToPointOp():
            sender, receiver = op.chips(mesh)
            others = given[1] if len(given) > 1 else [None] * mesh.size
            return ((given[0][sender],) if chip == receiver else others[chip] for chip in chips)
    assert isinstance(op, Collective)
    sources: dict[int, Hashable] = {}
    for group in op.groups(mesh):
        members = tuple(own[chip] for chip in group)
        sources |= {chip: _of_member(op, members, place) for place, chip in enumerate(group)}
    return map(sources.get, chips)


def _of_member(op: Collective, members: Likeness, place: int) -> Hashable:
    match op:
        case AllGather() | AllReduce():
            return members
        case CollectiveBroadcast():
            return members[0]
        case MeshPartition():
            return members[place], place
        case DistributedNorm():
            return members, members[place]
    return members, place
