"""A sharding, one dimension at a time, which is how the partitioner passes it from op to op."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

from tcomp.core.dtypes import Shape
from tcomp.layout.mesh import Box, Mesh, MeshSharding

NOTHING = range(0)


@dataclass(frozen=True, eq=False)
class Cut:
    """Each chip's range of one dimension. Equal cuts are one object, so they are quick to hash."""

    size: int
    ranges: tuple[range, ...]

    @staticmethod
    def of(size: int, ranges: Iterable[range]) -> "Cut":
        return _interned(size, tuple(part or NOTHING for part in ranges))

    @staticmethod
    @cache
    def whole(size: int, chips: int) -> "Cut":
        return Cut.of(size, [range(size)] * chips)

    @cached_property
    def is_whole(self) -> bool:
        return all(len(part) == self.size for part in self.ranges)

    @cached_property
    def local(self) -> int:
        return max(map(len, self.ranges))

    @cached_property
    def pieces(self) -> list[range]:
        return sorted(set(filter(None, self.ranges)), key=lambda part: part.start)

    @cached_property
    def tiles(self) -> bool:
        """Whether the pieces lie side by side."""
        return all(left.stop == right.start for left, right in pairwise(self.pieces))

    def refines(self, other: "Cut") -> bool:
        """Whether each chip's range lies within its range of `other`."""
        return self is other or all(
            not part or (outer.start <= part.start and part.stop <= outer.stop)
            for part, outer in zip(self.ranges, other.ranges, strict=True)
        )

    def __repr__(self) -> str:
        return " ".join(f"{part.start}:{part.stop}" for part in self.ranges)


_interned = cache(Cut)

Cuts = tuple[Cut, ...]
"""One for each dimension of a tensor."""


def uncut(shape: Shape, mesh: Mesh) -> Cuts:
    return tuple(Cut.whole(size, mesh.size) for size in shape)


def cuts_of(sharding: MeshSharding) -> Cuts:
    return tuple(Cut.of(size, sharding.ranges(dim)) for dim, size in enumerate(sharding.shape))


def sharding_of(cuts: Cuts, mesh: Mesh) -> MeshSharding:
    return MeshSharding(mesh, tuple(cut.size for cut in cuts), boxes_of(cuts, mesh))


def boxes_of(cuts: Cuts, mesh: Mesh) -> tuple[Box, ...]:
    return tuple(tuple(cut.ranges[chip] for cut in cuts) for chip in range(mesh.size))


def local_shape(cuts: Cuts) -> Shape:
    return tuple(cut.local for cut in cuts)


def is_whole(cuts: Cuts) -> bool:
    return all(cut.is_whole for cut in cuts)


def covers(cuts: Cuts) -> bool:
    """Whether every element is on some chip. Cut the same way twice, a matrix keeps its diagonal.

    >>> halves = Cut.of(4, [range(0, 2), range(2, 4)])
    >>> covers((halves, Cut.whole(4, 2))), covers((halves, halves))
    (True, False)
    """
    parted = [cut for cut in cuts if not cut.is_whole]
    boxes = set(filter(all, zip(*(cut.ranges for cut in parted), strict=True)))
    volume = sum(math.prod(map(len, box)) for box in boxes)
    return not parted or (
        all(cut.tiles for cut in parted) and volume == math.prod(cut.size for cut in parted)
    )


def contains(have: Cuts, want: Cuts) -> bool:
    """Whether each chip holds all that it wants."""
    return all(map(Cut.refines, want, have))


def starts_with(have: Cuts, want: Cuts) -> bool:
    """Whether the same tensor does for both, since what is not wanted lies in the padding."""
    parts = (
        pair
        for a, b in zip(have, want, strict=True)
        for pair in zip(a.ranges, b.ranges, strict=True)
    )
    return (
        local_shape(have) == local_shape(want)
        and contains(have, want)
        and all(held.start == wanted.start for held, wanted in parts if wanted)
    )


def refined(cuts: Cuts, by: Cuts) -> Cuts:
    """With each cut of `by` that is finer, and that goes with the others."""
    for dim, cut in enumerate(by):
        trial = (*cuts[:dim], cut, *cuts[dim + 1 :])
        if cut is not cuts[dim] and cut.refines(cuts[dim]) and covers(trial):
            cuts = trial
    return cuts


def common(a: Cuts, b: Cuts) -> Cuts:
    """Cuts from which either can be had with no traffic."""
    return a if a == b else tuple(map(_coarser, a, b))


def _coarser(a: Cut, b: Cut) -> Cut:
    return b if a.refines(b) else a if b.refines(a) else Cut.whole(a.size, len(a.ranges))


def digits(cut: Cut, sizes: Sequence[int]) -> Cuts | None:
    """The cuts of the dimensions that one is reshaped to. None if a chip's range is no box of them.

    Six query heads, in two groups that each share a key:

    >>> digits(Cut.of(6, [range(0, 2), range(2, 3), range(3, 5), range(5, 6)]), (2, 3))
    (0:1 0:1 1:2 1:2, 0:2 2:3 0:2 2:3)
    >>> digits(Cut.of(6, [range(0, 2), range(2, 4), range(4, 6)]), (2, 3))
    """
    if len(sizes) < 2:
        return (cut,) if sizes else None
    first, *others = sizes
    step, chips = cut.size // first, len(cut.ranges)
    major = Cut.of(first, (range(r.start // step, -(-r.stop // step)) for r in cut.ranges))
    if all(part.start % step == part.stop % step == 0 for part in cut.ranges):
        return major, *(Cut.whole(size, chips) for size in others)
    if major.local > 1:
        return None
    within = Cut.of(step, (range(r.start % step, r.start % step + len(r)) for r in cut.ranges))
    minor = digits(within, others)
    return minor and (major, *minor)


def merged(cuts: Cuts, chips: int) -> Cut | None:
    """Undoes `digits`. None unless each chip's box is one range, with its padding at the end."""
    if len(cuts) < 2:
        return cuts[0] if cuts else Cut.whole(1, chips)
    major, minor = cuts[0], merged(cuts[1:], chips)
    if minor is None or (major.local > 1 and not minor.is_whole):
        return None
    step = minor.size
    cut = Cut.of(
        major.size * step,
        (
            range(a.start * step + b.start, a[-1] * step + b.stop) if a and b else NOTHING
            for a, b in zip(major.ranges, minor.ranges, strict=True)
        ),
    )
    return cut if cut.local == major.local * minor.local else None
