"""What the chips of a mesh hold.

A value that is the same on every chip is an array, as it is on one chip. Any other is a `PerChip`.
Chips that are known to hold the same share one array, so what they make of it is computed once.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcomp.core.dtypes import Array

Grid = tuple[int, int]
"""A mesh's rows and columns. The chip in row `r` and column `c` has the id `r * columns + c`."""


@dataclass(frozen=True, eq=False)
class PerChip:
    arrays: Sequence[Any]
    """By the chip's id. None on a chip that has left the loop, or taken another branch."""


def held(arrays: Sequence[Any]) -> Any:
    """The value of which each chip has its own in `arrays`."""
    distinct = {id(x): x for x in arrays if x is not None}
    return PerChip(arrays) if len(distinct) > 1 else next(iter(distinct.values()), None)


def on(chip: int, value: Any) -> Any:
    return value.arrays[chip] if isinstance(value, PerChip) else value


def alike(
    values: Iterable[Any], absent: Container[int] = ()
) -> Iterator[tuple[list[int], list[Any]]]:
    """Each set of chips that share all of `values`, with those. No chips stands for all.

    >>> a, b = np.zeros(1), np.ones(1)
    >>> [chips for chips, _ in alike([PerChip([a, b, a, b]), b])]
    [[0, 2], [1, 3]]
    """
    values = list(values)
    if not (varying := [value.arrays for value in values if isinstance(value, PerChip)]):
        yield [], values
        return
    found: dict[tuple[int, ...], list[int]] = {}
    for chip, arrays in enumerate(zip(*varying, strict=True)):
        if chip not in absent and all(x is not None for x in arrays):
            found.setdefault(tuple(map(id, arrays)), []).append(chip)
    yield from ((chips, [on(chips[0], value) for value in values]) for chips in found.values())


def mapped(function: Callable[[Array], Array], value: Any) -> Any:
    if not isinstance(value, PerChip):
        return function(value)
    distinct = {id(x): x for x in value.arrays if x is not None}
    results = {key: function(x) for key, x in distinct.items()}
    return PerChip([results.get(id(x)) for x in value.arrays])


def from_stack(stack: Array, grid: Grid) -> Any:
    """A stack has the mesh's two axes in front, each of size 1 if nothing differs along it.

    >>> [int(x) for x in from_stack(np.array([[5], [7]]), (2, 3)).arrays]
    [5, 5, 5, 7, 7, 7]
    """
    r, c = (size if step else 1 for size, step in zip(stack.shape, stack.strides[:2], strict=False))
    views = {place: stack[*place, ...] for place in np.ndindex(r, c)}
    return held([views[row % r, column % c] for row, column in np.ndindex(grid)])


def to_stack(value: Any, grid: Grid) -> Array:
    """The smallest."""
    if not isinstance(value, PerChip):
        return np.asarray(value)[None, None]
    ids = np.reshape([id(x) for x in value.arrays], grid)
    r, c = 1 if (ids == ids[:1]).all() else grid[0], 1 if (ids == ids[:, :1]).all() else grid[1]
    arrays = [value.arrays[row * grid[1] + column] for row, column in np.ndindex(r, c)]
    return np.stack(arrays).reshape(r, c, *arrays[0].shape)


def named(chips: Iterable[int]) -> str:
    """
    >>> named([3]), named([0, 1]), named([0, 1, 2, 3, 6])
    ('chip 3', 'chips 0 and 1', 'chips 0 to 3 and 6')
    """
    ids = np.array(sorted(chips))
    runs = np.split(ids, np.flatnonzero(np.diff(ids) > 1) + 1)
    *others, last = (
        word for run in runs for word in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else run)
    )
    listed = f"{', '.join(map(str, others))} and {last}" if others else last
    return f"chip{'s' * (len(ids) > 1)} {listed}"
