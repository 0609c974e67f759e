"""A mesh of chips, seen from the host.

There a value is an array if it is the same on every chip, and may be `Shards` if not.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from tcomp.backend.python.support.tensors import L1_SMALL, Array, Ints, host_array, host_tensor

if TYPE_CHECKING:
    import ttnn  # type: ignore[import-not-found]

    MESH = (1, 1)

Cuts = Mapping[int, Sequence[Ints]]
"""For each dimension that is cut, where each chip's range of it starts and stops."""


@contextmanager
def opened_mesh(device_id: int = 0) -> Iterator[Any]:
    if device_id:
        raise ValueError(f"this script takes a whole mesh, so it has no use for card {device_id}")
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    device = ttnn.open_mesh_device(ttnn.MeshShape(*MESH), l1_small_size=L1_SMALL)
    try:
        yield device
    finally:
        ttnn.close_mesh_device(device)
        ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED)


def require_mesh(device: Any) -> None:
    if (shape := tuple(device.shape)) != MESH:
        raise ValueError(f"this script is for a mesh of shape {MESH}, and the device's is {shape}")


class Shards(list[Array]):
    """An array for each chip, a row of the mesh at a time."""


def by_chip(x: Any) -> Shards:
    return x if isinstance(x, Shards) else Shards([x] * math.prod(MESH))


def first_shard(x: Any) -> Array:
    return by_chip(x)[0]


def unstacked(stack: Array) -> Shards:
    """From an array with the mesh's axes in front. One of size 1 stands for all."""
    full = np.broadcast_to(stack, (*MESH, *stack.shape[2:]))
    return Shards(full[row, column, ...] for row, column in np.ndindex(*MESH))


def stacked(x: Any) -> Array:
    shards = by_chip(x)
    return np.stack(shards).reshape(*MESH, *shards[0].shape)


def box_of(chip: int, shape: Ints, cuts: Cuts) -> tuple[list[slice], list[slice]]:
    """Where a chip's elements are in the whole, and in its shard, which is padded at the end.

    >>> box_of(1, [3], {0: [(0, 2), (2, 3)]})
    ([slice(2, 3, None)], [slice(None, 1, None)])
    """
    ranges = [cuts[dim][chip] if dim in cuts else (0, size) for dim, size in enumerate(shape)]
    return [slice(*each) for each in ranges], [slice(stop - start) for start, stop in ranges]


def cut_up(whole: Array, local: Ints, cuts: Cuts) -> Shards:
    shards = Shards(np.zeros(local, whole.dtype) for _ in range(math.prod(MESH)))
    for chip, shard in enumerate(shards):
        in_whole, in_shard = box_of(chip, whole.shape, cuts)
        shard[tuple(in_shard)] = whole[tuple(in_whole)]
    return shards


def put_together(x: Any, shape: Ints, cuts: Cuts) -> Array:
    """Of the chips that hold one part, the first decides."""
    shards = by_chip(x)
    whole = np.empty(shape, shards[0].dtype)
    for chip, shard in reversed(list(enumerate(shards))):
        in_whole, in_shard = box_of(chip, shape, cuts)
        whole[tuple(in_whole)] = shard[tuple(in_shard)]
    return whole


def in_rank(shape: Ints, rank: int) -> list[int]:
    """With ones in front, if its rank is less."""
    return [1] * (rank - len(shape)) + list(shape)


def host_shards(x: Any, device: Any, dtype: Any, layout: Any) -> Any:
    """The mapper cuts before it converts, so no block of floats spans two chips."""
    stack = stacked(x)
    config = ttnn.MeshMapperConfig([ttnn.PlacementShard(0), ttnn.PlacementShard(1)])
    blocks = stack.reshape(*MESH, *in_rank(stack.shape[2:], 2))  # A tile is over the last two.
    tensor = host_tensor(blocks, dtype, layout, mesh_mapper=ttnn.create_mesh_mapper(device, config))
    return ttnn.reshape(tensor, list(stack.shape[2:]))


def distribute(x: Any, device: Any, dtype: Any, layout: Any, memory_config: Any = None) -> Any:
    tensor = host_shards(x, device, dtype, layout)
    return ttnn.to_device(tensor, device, memory_config or ttnn.DRAM_MEMORY_CONFIG)


def collect(tensor: Any) -> Shards:
    return Shards(map(host_array, ttnn.get_device_tensors(ttnn.from_device(tensor))))


def each_chip(function: Callable[..., Any], *operands: Any) -> Any:
    """What the host computes for one chip, for all. That is an array, or a list of them."""
    results = list(map(function, *map(by_chip, operands)))
    if isinstance(results[0], list | tuple):
        return [Shards(each) for each in zip(*results, strict=True)]
    return Shards(results)


def where_chips(chosen: Sequence[bool], new: Sequence[Any], old: Sequence[Any]) -> list[Shards]:
    return [
        Shards(by_chip(a if is_chosen else b)[chip] for chip, is_chosen in enumerate(chosen))
        for a, b in zip(new, old, strict=True)
    ]


def mesh_while(
    operands: Sequence[Any], count: int, condition: Any, body: Any, limit: int
) -> list[Any]:
    """All chips take each step. One that has finished keeps the `count` values that it carries."""
    carried, fixed, steps = list(operands[:count]), operands[count:], 0
    while any(going := [bool(x) for x in by_chip(condition(*carried, *fixed)[0])]):
        if steps >= limit:
            raise ValueError(f"this loop has not ended after {limit:,} steps, which is the limit")
        carried, steps = where_chips(going, body(*carried, *fixed), carried), steps + 1
    return carried


def mesh_case(index: Any, operands: Sequence[Any], branches: Sequence[Any]) -> list[Any]:
    """All chips take each branch that any has chosen."""
    last = len(branches) - 1
    choices = [int(i) if 0 <= int(i) <= last else last for i in by_chip(index)]
    results: list[Any] = []
    for choice in sorted(set(choices)):
        given = branches[choice](*operands)
        results = where_chips([each == choice for each in choices], given, results or given)
    return results
