"""A sharding, one dimension at a time, which is how the partitioner passes it from op to op.

A reshape may merge a cut dimension into a more significant one. A chip then holds many short runs,
which no box can say, so such a dimension remembers its *digits*:

    2 x 4, cut by columns      [0 1 . .]      reshaped to 8      [0 1 . . 4 5 . .]
                               [4 5 . .]                         digits: 2 whole, 4 cut
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, pairwise
from operator import mul
from typing import NamedTuple

from tcomp.core.dtypes import Shape
from tcomp.layout.mesh import Box, Groups, Mesh, MeshSharding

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

    @property
    def digits(self) -> tuple["Cut", ...]:
        return (self,)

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

    def __repr__(self) -> str:
        return " ".join(f"{part.start}:{part.stop}" for part in self.ranges)


_interned = cache(Cut)


class Interleaved(NamedTuple):
    """A dimension that a chip holds as its box of the digits, padding and all, in one row."""

    digits: tuple[Cut, ...]

    @property
    def is_whole(self) -> bool:
        return False

    @property
    def size(self) -> int:
        return math.prod(digit.size for digit in self.digits)

    @property
    def local(self) -> int:
        return math.prod(digit.local for digit in self.digits)


AnyCut = Cut | Interleaved
Cuts = tuple[AnyCut, ...]
"""One for each dimension of a tensor."""
Plain = tuple[Cut, ...]


def uncut(shape: Shape, mesh: Mesh) -> Plain:
    return tuple(Cut.whole(size, mesh.size) for size in shape)


def whole_like(cut: AnyCut) -> Cut:
    return Cut.whole(cut.size, len(cut.digits[0].ranges))


def cuts_of(sharding: MeshSharding) -> Plain:
    return tuple(Cut.of(size, sharding.ranges(dim)) for dim, size in enumerate(sharding.shape))


def flat(cuts: Iterable[AnyCut]) -> Plain:
    """Of the tensor reshaped to have a dimension for each digit."""
    return tuple(digit for cut in cuts for digit in cut.digits)


@cache
def sharding_of(cuts: Cuts, mesh: Mesh) -> MeshSharding:
    """With a dimension for each digit."""
    return MeshSharding(mesh, tuple(cut.size for cut in flat(cuts)), boxes_of(cuts, mesh))


def boxes_of(cuts: Cuts, mesh: Mesh) -> tuple[Box, ...]:
    return tuple(zip(*(cut.ranges for cut in flat(cuts)), strict=True)) or ((),) * mesh.size


def boxed(cuts: Cuts) -> Plain:
    """The finest that a port can have: only the first digit of each dimension stays cut."""
    return flat(merged([cut.digits[0], *map(whole_like, cut.digits[1:])]) for cut in cuts)


def pooled(cut: AnyCut, groups: Groups) -> AnyCut:
    """Each chip has the span of its group's ranges, as after an all-gather.

    >>> pooled(Cut.of(7, [range(0, 2), range(2, 4), range(4, 6), range(6, 7)]), ((0, 1), (2, 3)))
    0:4 0:4 4:7 4:7
    """

    def spanned(digit: Cut) -> Cut:
        spans = list(digit.ranges)
        for group in groups:
            if parts := [digit.ranges[chip] for chip in group if digit.ranges[chip]]:
                for chip in group:
                    spans[chip] = range(min(r.start for r in parts), max(r.stop for r in parts))
        return Cut.of(digit.size, spans)

    return merged(map(spanned, cut.digits))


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
    parted = [cut for cut in flat(cuts) if not cut.is_whole]
    boxes = set(filter(all, zip(*(cut.ranges for cut in parted), strict=True)))
    volume = sum(math.prod(map(len, box)) for box in boxes)
    return not parted or (
        all(cut.tiles for cut in parted) and volume == math.prod(cut.size for cut in parted)
    )


@cache
def refines(cut: AnyCut, other: AnyCut) -> bool:
    """Whether what each chip has lies within what it has of `other`."""
    if (pair := aligned(cut, other)) is None:
        return False
    return all(
        not part or (outer.start <= part.start and part.stop <= outer.stop)
        for fine, coarse in zip(*pair, strict=True)
        for part, outer in zip(fine.ranges, coarse.ranges, strict=True)
    )


def contains(have: Cuts, want: Cuts) -> bool:
    """Whether each chip holds all that it wants."""
    return all(map(refines, want, have))


def refined(cuts: Cuts, by: Cuts) -> Cuts:
    """With each cut of `by` that is finer, and that goes with the others."""
    for dim, cut in enumerate(by):
        trial = (*cuts[:dim], cut, *cuts[dim + 1 :])
        if refines(cut, cuts[dim]) and not refines(cuts[dim], cut) and covers(trial):
            cuts = trial
    return cuts


def common(a: Cuts, b: Cuts) -> Cuts:
    """Cuts from which either can be had with no traffic."""
    return a if a == b else tuple(map(_coarser, a, b))


def _coarser(a: AnyCut, b: AnyCut) -> AnyCut:
    return b if refines(a, b) else a if refines(b, a) else whole_like(a)


def aligned(a: AnyCut, b: AnyCut) -> tuple[Plain, Plain] | None:
    """Both in digits of the same sizes, if there are such."""
    if isinstance(a, Cut) and isinstance(b, Cut):
        return (a,), (b,)
    edges = sorted({1, *(n for x in (a, b) for n in accumulate((d.size for d in x.digits), mul))})
    if any(high % low for low, high in pairwise(edges)):
        return None
    left, right = (parted(x, [high // low for low, high in pairwise(edges)]) for x in (a, b))
    return (flat(left), flat(right)) if left and right else None


def parted(cut: AnyCut, sizes: Sequence[int]) -> Cuts | None:
    """The cuts of the dimensions that one is reshaped to. None if a chip's range is no box of them.

    Six query heads, in two groups that each share a key:

    >>> parted(Cut.of(6, [range(0, 2), range(2, 3), range(3, 5), range(5, 6)]), (2, 3))
    (0:1 0:1 1:2 1:2, 0:2 2:3 0:2 2:3)
    >>> parted(Cut.of(6, [range(0, 2), range(2, 4), range(4, 6)]), (2, 3))
    """
    left, found = list(cut.digits), []
    for size in sizes:
        taken = []
        while size > 1:
            if size % left[0].size:
                if (halves := _divided(left[0], size)) is None:
                    return None
                left[:1] = halves
            taken.append(left.pop(0))
            size //= taken[-1].size
        found.append(merged(taken))
    return tuple(found)


def _divided(cut: Cut, count: int) -> tuple[Cut, Cut] | None:
    """As two digits, the first of size `count`."""
    step, rest = divmod(cut.size, count)
    if rest:
        return None
    major = Cut.of(count, (range(r.start // step, -(-r.stop // step)) for r in cut.ranges))
    if all(part.start % step == part.stop % step == 0 for part in cut.ranges):
        return major, Cut.whole(step, len(cut.ranges))
    within = (range(r.start % step, r.start % step + len(r)) for r in cut.ranges)
    return (major, Cut.of(step, within)) if major.local == 1 else None


def merged(cuts: Iterable[AnyCut]) -> AnyCut:
    """Undoes `parted`, in as few digits as can be.

    >>> whole, halves = Cut.whole(2, 2), Cut.of(4, [range(0, 2), range(2, 4)])
    >>> merged([halves, whole]), merged([whole, halves]).digits
    (0:4 4:8, (0:2 0:2, 0:2 2:4))
    """
    digits: list[Cut] = []
    for digit in flat(cuts):
        while digits and (joined := _joined(digits[-1], digit)):
            digit = joined
            digits.pop()
        digits.append(digit)
    return digits[0] if len(digits) == 1 else Interleaved(tuple(digits))


def _joined(major: Cut, minor: Cut) -> Cut | None:
    """None unless each chip's box is one range, with its padding at the end."""
    if major.local > 1 and not minor.is_whole:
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
