"""The collectives: by the library, and in numpy for a type that the device does not take."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from tcomp.backend.python.support.mesh import Shards, by_chip, in_rank
from tcomp.backend.python.support.tensors import Array, Ints, cast, widen

if TYPE_CHECKING:
    import ttnn  # type: ignore[import-not-found]

    MESH = (1, 1)

Groups = Sequence[Ints]


def mesh_all_gather(x: Any, dim: int, axis: int) -> Any:
    if len(x.shape) > 1:
        return ttnn.all_gather(x, dim, cluster_axis=axis)
    if x.dtype == ttnn.uint16:  # It cannot be reshaped.
        return ttnn.typecast(mesh_all_gather(ttnn.typecast(x, ttnn.int32), dim, axis), x.dtype)
    row = ttnn.all_gather(ttnn.reshape(x, [1, *x.shape]), 1, cluster_axis=axis)
    return ttnn.reshape(row, [row.shape[1]])


def mesh_all_reduce(x: Any, axis: int) -> Any:
    """In four dimensions at least, as tt-mlir has it."""
    total = ttnn.all_reduce(ttnn.reshape(x, in_rank(x.shape, 4)), cluster_axis=axis)
    return ttnn.reshape(total, list(x.shape))


def mesh_reduce_scatter(x: Any, dim: int, axis: int, **keywords: Any) -> Any:
    added = len(shape := in_rank(x.shape, 4)) - len(x.shape)
    piece = ttnn.reduce_scatter(ttnn.reshape(x, shape), dim + added, cluster_axis=axis, **keywords)
    return ttnn.reshape(piece, list(piece.shape)[added:])


def mesh_piece(x: Any, dim: int, axis: int | None) -> Any:
    """By rows, as tt-mlir has it: a piece need not begin at a tile."""
    rows = ttnn.to_layout(x, ttnn.ROW_MAJOR_LAYOUT)
    return ttnn.to_layout(ttnn.mesh_partition(rows, dim, cluster_axis=axis), x.layout)


def device_pieces(x: Any, dim: int, count: int) -> list[Any]:
    begins, ends, size = [0] * len(x.shape), list(x.shape), x.shape[dim] // count
    pieces = []
    for i in range(count):
        begins[dim], ends[dim] = i * size, (i + 1) * size
        pieces.append(ttnn.slice(x, begins, ends, [1] * len(ends)))
    return pieces


def mesh_extremum(x: Any, axis: int, choose: Any) -> Any:
    """The library's all-reduce only sums."""
    every = ttnn.all_gather(ttnn.reshape(x, [1, *in_rank(x.shape, 2)]), 0, cluster_axis=axis)
    return ttnn.reshape(reduce(choose, device_pieces(every, 0, MESH[axis])), list(x.shape))


def send(x: Any, sender: int, receiver: int, into: Any) -> Any:
    """`into`, in place, with the sender's `x` on the receiver. The fabric turns no corner."""
    start, end = divmod(sender, MESH[1]), divmod(receiver, MESH[1])

    def hop(tensor: Any, source: Ints, target: Ints, **output: Any) -> Any:
        return ttnn.point_to_point(
            tensor,
            sender_coord=ttnn.MeshCoordinate(*source),
            receiver_coord=ttnn.MeshCoordinate(*target),
            topology=ttnn.Topology.Linear,
            **output,
        )

    if (corner := (start[0], end[1])) not in (start, end):
        x, start = hop(x, start, corner), corner
    return hop(x, start, end, output_tensor=into)


def mesh_permute(x: Any, pairs: Groups) -> Any:
    """A chip that no pair names as its target gets zeros."""
    result = ttnn.zeros_like(x)
    for source, target in pairs:
        result = send(x, source, target, result)
    return result


def mesh_broadcast(x: Any, groups: Groups) -> Any:
    result = ttnn.clone(x)
    for first, *others in groups:
        for chip in others:
            result = send(x, first, chip, result)
    return result


def mesh_all_to_all(x: Any, groups: Groups, split_dim: int, concat_dim: int) -> Any:
    pieces = device_pieces(x, split_dim, len(groups[0]))
    received = [ttnn.clone(piece) for piece in pieces]
    for group in groups:
        for i, j in np.ndindex(len(group), len(group)):
            if i != j:
                received[i] = send(pieces[j], group[i], group[j], received[i])
    return ttnn.concat(received, concat_dim)


def in_groups(x: Any, groups: Groups, function: Callable[[list[Array], int], Array]) -> Shards:
    """For each chip, `function` of its group's arrays and of its place among them."""
    shards, results = by_chip(x), {}
    for group in groups:
        members = [shards[chip] for chip in group]
        results.update({chip: function(members, i) for i, chip in enumerate(group)})
    return Shards(results[chip] for chip in range(math.prod(MESH)))


def host_all_gather(x: Any, groups: Groups, dim: int) -> Shards:
    return in_groups(x, groups, lambda members, _: np.concatenate(members, dim))


def host_all_reduce(x: Any, groups: Groups, combine: Any) -> Shards:
    def combined(members: list[Array], _: int) -> Array:
        return cast(reduce(combine, map(widen, members)), members[0].dtype)

    return in_groups(x, groups, combined)


def host_piece(x: Any, groups: Groups, dim: int) -> Shards:
    return in_groups(x, groups, lambda members, i: np.split(members[i], len(members), dim)[i])


def host_permute(x: Any, pairs: Groups) -> Shards:
    shards, sources = by_chip(x), {target: source for source, target in pairs}
    zeros = np.zeros_like(shards[0])
    return Shards(shards[sources[i]] if i in sources else zeros for i in range(len(shards)))


def host_broadcast(x: Any, groups: Groups) -> Shards:
    return in_groups(x, groups, lambda members, _: members[0])


def host_all_to_all(x: Any, groups: Groups, split_dim: int, concat_dim: int) -> Shards:
    def received(members: list[Array], i: int) -> Array:
        pieces = [np.split(each, len(members), split_dim)[i] for each in members]
        return np.concatenate(pieces, concat_dim)

    return in_groups(x, groups, received)
