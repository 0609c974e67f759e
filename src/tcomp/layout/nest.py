"""Pushing a loop nest through a chain of index maps, without visiting an element.

The index is an affine function of the loop counters. Its quotient and remainder by a step are
affine too, provided that the remainders of its terms never add up to the step: the division must
not *carry*. Where it would, the nest is divided until no part does.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tcomp.layout.access import merge_loops
from tcomp.layout.maps import Chain, Digit


class Loop(NamedTuple):
    """A trip count, and what one trip adds to each of a nest's three values."""

    size: int
    rest: int
    address: int
    partner: int

    def every(self, trips: int, size: int) -> "Loop":
        """A loop of `size` that strides over `trips` of this one at a time."""
        return Loop(size, trips * self.rest, trips * self.address, trips * self.partner)


class Nest(NamedTuple):
    """Loops, outermost first, and three affine values as they stand on the first trip.

    `rest` is the part of the index that no digit has taken yet, and `address` is what the digits
    so far have made of the other part. `partner` rides along: it is the other side of a copy.
    """

    loops: tuple[Loop, ...]
    rest: int = 0
    address: int = 0
    partner: int = 0

    @staticmethod
    def over(size: int) -> "Nest":
        """One loop in which both the index and its partner count up from 0."""
        return Nest((Loop(size, 1, 0, 1),) if size > 1 else ())

    def swapped(self) -> "Nest":
        """With the index and its partner exchanged."""
        loops = tuple(Loop(size, partner, 0, rest) for size, rest, _, partner in self.loops)
        return Nest(loops, self.partner, 0, self.rest)

    def slack(self, step: int) -> int:
        """How far the largest remainder by `step` is from carrying. Negative if it carries."""
        reach = sum(loop.rest % step * (loop.size - 1) for loop in self.loops)
        return step - 1 - self.rest % step - reach

    def take(self, digit: Digit) -> "Nest":
        """Move one digit from the index to the address. The division must not carry."""
        step, stride = digit
        loops = tuple(
            Loop(size, rest % step, address + rest // step * stride, partner)
            for size, rest, address, partner in self.loops
        )
        return Nest(
            loops, self.rest % step, self.address + self.rest // step * stride, self.partner
        )

    def advance(self, offset: int) -> "Nest":
        """End a map: its address, plus `offset`, is the index for the next."""
        merged = merge_loops(
            (size, address, 0, partner) for size, _, address, partner in self.loops
        )
        return Nest(tuple(map(Loop._make, merged)), self.address + offset, 0, self.partner)

    def part(self, axis: int, start: int, *loops: Loop) -> "Nest":
        """With `loops` in the place of loop `axis`, beginning at its trip `start`."""
        skipped = self.loops[axis].every(start, 1)
        kept = (loop for loop in loops if loop.size > 1)
        return Nest(
            (*self.loops[:axis], *kept, *self.loops[axis + 1 :]),
            self.rest + skipped.rest,
            self.address + skipped.address,
            self.partner + skipped.partner,
        )


def push(nest: Nest, chain: Chain, *, ordered: bool = False) -> Iterator[Nest]:
    """The parts of `nest`, each with the address that `chain` gives it as its `rest`.

    If `ordered`, running the parts one after another keeps the nest's order of visits.
    """
    pending = [(nest, 0, 0)]
    while pending:
        nest, link, place = pending.pop()
        if link == len(chain):
            yield nest
        elif place == len(chain[link].digits):
            pending.append((nest.advance(chain[link].offset), link + 1, 0))
        elif nest.slack((digit := chain[link].digits[place]).step) >= 0:
            pending.append((nest.take(digit), link, place + 1))
        else:
            pending += [(part, link, place) for part in _divide(nest, digit.step, ordered)[::-1]]


def _divide(nest: Nest, step: int, ordered: bool) -> list[Nest]:
    """One or two nests that make up `nest`, and are closer to not carrying at `step`.

    A loop's remainders repeat with a period, so a longer loop splits into whole periods and a
    tail. 53 rows by a step of 18 are 2 x 18, and 17 from row 36:

    >>> def show(parts):
    ...     return [(part.rest, [loop.size for loop in part.loops]) for part in parts]
    >>> show(_divide(Nest.over(53), 18, ordered=False))
    [(0, [2, 18]), (36, [17])]

    Failing that, a loop is cut where it first carries. Rows 10 to 24 are 8 and 7:

    >>> show(_divide(Nest.over(15)._replace(rest=10), 18, ordered=False))
    [(10, [8]), (18, [7])]

    A tail or a cut in any loop but the outermost changes the order of visits.
    """
    for axis, loop in enumerate(nest.loops):
        period = step // math.gcd(loop.rest, step)
        periods, tail = divmod(loop.size, period)
        if 1 < period < loop.size and not (ordered and axis and tail):
            whole = nest.part(axis, 0, loop.every(period, periods), loop.every(1, period))
            if not tail:
                return [whole]
            return [whole, nest.part(axis, loop.size - tail, loop.every(1, tail))]

    remainders = [loop.rest % step for loop in nest.loops]
    axis = 0 if ordered else remainders.index(max(remainders))
    loop = nest.loops[axis]
    head = max(1, loop.size + nest.slack(step) // remainders[axis]) if remainders[axis] else 1
    return [
        nest.part(axis, 0, loop.every(1, head)),
        nest.part(axis, head, loop.every(1, loop.size - head)),
    ]
