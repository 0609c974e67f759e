"""Cutting each axis into groups of tiles, and making a pattern of one group from each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import NamedTuple

from tcomp.core.dtypes import ceil_div
from tcomp.layout.access import Access


class Group(NamedTuple):
    """Along one axis, `tiles` tiles of `size` elements: the first at `start`, and `apart` apart."""

    start: int
    tiles: int
    apart: int
    size: int


@dataclass(frozen=True)
class Axis:
    """One axis of a tiling. A group takes `repeats` tiles that are `step` tiles apart.

    Five whole tiles of 2 and a short one, taken two at a time with one between them:

    >>> for group in Axis(length=11, tile=2, overlap=0, repeats=2, step=2).groups():
    ...     print([group.start + n * group.apart for n in range(group.tiles)], group.size)
    [0, 4] 2
    [2, 6] 2
    [8] 2
    [10] 1
    """

    length: int
    tile: int
    overlap: int
    repeats: int
    step: int

    @property
    def pitch(self) -> int:
        """The elements from the start of one tile to the start of the next."""
        return self.tile - self.overlap

    @property
    def whole_tiles(self) -> int:
        return max(0, (self.length - self.tile) // self.pitch + 1)

    @property
    def is_ragged(self) -> bool:
        return self.length < self.tile or (self.length - self.tile) % self.pitch > 0

    @property
    def block(self) -> int:
        """The tiles that `step` interleaved groups cover between them."""
        return self.repeats * self.step

    @property
    def group_count(self) -> int:
        blocks, left = divmod(self.whole_tiles, self.block)
        return blocks * self.step + min(left, self.step) + self.is_ragged

    def groups(self) -> Iterator[Group]:
        """A short tile is a group of its own, since a pattern's tiles are all of one size."""
        whole = self.whole_tiles
        for block in range(0, whole, self.block):
            for first in range(block, min(block + self.step, whole)):
                tiles = min(self.repeats, ceil_div(whole - first, self.step))
                yield Group(first * self.pitch, tiles, self.step * self.pitch, self.tile)
        if self.is_ragged:
            yield Group(whole * self.pitch, 1, self.pitch, self.length - whole * self.pitch)


@dataclass(frozen=True)
class Traversal:
    """How a pattern walks one group from each axis. Orders list the axes, slowest first."""

    strides: Sequence[int]
    """The tensor's."""
    group_order: Sequence[int]
    tile_order: Sequence[int]
    repeat: int
    fuse: bool
    """Whether adjacent tiles that are walked as one long tile are written as one."""

    def access(self, groups: Sequence[Group]) -> Access:
        """Two dimensions for each axis, the groups' and then the tile's, with unused ones first.

        The repeat takes the outermost, which is added if it is not free. Here are three 2x2
        tiles of a row, in a tensor 8 wide, five times:

        >>> traversal = Traversal((8, 1), (0, 1), (0, 1), repeat=5, fuse=True)
        >>> print(traversal.access([Group(2, 1, 2, 2), Group(0, 3, 2, 2)]))
        offset 16, sizes [5, 3, 2, 2], strides [0, 2, 8, 1]
        """
        groups, seam = list(groups), self.tile_order[0]
        start, tiles, apart, size = groups[seam]
        if self.fuse and self.group_order[-1] == seam and apart == size:
            groups[seam] = Group(start, 1, apart, tiles * size)
        between = [
            (groups[axis].tiles, groups[axis].apart * self.strides[axis])
            for axis in self.group_order
            if groups[axis].tiles > 1
        ]
        within = [(groups[axis].size, self.strides[axis]) for axis in self.tile_order]
        used = [*dropwhile(lambda dim: dim[0] == 1, between + within[:-1]), within[-1]]
        repeat = [(self.repeat, 0)] * (self.repeat > 1)
        unused = [(1, 0)] * (2 * len(groups) - len(used) - len(repeat))
        offset = sum(group.start * unit for group, unit in zip(groups, self.strides, strict=True))
        return Access.of(offset, [*repeat, *unused, *used])
