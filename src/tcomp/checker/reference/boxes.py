"""Cutting a whole tensor into the chips' boxes, and putting it together again."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tcomp.checker.reference.chips import Grid
from tcomp.core.dtypes import Array, Shape

Box = tuple[range, ...]
"""A range of each dimension, or of the first few."""


def cut_by(dims: Sequence[int], grid: Grid, whole: Shape, local: Shape) -> list[Box]:
    """Each chip's box, if each axis of the mesh cuts the dimension in `dims`, or copies for -1.

    >>> [box[1].start for box in cut_by([-1, 1], (2, 3), whole=(5, 12), local=(5, 4))]
    [0, 4, 8, 0, 4, 8]
    >>> [box[0].start for box in cut_by([0, 0], (2, 3), whole=(12,), local=(2,))]
    [0, 2, 4, 6, 8, 10]
    """
    boxes = []
    for place in np.ndindex(grid):
        numbers = [0] * len(whole)
        for dim, coordinate, count in zip(dims, place, grid, strict=True):
            if dim >= 0:
                numbers[dim] = numbers[dim] * count + coordinate
        sizes = zip(numbers, whole, local, strict=True)
        boxes.append(tuple(range(size)[n * step : (n + 1) * step] for n, size, step in sizes))
    return boxes


def first_holders(boxes: Sequence[Box]) -> dict[Box, int]:
    return {box: boxes.index(box) for box in dict.fromkeys(boxes) if all(box)}


def within(x: Array, box: Box) -> Array:
    index: Any = (*(slice(part.start, part.stop) for part in box), ...)
    return np.asarray(x[index])


def unpadded(x: Array, box: Box) -> Array:
    return within(x, tuple(range(len(part)) for part in box))


def padded(x: Array, shape: Shape) -> Array:
    room = [(0, size - used) for size, used in zip(shape, x.shape, strict=True)]
    return x if x.shape == shape else np.pad(x, room)


def assembled(boxes: Sequence[Box], shards: Sequence[Array], shape: Shape) -> Array:
    """From a shard for each of `boxes`, which tile it."""
    if len(shards) == 1:
        return unpadded(shards[0], boxes[0])
    whole = np.zeros(shape, np.result_type(*shards) if shards else None)
    for box, shard in zip(boxes, shards, strict=True):
        within(whole, box)[...] = unpadded(shard, box)
    return whole
