"""Rules for the ops that depend on the mesh.

Each has two halves. Its route says what every chip receives, and from whom. Its rule is then an
ordinary one, from those pieces to that chip's result, and so it rounds and is checked as any other.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from tcomp.checker.reference.boxes import Box, assembled, cut_by, first_holders, padded
from tcomp.checker.reference.chips import Grid
from tcomp.checker.reference.rule import Rules
from tcomp.core.dtypes import Array
from tcomp.dialects.ops import collectives, sharding
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ttnn.mesh import Configured, LibraryNorm, PointToPointOp
from tcomp.ir.attributes import plain
from tcomp.ir.mesh import mesh_of

rules, routes = Rules(), Rules()
"""A route takes an op and the mesh's grid, and yields each chip with the pieces that it gets."""

_COMBINE: dict[str, Any] = {"sum": np.add, "max": np.maximum, "min": np.minimum}


class Piece(NamedTuple):
    source: SSAValue | Array | None
    """None for an operand that is absent."""
    sender: int
    box: Box = ()


Route = Iterator[tuple[int, list[Piece]]]


def _members(op: TensorOp, grid: Grid) -> Iterator[tuple[int, list[int]]]:
    """Each chip with its group, in order."""
    chips = np.arange(grid[0] * grid[1]).reshape(grid)
    if "replica_groups" in op.properties:
        groups = plain(op.properties["replica_groups"])
    else:
        axis = plain(op.properties.get("cluster_axis"))
        groups = {None: chips.reshape(1, -1), 0: chips.T, 1: chips}[axis]
    return ((chip, group) for group in groups.tolist() for chip in group)


def _own_share(value: SSAValue, dim: int, chip: int, group: Sequence[int]) -> Box:
    box = list(map(range, shape_of(value)))
    size, number = len(box[dim]) // len(group), group.index(chip)
    box[dim] = range(number * size, (number + 1) * size)
    return tuple(box)


_ALL_REDUCES = (
    collectives.AllReduceOp,
    collectives.AllReduceAsyncOp,
    collectives.AllReduceExtremumOp,
)


@routes.of(collectives.AllGatherOp, *_ALL_REDUCES)
def from_all(op: collectives.Collective, grid: Grid) -> Route:
    for chip, group in _members(op, grid):
        yield chip, [Piece(op.input, member) for member in group]


@routes.of(collectives.ReduceScatterOp, collectives.AllToAllOp)
def shares_from_all(op: collectives.ReduceScatter | collectives.AllToAll, grid: Grid) -> Route:
    dim = plain(op.split_dim if isinstance(op, collectives.AllToAll) else op.scatter_dim)
    for chip, group in _members(op, grid):
        box = _own_share(op.input, dim, chip, group)
        yield chip, [Piece(op.input, member, box) for member in group]


@routes.of(collectives.MeshPartitionOp)
def own_share(op: collectives.MeshPartition, grid: Grid) -> Route:
    for chip, group in _members(op, grid):
        yield chip, [Piece(op.input, chip, _own_share(op.input, plain(op.dim), chip, group))]


@routes.of(collectives.CollectiveBroadcastOp)
def from_the_first(op: collectives.Collective, grid: Grid) -> Route:
    for chip, group in _members(op, grid):
        yield chip, [Piece(op.input, group[0])]


@routes.of(collectives.CollectivePermuteOp)
def from_its_source(op: collectives.CollectivePermute, grid: Grid) -> Route:
    pairs = plain(op.source_target_pairs).tolist()
    for chip in range(grid[0] * grid[1]):
        yield chip, [Piece(op.input, source) for source, target in pairs if target == chip]


@routes.of(PointToPointOp)
def to_one(op: PointToPointOp, grid: Grid) -> Route:
    sender, receiver = (int(np.ravel_multi_index(place, grid)) for place in op.coordinates())
    for chip in range(grid[0] * grid[1]):
        own = Piece(op.optional_output_tensor, chip)
        yield chip, [Piece(op.input, sender) if chip == receiver else own]


@routes.of(sharding.ShardedConstantOp)
def own_entry(op: sharding.ShardedConstant, grid: Grid) -> Route:
    stack = plain(op.value)
    for chip, place in enumerate(np.ndindex(grid)):
        row, column = np.remainder(place, stack.shape[:2]).tolist()
        yield chip, [Piece(stack, chip, (range(row, row + 1), range(column, column + 1)))]


