"""How a small tensor's elements are broadcast over a large one, whatever shapes the two are given.

A reshape keeps the order of the elements, so it does not change a broadcast. That is how patterns
see through reshapes: they compare broadcasts, and never axes.
"""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from tcomp.core.dtypes import Shape


class Run(NamedTuple):
    """Neighbouring axes of the large tensor, taken as one."""

    size: int
    repeats: bool
    """Whether the small tensor is the same all along it."""


Broadcast = tuple[Run, ...]
"""Outermost first. No run has size 1, and neighbours differ in `repeats`."""


def _joined(runs: Iterable[Run]) -> Broadcast:
    joined: list[Run] = []
    for size, repeats in runs:
        if joined and joined[-1].repeats == repeats:
            joined[-1] = Run(joined[-1].size * size, repeats)
        elif size != 1:
            joined.append(Run(size, repeats))
    return tuple(joined)


@lru_cache(maxsize=4096)
def broadcast_of(small: Shape, large: Shape) -> Broadcast:
    """For numpy's broadcast.

    >>> broadcast_of((5, 1), (2, 3, 5, 7))
    (Run(size=6, repeats=True), Run(size=5, repeats=False), Run(size=7, repeats=True))
    """
    aligned = (1,) * (len(large) - len(small)) + small
    return _joined(Run(full, size != full) for size, full in zip(aligned, large, strict=True))


def is_whole(broadcast: Broadcast) -> bool:
    """Whether nothing repeats."""
    return not any(run.repeats for run in broadcast)


def one_per_row(broadcast: Broadcast) -> int | None:
    """The length of the rows, if there is one element for each."""
    return broadcast[-1].size if 0 < len(broadcast) <= 2 and broadcast[-1].repeats else None


def one_per_column(broadcast: Broadcast, width: int) -> bool:
    return 0 < len(broadcast) <= 2 and broadcast[-1] == Run(width, False)


@lru_cache(maxsize=4096)
def within(outer: Broadcast, inner: Broadcast) -> Broadcast | None:
    """The broadcast of a tensor that is broadcast by `inner` over one that is broadcast by `outer`.

    >>> outer, inner = broadcast_of((6, 1), (6, 4)), broadcast_of((3,), (2, 3))
    >>> within(outer, inner) == broadcast_of((3, 1), (2, 3, 4))
    True
    """
    runs, left = [], list(reversed(inner))
    for size, repeats in outer:
        while not repeats and size > 1:
            step, repeated = left.pop()
            if max(size, step) % (taken := min(size, step)):
                return None
            runs.append(Run(taken, repeated))
            left += [Run(step // taken, repeated)] * (step > taken)
            size //= taken
        runs.append(Run(size, repeats))
    return _joined(runs)


def shape_under(broadcast: Broadcast, large: Shape) -> Shape | None:
    """The shape in which the small tensor broadcasts to `large`, if it can.

    >>> rows = broadcast_of((6, 1), (6, 4))
    >>> shape_under(rows, (2, 3, 4)), shape_under(rows, (3, 8))
    ((2, 3, 1), None)
    """
    small, left = [], list(reversed(broadcast))
    for size in large:
        run = left.pop() if size > 1 else Run(1, False)
        if run.size % size:
            return None
        small.append(1 if run.repeats else size)
        left += [Run(run.size // size, run.repeats)] * (run.size > size)
    return tuple(small)


def count(broadcast: Broadcast) -> int:
    """How many elements the small tensor has."""
    return math.prod(run.size for run in broadcast if not run.repeats)
