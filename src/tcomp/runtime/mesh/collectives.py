"""What each collective means: whose operands a chip receives, and what it makes of them.

A rule takes the chip and the op's attributes, of which those that only route the data are ignored.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, TensorSpec
from tcomp.layout.mesh import Mesh
from tcomp.runtime.kernels.kernel import working_type
from tcomp.runtime.kernels.reduction import row_sums
from tcomp.runtime.mesh.kernels import combined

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


def _distributed_norm(
    centres: bool, chip: Chip, *, cluster_axis: int, epsilon: float = 1e-5, **routing: Any
) -> Receipt:
    """The operands are the input, the weight, a bias if it `centres`, and the residual."""
    group, position = chip.along(cluster_axis)
    length = len(group) * chip.result.shape[-1]

    def result(received: Received) -> Array:
        parts = [x if residual is None else x + residual for x, *_, residual in received]
        if centres:
            mean = sum(map(row_sums, parts)) / length
            parts = [x - mean for x in parts]
        mean_square = sum(row_sums(x, squared=True) for x in parts) / length
        y: Array = parts[position] / np.sqrt(mean_square + epsilon)
        _, weight, *bias, _ = received[position]
        y = y if weight is None else y * weight
        return y if not bias or bias[0] is None else y + bias[0]

    return Receipt(group, result, position)


COLLECTIVES: dict[str, Callable[..., Receipt]] = {
    "ttnn.all_gather": all_gather,
    "ttnn.all_reduce": all_reduce,
    "ttnn.all_reduce_async": all_reduce,
    "ttnn.all_reduce_extremum": all_reduce,
    "ttnn.all_to_all": all_to_all,
    "ttnn.collective_broadcast": collective_broadcast,
    "ttnn.collective_permute": collective_permute,
    "ttnn.distributed_layer_norm": partial(_distributed_norm, True),
    "ttnn.distributed_rms_norm": partial(_distributed_norm, False),
    "ttnn.mesh_partition": mesh_partition,
    "ttnn.reduce_scatter": reduce_scatter,
}


def receipts(program: Program, op: Op, mesh: Mesh) -> list[Receipt]:
    """By chip."""
    specs = [program.tensors[tensor].spec for tensor in (op.operands[0], op.results[0])]
    rule = partial(COLLECTIVES[op.name], **op.keywords)
    return [rule(Chip(number, mesh, *specs)) for number in range(mesh.size)]
