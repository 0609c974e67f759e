"""What each collective means: whose operands a chip receives, and what it makes of them.

A rule takes the chip and the op's attributes, of which those that only route the data are ignored.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import TILE, Array, Shape, TensorSpec
from tcomp.layout.mesh import Mesh, MeshSharding
from tcomp.runtime.kernels.kernel import working_type
from tcomp.runtime.kernels.reduction import row_sums, scaled_and_shifted
from tcomp.runtime.mesh.kernels import combined, entry, stacked

Received = Sequence[Sequence[Any]]
"""For each source, its operands."""


class Receipt(NamedTuple):
    sources: Sequence[int]
    result: Callable[[Received], Array]
    """It may be a view of what was received."""
    part: Hashable = None
    """What tells apart the results of chips that receive the same."""


class Chip(NamedTuple):
    number: int
    mesh: Mesh
    operand: TensorSpec
    result: TensorSpec

    def among(self, groups: Any) -> tuple[Sequence[int], int]:
        """Its group, and its position there."""
        (group,) = (group for group in np.asarray(groups).tolist() if self.number in group)
        return group, group.index(self.number)

    def along(self, axis: int | None) -> tuple[Sequence[int], int]:
        return self.among([range(self.mesh.size)] if axis is None else self.mesh.groups(axis))


def _inputs(received: Received) -> list[Array]:
    return [operands[0] for operands in received]


def _first(received: Received) -> Any:
    return received[0][0]


def _piece(x: Array, position: int, count: int, dim: int) -> Array:
    return np.split(x, count, dim)[position]


def all_gather(chip: Chip, *, all_gather_dim: int, cluster_axis: int, **routing: Any) -> Receipt:
    group, _ = chip.along(cluster_axis)
    return Receipt(group, lambda received: np.concatenate(_inputs(received), all_gather_dim))


def all_reduce(chip: Chip, *, reduce_type: str, cluster_axis: int, **routing: Any) -> Receipt:
    group, _ = chip.along(cluster_axis)
    return Receipt(group, lambda received: combined(_inputs(received), reduce_type))


def reduce_scatter(
    chip: Chip, *, reduce_type: str, scatter_dim: int, cluster_axis: int, **routing: Any
) -> Receipt:
    group, position = chip.along(cluster_axis)

    def result(received: Received) -> Array:
        pieces = [_piece(x, position, len(group), scatter_dim) for x in _inputs(received)]
        return combined(pieces, reduce_type)

    return Receipt(group, result, position)


def mesh_partition(chip: Chip, *, dim: int, cluster_axis: int | None = None) -> Receipt:
    group, position = chip.along(cluster_axis)
    return Receipt(
        [chip.number], lambda own: _piece(_first(own), position, len(group), dim), position
    )


def all_to_all(
    chip: Chip, *, replica_groups: Array, split_dim: int, concat_dim: int, split_count: int
) -> Receipt:
    group, position = chip.among(replica_groups)

    def result(received: Received) -> Array:
        pieces = [_piece(x, position, split_count, split_dim) for x in _inputs(received)]
        return np.concatenate(pieces, concat_dim)

    return Receipt(group, result, position)


def collective_broadcast(chip: Chip, *, replica_groups: Array) -> Receipt:
    group, _ = chip.among(replica_groups)
    return Receipt(group[:1], _first)


def collective_permute(chip: Chip, *, source_target_pairs: Array) -> Receipt:
    sources = [source for source, target in source_target_pairs.tolist() if target == chip.number]
    return Receipt(sources, _first if sources else partial(_zeros, chip.result))


def _zeros(spec: TensorSpec, received: Received) -> Array:
    return np.zeros(spec.shape, working_type(spec.dtype))


def point_to_point(chip: Chip, *, sender_coord: Shape, receiver_coord: Shape) -> Receipt:
    """Every chip but the receiver keeps the second operand, or gets zeros."""
    sender, receiver = (
        int(np.ravel_multi_index(at, chip.mesh)) for at in (sender_coord, receiver_coord)
    )
    if chip.number == receiver:
        return Receipt([sender], _first, "receiver")

    def kept(own: Received) -> Any:
        _, into, *_ = *own[0], None
        return _zeros(chip.result, own) if into is None else into

    return Receipt([chip.number], kept)


def _sharding(mesh: Mesh, whole: TensorSpec, dims: Shape) -> MeshSharding:
    return MeshSharding.along(mesh, whole.shape, [None if dim < 0 else dim for dim in dims])


def distribute_tensor(chip: Chip, *, mapper_config: Shape, **routing: Any) -> Receipt:
    sharding = _sharding(chip.mesh, chip.operand, mapper_config)
    return Receipt(
        [chip.number],
        lambda own: entry(sharding.stack(_first(own)), chip.number, chip.mesh),
        sharding.boxes[chip.number],
    )


def aggregate_tensor(chip: Chip, *, composer_config: Shape) -> Receipt:
    sharding = _sharding(chip.mesh, chip.result, composer_config)
    return Receipt(
        range(chip.mesh.size),
        lambda received: sharding.assemble(stacked(_inputs(received), chip.mesh)),
    )


class _Normed(NamedTuple):
    """One chip's part of a norm's operands."""

    x: Array
    weight: Array | None
    bias: Array | None
    residual: Array | None


def _of_rms_norm(x: Array, weight: Array | None, residual: Array | None, *scratch: Any) -> _Normed:
    """The device's own has its weight in rows of a tile's width."""
    if weight is not None and weight.shape == (x.shape[-1] / TILE, TILE):
        weight = weight.reshape(-1)
    return _Normed(x, weight, None, residual)


def _distributed_norm(
    centres: bool, chip: Chip, *, cluster_axis: int, epsilon: float = 1e-5, **routing: Any
) -> Receipt:
    group, position = chip.along(cluster_axis)
    length = len(group) * chip.result.shape[-1]

    def result(received: Received) -> Array:
        members = list(starmap(_Normed if centres else _of_rms_norm, received))
        parts = [x if residual is None else x + residual for x, _, _, residual in members]
        if centres:
            mean = sum(map(row_sums, parts)) / length
            parts = [x - mean for x in parts]
        mean_square = sum(row_sums(x, squared=True) for x in parts) / length
        _, weight, bias, _ = members[position]
        return scaled_and_shifted(parts[position] / np.sqrt(mean_square + epsilon), weight, bias)

    return Receipt(group, result, position)


COLLECTIVES: dict[str, Callable[..., Receipt]] = {
    "ttnn.aggregate_tensor": aggregate_tensor,
    "ttnn.all_gather": all_gather,
    "ttnn.all_reduce": all_reduce,
    "ttnn.all_reduce_async": all_reduce,
    "ttnn.all_reduce_extremum": all_reduce,
    "ttnn.all_to_all": all_to_all,
    "ttnn.collective_broadcast": collective_broadcast,
    "ttnn.collective_permute": collective_permute,
    "ttnn.distribute_tensor": distribute_tensor,
    "ttnn.distributed_layer_norm": partial(_distributed_norm, True),
    "ttnn.distributed_rms_norm": partial(_distributed_norm, False),
    "ttnn.mesh_partition": mesh_partition,
    "ttnn.point_to_point": point_to_point,
    "ttnn.reduce_scatter": reduce_scatter,
}


def receipts(program: Program, op: Op, mesh: Mesh) -> list[Receipt]:
    """By chip."""
    specs = [program.tensors[tensor].spec for tensor in (op.operands[0], op.results[0])]
    rule = partial(COLLECTIVES[op.name], **op.keywords)
    return [rule(Chip(number, mesh, *specs)) for number in range(mesh.size)]
