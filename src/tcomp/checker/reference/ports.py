"""Between what a program's callers pass or get, and what its chips hold."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp

from tcomp.checker.reference.boxes import assembled, first_holders, padded, within
from tcomp.checker.reference.chips import from_stack, held, on, to_stack
from tcomp.core.dtypes import Array
from tcomp.ir.mesh import argument_port, mesh_of, result_port


def distributed(function: FuncOp, inputs: Sequence[Array]) -> list[Any]:
    """Its arguments, as the chips hold them."""
    if mesh_of(function).size == 1:
        return list(inputs)
    return [_distributed(function, index, x) for index, x in enumerate(inputs)]


def _distributed(function: FuncOp, index: int, x: Array) -> Any:
    local, sharding, presharded = argument_port(function, index)
    if sharding:
        shards = {box: padded(within(x, box), local.shape) for box in set(sharding.boxes)}
        return held([shards[box] for box in sharding.boxes])
    return from_stack(x, presharded) if presharded and x.shape != local.shape else x


def collected(function: FuncOp, results: Sequence[Any]) -> list[Array]:
    """Its results, as callers get them. Of the chips that have copies, the first decides."""
    if mesh_of(function).size == 1:
        return list(results)
    return [next(versions(function, index, value))[1] for index, value in enumerate(results)]


def versions(function: FuncOp, index: int, value: Any) -> Iterator[tuple[int | None, Array]]:
    """A result as callers get it. Then, for each chip whose copy is its own, as that would give."""
    mesh, (local, sharding, presharded) = mesh_of(function), result_port(function, index)
    if presharded:
        yield None, np.broadcast_to(to_stack(value, mesh), (*mesh, *local.shape))
        return
    shape = sharding.shape if sharding else local.shape
    boxes = sharding.boxes if sharding else [tuple(map(range, shape))] * mesh.size
    shards = {box: on(chip, value) for box, chip in first_holders(boxes).items()}
    if not shards:
        yield None, np.zeros(shape, on(0, value).dtype)
        return
    yield None, assembled([*shards], [*shards.values()], shape)
    for chip, box in enumerate(boxes):
        if box in shards and on(chip, value) is not shards[box]:
            yield chip, assembled([*shards], [*{**shards, box: on(chip, value)}.values()], shape)
