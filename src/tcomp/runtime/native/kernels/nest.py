"""Walking views together: loops that are merged, numbered through, and cut into even pieces."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tcomp.core.dtypes import ceil_div
from tcomp.layout.access import merge_loops
from tcomp.runtime.native.ir import Builder, Number
from tcomp.runtime.native.kernels.kernel import Pointers
from tcomp.runtime.native.views import View


class Loop(NamedTuple):
    size: int
    strides: Mapping[View, int]

    def moved(self, at: Pointers, steps: Number) -> Pointers:
        return {view: pointer.at(steps * self.strides[view]) for view, pointer in at.items()}


def loops_over(views: Sequence[View], axes: Sequence[int]) -> list[Loop]:
    """The fewest that walk those axes in that order, and at least one."""
    rows = ((views[0].shape[axis], *(view.strides[axis] for view in views)) for axis in axes)
    merged = merge_loops(rows) or [(1, *[0] * len(views))]
    return [Loop(size, dict(zip(views, strides, strict=True))) for size, *strides in merged]


def trips(loops: Sequence[Loop]) -> int:
    return math.prod(loop.size for loop in loops)


def digits(number: Number, sizes: Sequence[int]) -> list[Number]:
    """
    >>> digits(23, (2, 3, 4))
    [1, 2, 3]
    """
    found: list[Number] = []
    for axis in reversed(range(len(sizes))):
        is_first = math.prod(sizes[:axis]) == 1
        found.append(0 if sizes[axis] == 1 else number if is_first else number % sizes[axis])
        number = 0 if is_first else number // sizes[axis]
    return found[::-1]


def moved(at: Pointers, loops: Sequence[Loop], trip: Number) -> Pointers:
    """To that trip of the whole nest."""
    for loop, steps in zip(loops, digits(trip, [loop.size for loop in loops]), strict=True):
        at = loop.moved(at, steps)
    return at


class Span(NamedTuple):
    start: Number
    length: Number


class Split(NamedTuple):
    """`total` things in so many pieces, of which the first may be one longer than the rest.

    >>> rows = Split.of(128, most=6)
    >>> rows.pieces, rows.longest, rows.piece(Builder(), 19)
    (22, 6, Span(start=113, length=5))
    """

    total: int
    pieces: int

    @staticmethod
    def of(total: int, most: int) -> "Split":
        return Split(total, ceil_div(total, max(most, 1)))

    @property
    def longest(self) -> int:
        return ceil_div(self.total, self.pieces)

    def start(self, fn: Builder, piece: Number) -> Number:
        length, longer = divmod(self.total, self.pieces)
        return piece * length + (fn.minimum(piece, longer) if longer else 0)

    def piece(self, fn: Builder, piece: Number) -> Span:
        start = self.start(fn, piece)
        if self.total % self.pieces:
            return Span(start, self.start(fn, piece + 1) - start)
        return Span(start, self.longest)

    def lengths(self, fn: Builder, piece: Number) -> Iterator[int]:
        """A branch for each length that the piece may have."""
        length, longer = divmod(self.total, self.pieces)
        if not longer:
            yield length
            return
        yield from (length + 1 for _ in fn.when(fn.less(piece, longer)))
        yield from (length for _ in fn.when(fn.less(longer - 1, piece)))


def in_vectors(
    fn: Builder, size: int, width: int, start: Number, stop: Number
) -> Iterator[tuple[Number, int]]:
    """The position and the count of each vector of an axis, from `start` up to `stop`.

    Both are multiples of `width`. The axis may end sooner, in a part of a vector.
    """
    whole, rest = size - size % width, size % width
    if whole:
        for i in fn.range((fn.minimum(stop, whole) - start) // width):
            yield start + i * width, width
    if rest:
        yield from ((whole, rest) for _ in fn.when(fn.less(whole, stop) if whole else True))