@rules.of(collectives.AllGatherOp, collectives.AllToAllOp)
def joined(op: collectives.AllGather | collectives.AllToAll, *pieces: Array) -> Array:
    dim = op.concat_dim if isinstance(op, collectives.AllToAll) else op.all_gather_dim
    return np.concatenate(pieces, plain(dim))


@rules.of(collectives.ReduceScatterOp, *_ALL_REDUCES)
def combined(op: collectives.Combining, *pieces: Array) -> Any:
    return reduce(_COMBINE[op.reduce_type.data], pieces)


@rules.of(collectives.MeshPartitionOp, collectives.CollectiveBroadcastOp)
@rules.of(collectives.CollectivePermuteOp, sharding.ShardedConstantOp)
@rules.of(sharding.ShardingConstraintOp, PointToPointOp)
def received(op: TensorOp, piece: Array | None = None) -> Array:
    shape, dtype = op.spec
    return np.zeros(shape, dtype.numpy) if piece is None else piece.reshape(shape)


def boxes_of(op: sharding.Boundary, grid: Grid) -> Sequence[Box]:
    """By chip."""
    if isinstance(op, sharding.Boxed):
        return op.boxes.data.boxes
    if isinstance(op, Configured):
        cuts, counts = op.arrangement()
        pairs = zip(cuts, counts or (0, 0), strict=False)
        along = [-1 if dim is None or count == 1 else dim for dim, count in pairs]
        return cut_by((along[0], along[-1]), grid, *op.sides())  # One axis runs through both.
    assert isinstance(op, sharding.MeshShard)
    is_copied = plain(op.shard_type) == "replicate" or max(plain(op.shard_shape), default=1) == 1
    dims = (-1, -1) if is_copied else (-1, -1, *plain(op.shard_dims))[-2:]
    return cut_by(dims, grid, *op.sides())


_BOUNDARIES = (sharding.MeshShardOp, sharding.ShardOp, sharding.UnshardOp)


@routes.of(*_BOUNDARIES)
def across(op: sharding.Boundary, grid: Grid) -> Route:
    boxes = boxes_of(op, grid)
    shards = [Piece(op.input, holder) for holder in first_holders(boxes).values()]
    for chip, box in enumerate(boxes):
        yield chip, [Piece(op.input, chip, box)] if op.to_shards else shards


@rules.of(*_BOUNDARIES)
def boundary(op: sharding.Boundary, *pieces: Array) -> Array:
    if op.to_shards:
        return padded(pieces[0], op.spec.shape)
    return assembled([*first_holders(boxes_of(op, mesh_of(op)))], pieces, op.spec.shape)


_NORMS = (collectives.DistributedRMSNormOp, collectives.DistributedLayerNormOp)


@routes.of(*_NORMS)
def whole_rows(op: collectives.DistributedNorm, grid: Grid) -> Route:
    weight, bias, residual = map(op.operand, ("weight", "bias", "residual"))
    for chip, group in _members(op, grid):
        parts = (Piece(x, member) for member in (chip, *group) for x in (op.input, residual))
        yield chip, [Piece(weight, chip), Piece(bias, chip), *parts]


@rules.of(*_NORMS)
def distributed_norm(
    op: collectives.DistributedNorm,
    weight: Array | None,
    bias: Array | None,
    *parts: Any,
    as_terms: bool = False,
) -> Any:
    """`parts` are an input and a residual: this chip's, and then every member's."""
    pairs = zip(parts[::2], parts[1::2], strict=True)
    own, *members = (x if residual is None else x + residual for x, residual in pairs)
    rows = np.concatenate(members, -1)
    is_centred = op.meaning is collectives.DistributedLayerNormOp
    mean = np.mean(rows, -1, keepdims=True) if is_centred else 0
    if isinstance(op, LibraryNorm):
        weight, bias = (x if x is None else x.ravel() for x in (weight, bias))
    deviation = np.sqrt(np.mean((rows - mean) ** 2, -1, keepdims=True) + plain(op.epsilon))
    scale, shift = (1 if weight is None else weight) / deviation, -0.0 if bias is None else bias
    if not as_terms:
        return (own - mean) * scale + shift
    # A rounded mean shifts a whole row, by a share of the row's size.
    size = np.sqrt(np.mean(rows**2, -1, keepdims=True)) * is_centred
    return (np.abs(own - mean) + size) * np.abs(scale) + np.abs(shift)
