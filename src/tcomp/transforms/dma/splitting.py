"""Splitting a copy until both of its sides fit a descriptor.

`layout.legalize` fits one stream, in order. A copy has two ends with different limits, but it may
move its elements in any order, and so it can choose which loops go inside the descriptors.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import NamedTuple

from tcomp.core.dtypes import DType, ceil_div
from tcomp.core.errors import Error
from tcomp.layout.access import Access, Copy
from tcomp.layout.descriptors import DescriptorLimits
from tcomp.layout.legalization import legalize

Loop = tuple[int, int, int]
"""A size, the source's stride and the target's."""


class Piece(NamedTuple):
    """A descriptor for each side, issued once at each point of `loops`."""

    source: Access
    target: Access
    loops: Sequence[Loop] = ()

    @property
    def issued(self) -> int:
        return math.prod(size for size, _, _ in self.loops)


@dataclass(frozen=True)
class Splitter:
    source: DescriptorLimits
    target: DescriptorLimits
    dtype: DType

    def whole(self, source: Access, target: Access) -> Piece | None:
        """The two walks as one descriptor each, if they can be."""
        reading = _descriptor(source, self.source, self.dtype)
        writing = reading and _descriptor(target, self.target, self.dtype)
        return Piece(reading, writing) if reading and writing else None

    def split(self, copy: Copy) -> list[Piece]:
        """The fewest transfers that a few orders of the loops give. `copy` moves whole words.

        >>> limits = DescriptorLimits((255, 255), max_stride=8192, max_length=16383)
        >>> copy = Copy.of(0, 0, [(3, 4000, 2056), (257, 12, 8), (8, 1, 1)])
        >>> for piece in Splitter(limits, limits, DType.I32).split(copy):
        ...     print(piece.issued, "x", piece.source)
        3 x offset 0, sizes [255, 8], strides [12, 1]
        2 x offset 3060, sizes [3, 8], strides [4000, 1]
        """
        return self._best(copy.source.offset, copy.destination.offset, copy.loops[::-1])

    def _best(self, source: int, target: int, loops: list[Loop]) -> list[Piece]:
        # Elements smaller than a word travel together, so their run stays innermost.
        run = loops[:1] if self.source.per_word(self.dtype) > 1 else []
        free = loops[len(run) :]
        by_source = sorted(free, key=lambda loop: loop[1] or math.inf)
        by_size = sorted(free, key=lambda loop: -loop[0])
        orders = dict.fromkeys((*run, *order) for order in (free, by_source, by_size))
        plans = (list(self._pieces(source, target, list(order))) for order in orders)
        return min(plans, key=lambda plan: (sum(piece.issued for piece in plan), len(plan)))

    def _pieces(self, source: int, target: int, pending: list[Loop]) -> Iterator[Piece]:
        """Take as much of each loop in turn as still fits, from the innermost outwards."""
        inside: list[Loop] = []
        outside: list[Loop] = []
        tails = []
        while pending:
            size, reads, writes = loop = pending.pop(0)
            if (steps := self._most(loop, inside)) == 1:
                outside += [loop] * (size > 1)
                continue
            times, tail = divmod(size, steps)
            if tail:
                left = [*inside, (tail, reads, writes), *pending, *outside]
                tails.append(
                    (source + (size - tail) * reads, target + (size - tail) * writes, left)
                )
            inside.append((steps, reads, writes))
            pending.insert(0, (times, steps * reads, steps * writes))
        piece = self._fit(inside)
        assert piece is not None
        yield Piece(piece.source.shifted(source), piece.target.shifted(target), outside[::-1])
        for each in tails:
            yield from self._best(*each)

    def _fit(self, loops: Sequence[Loop]) -> Piece | None:
        """`loops` are innermost first."""
        sizes, reads, writes = zip(*loops[::-1] or [(1, 1, 1)], strict=True)
        return self.whole(Access(0, sizes, reads), Access(0, sizes, writes))

    def _most(self, loop: Loop, inside: Sequence[Loop]) -> int:
        """How many steps of `loop` to put around `inside`: all, an even share, or all that fit."""
        size, reads, writes = loop
        unit = 1 if inside else self.source.per_word(self.dtype)

        def overflows(steps: int) -> bool:
            return steps % unit > 0 or self._fit([*inside, (steps, reads, writes)]) is None

        if size == 1 or not overflows(size):
            return size
        most = unit * (1 + bisect_left(range(2 * unit, size, unit), True, key=overflows))
        share, tail = divmod(size, ceil_div(size, most))
        return most if tail or overflows(share) else share


def _descriptor(access: Access, limits: DescriptorLimits, dtype: DType) -> Access | None:
    walk = access.coalesced()
    if not limits.violation(walk, dtype):
        return walk
    if len(walk.sizes) > limits.slots:
        return None
    try:
        found, *more = legalize(walk, limits, dtype)
    except Error:
        return None
    used = list(dropwhile(lambda dim: dim[0] == 1, found.dims))
    return None if more else Access.of(found.offset, used)
