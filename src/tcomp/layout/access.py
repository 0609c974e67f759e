"""Strided walks over a flat buffer, alone and in pairs."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcomp.core.dtypes import Shape
from tcomp.core.errors import Error

Dim = tuple[int, int]
"""A size and a stride."""


def row_major_strides(shape: Sequence[int]) -> Shape:
    """
    >>> row_major_strides((2, 3, 4))
    (12, 4, 1)
    """
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def merge_loops(loops: Iterable[Sequence[int]]) -> list[tuple[int, ...]]:
    """The same walk in the fewest loops. A loop is a size, then one stride for each buffer.

    Two loops merge when the outer steps just past the inner in every buffer:

    >>> merge_loops([(2, 12, 100), (3, 4, 4), (1, 9, 9), (4, 1, 1)])
    [(2, 12, 100), (12, 1, 1)]
    """
    merged: list[tuple[int, ...]] = []
    for size, *strides in loops:
        if size == 1:
            continue
        if merged and merged[-1][1:] == tuple(size * stride for stride in strides):
            size *= merged.pop()[0]
        merged.append((size, *strides))
    return merged


@dataclass(frozen=True, slots=True)
class Access:
    """A walk over `offset + sum(i[d] * strides[d])`, the last index fastest.

    >>> Access(1, (2, 3), (1, 4)).addresses()
    array([ 1,  5,  9,  2,  6, 10])
    """

    offset: int
    sizes: Shape
    strides: Shape

    def __post_init__(self) -> None:
        if len(self.sizes) != len(self.strides):
            raise Error(f"an access needs one stride for each size, but has {self}")
        if min((self.offset, *self.sizes, *self.strides)) < 0:
            raise Error(f"an access cannot hold a negative number, but has {self}")

    @staticmethod
    def of(offset: int, dims: Sequence[Sequence[int]]) -> "Access":
        """From (size, stride) pairs, outermost first."""
        return Access(offset, tuple(dim[0] for dim in dims), tuple(dim[1] for dim in dims))

    @property
    def dims(self) -> list[Dim]:
        return list(zip(self.sizes, self.strides, strict=True))

    @property
    def count(self) -> int:
        """The number of visits."""
        return math.prod(self.sizes)

    @property
    def end(self) -> int:
        """The length of the shortest buffer that holds every visit."""
        if not self.count:
            return 0
        return self.offset + sum((size - 1) * stride for size, stride in self.dims) + 1

    def shifted(self, distance: int) -> "Access":
        return Access(self.offset + distance, self.sizes, self.strides)

    def coalesced(self) -> "Access":
        """The same visits in the fewest dimensions. Equal walks have equal coalesced forms.

        >>> print(Access(0, (2, 1, 3, 4), (64, 7, 4, 1)).coalesced())
        offset 0, sizes [2, 12], strides [64, 1]
        """
        return Access.of(self.offset, merge_loops(self.dims) or [(1, 1)])

    def addresses(self) -> NDArray[np.int64]:
        """Every visit in order, as an array."""
        visits = np.array([self.offset], np.int64)
        for size, stride in self.dims:
            if size != 1:
                visits = np.add.outer(visits, np.arange(size) * stride).ravel()
        return visits

    def __iter__(self) -> Iterator[int]:
        steps = ([index * stride for index in range(size)] for size, stride in self.dims)
        return (self.offset + sum(terms) for terms in product(*steps))

    def __str__(self) -> str:
        return f"offset {self.offset}, sizes {list(self.sizes)}, strides {list(self.strides)}"


class Copy(NamedTuple):
    """Two accesses of equal sizes: each visit of `source` moves to that visit of `destination`."""

    source: Access
    destination: Access

    @staticmethod
    def of(source: int, destination: int, loops: Iterable[Sequence[int]]) -> "Copy":
        """From two offsets and (size, source stride, destination stride) loops, coalesced.

        Unlike a stream, a copy may run its loops in any order. Sorting them by the destination's
        stride brings together those that can merge:

        >>> print(Copy.of(0, 64, [(4, 1, 1), (3, 4, 4)]).destination)
        offset 64, sizes [12], strides [1]
        """
        merged = merge_loops(sorted(loops, key=lambda loop: -loop[2])) or [(1, 1, 1)]
        sizes, reading, writing = zip(*merged, strict=True)
        return Copy(Access(source, sizes, reading), Access(destination, sizes, writing))

    @property
    def loops(self) -> list[tuple[int, int, int]]:
        reading, writing = self
        return list(zip(reading.sizes, reading.strides, writing.strides, strict=True))

    @property
    def run(self) -> int:
        """How many elements at a time are contiguous on both sides."""
        contiguous = self.source.strides[-1:] == self.destination.strides[-1:] == (1,)
        return self.source.sizes[-1] if contiguous else 1

    @property
    def repeats(self) -> list[tuple[int, int, int]]:
        """The loops around that run."""
        return [loop for loop in self.loops[: -1 if self.run > 1 else None] if loop[0] > 1]
